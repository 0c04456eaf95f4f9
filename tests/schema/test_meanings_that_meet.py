"""Ids, times, floats and keys mean the same after inputs meet, or after they are printed."""

import json
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli.schema.features import tokenizer_of, with_tokenizer
from dscli.schema.types import Type, list_of
from dscli.schema.unify import unify

NOON = datetime(2024, 1, 1, 12, 30, 45, 123456)
ISO = NOON.isoformat()


def labelled(path, *names):
    features = {"label": {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table({"label": [0, 1]}, metadata=metadata), path)


@pytest.mark.parametrize(
    "line",
    [
        "cat a.parquet b.parquet",
        "mix a.parquet b.parquet",
        "zip a.parquet b.parquet --stack 0",
        "cat a.parquet b.parquet --schema s.json",
        "cat a.parquet -o b.parquet --append",
    ],
)
def test_other_class_names_are_refused(inline, line):
    labelled("a.parquet", "cat", "dog")
    labelled("b.parquet", "dog", "cat")
    (inline / "s.json").write_text(inline("inspect a.parquet --json").text)
    assert "--cast label=int64" in inline(line, code=4).stderr
    inline(f"{line} --cast label=int64")


def test_further_classes_leave_the_ids_as_they_are(inline):
    labelled("a.parquet", "cat", "dog")
    labelled("b.parquet", "cat", "dog", "fox")
    inline("cat a.parquet b.parquet -o c.parquet")
    assert b'["cat", "dog", "fox"]' in pq.read_schema("c.parquet").metadata[b"huggingface"]


def test_ids_of_one_tokenizer_join_and_of_two_do_not():
    def ids(dtype, digest):
        return list_of(with_tokenizer(Type(dtype), digest))

    assert tokenizer_of(unify(ids("int32", "a"), ids("int64", "a"), ("x", "y"))) == "a"
    assert tokenizer_of(unify(ids("int32", "a"), ids("int32", None), ("x", "y"))) is None
    with pytest.raises(dscli.TypeConflictError, match="different tokenizers made it in x and in y"):
        unify(ids("int32", "a"), ids("int32", "b"), ("x", "y"))


def test_a_time_beside_plain_numbers_needs_their_unit(inline):
    pq.write_table(pa.table({"t": [NOON]}), "a.parquet")
    pq.write_table(pa.table({"t": [5]}), "b.parquet")
    line, cure = "cat a.parquet b.parquet", "--cast 't=timestamp[us]'"
    assert cure in inline(line, code=4).stderr
    assert inline(f"{line} {cure}").records == [{"t": ISO}, {"t": "1970-01-01T00:00:00.000005"}]


def test_both_spellings_of_a_time_are_read(inline):
    pq.write_table(pa.table({"t": [NOON]}), "a.parquet")
    inline("cat a.parquet --cast t=int64 -o both.jsonl")
    inline("cat a.parquet --append -o both.jsonl")
    assert inline("cat both.jsonl").records == [{"t": 1704112245123456}, {"t": ISO}]
    inline("check a.parquet --write-lock a.lock")
    for how in "--cast t=timestamp[us]", "--schema a.lock", "a.parquet then head -n 2":
        assert inline(f"cat both.jsonl {how}").records == [{"t": ISO}] * 2


@pytest.mark.parametrize(
    "line",
    [
        "cat a.parquet",
        "cat a.parquet --cast t=json",
        "cat a.parquet --fields t --to text",
        "count a.parquet --by n,t",
        "count a.parquet --by t --json",
        "diff a.parquet b.parquet",
        "diff a.parquet b.parquet --unordered",
        "overlap a.parquet a.parquet",
        "join a.parquet b.parquet --on t,n",
        "check a.parquet --require t<0",
        "inspect a.parquet",
        "replay a.parquet --batch 1 --step 0",
    ],
)
def test_a_time_is_shown_in_iso_8601(inline, line):
    for name, when in ("a", NOON), ("b", NOON.replace(day=2)):
        pq.write_table(pa.table({"n": range(2000), "t": [when] * 2000}), f"{name}.parquet")
    run = inline(line, code=None)
    assert ISO in run.text + run.stderr and "1704112245" not in run.text + run.stderr


@pytest.mark.parametrize("unit", ["Y", "W", "15m", "ns", "as"])
@pytest.mark.parametrize("kind", "Mm")
def test_numpys_units_come_back_from_json(inline, kind, unit):
    array = np.array([[-1, 3], [-(2**63), 0]]).view(f"{kind}8[{unit}]")
    inline.npy("a.npy", array)
    (inline / "s.json").write_text(inline("inspect a.npy --json").text)
    printed = inline("cat a.npy")
    assert isinstance(printed.records[0][0], str) and printed.records[1][0] is None
    inline("cat --schema s.json -o b.npy", stdin=printed.stdout)
    assert (inline / "b.npy").read_bytes() == (inline / "a.npy").read_bytes()


@pytest.mark.parametrize("number", [2.0**32, 1048576.25, 2.0**60])
@pytest.mark.parametrize("before", [0, 100_000])
def test_a_large_float_comes_back_from_an_example(inline, number, before):
    inline.jsonl("a.jsonl", [{"x": 0.5}] * before + [{"x": number}])
    inline("cat a.jsonl -o a.tfrecord")
    assert inline(f"take a.tfrecord --skip {before}").records == [{"x": number}]


@pytest.mark.parametrize("numbers", [[0.1, 0.7], np.float32([0.1, 0.7]).tolist()])
def test_a_float32_that_dscli_chose_widens_to_what_went_in(inline, numbers):
    inline("cat -o a.tfrecord", stdin=json.dumps({"x": numbers}))
    assert dscli.read("a.tfrecord").schema == {"x": "float32[2]"}
    assert inline("cat a.tfrecord --cast x=float64").records == [{"x": numbers}]


@pytest.mark.parametrize(
    "values",
    [
        [{"town": "Oslo"}, {"left": 1, "right": 2}],
        [[{"f": {"town": "Oslo"}}], [{"f": {"town": "Rome", "unit": "C"}}]],
        [[{"role": "user", "content": "a"}, {"role": "assistant", "calls": []}]],
    ],
)
def test_objects_whose_keys_are_data_gain_none(inline, values):
    records = [{"x": value} for value in values]
    inline.jsonl("a.jsonl", records)
    inline("cat a.jsonl -o a.parquet")
    assert inline("cat a.parquet").records == records


def test_optional_columns_stay_columns(inline):
    inline.jsonl("a.jsonl", [{"a": 1, "m": {"id": 1}}, {"b": 2, "m": {"id": 2, "by": "x"}}])
    inline("cat a.jsonl -o a.parquet")
    assert pq.read_table("a.parquet").to_pylist() == [
        {"a": 1, "m": {"id": 1, "by": None}, "b": None},
        {"a": None, "m": {"id": 2, "by": "x"}, "b": 2},
    ]


def test_the_limit_of_fields_names_the_line_of_the_field(inline):
    inline.jsonl("a.jsonl", ({"m": {f"u{n}": 1}} for n in range(100_001)))
    assert "line 100000: field 'u99999'" in inline("cat a.jsonl --to parquet", code=3).stderr
