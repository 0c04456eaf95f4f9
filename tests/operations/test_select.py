import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli.runtime.errors import TypeConflictError, UsageError

from support import wire

pytestmark = pytest.mark.usefixtures("no_new_processes")

RECORD = {"a": 1, "b": 2.5, "m": {"x": 3, "y": 4}, "l": [{"p": 5, "q": 6}]}
M, L = RECORD["m"], RECORD["l"]


@pytest.fixture(params=["jsonl", "parquet", "tfrecord"])
def source(request, cli):
    """The same record, loose and declared."""
    path = cli / f"in.{request.param}"
    dscli.read(cli.jsonl("plain.jsonl", [RECORD])).write(path)
    return dscli.read(path)


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"keep": "m/y,a"}, {"a": 1, "m": {"y": 4}}),
        ({"drop": "b,m,l/q"}, {"a": 1, "l": [{"p": 5}]}),
        ({"rename": {"a": "b", "b": "a"}}, {"b": 1, "a": 2.5, "m": M, "l": L}),
        ({"rename": {"a": "b"}, "drop": "b"}, {"b": 1, "m": M, "l": L}),
        ({"rename": {"a": "b"}, "keep": "a"}, {"b": 1}),
        ({"rename": {"m": "n"}, "keep": "n"}, {"n": M}),
        ({"rename": {"l/p": "l/r"}, "keep": "l"}, {"l": [{"r": 5, "q": 6}]}),
        ({"rename": {"l/p": "p"}, "keep": "l"}, {"l": [{"q": 6}], "p": [5]}),
        ({"rename": {"m/x": "x", "a": "m/a"}, "keep": "m"}, {"m": {"y": 4, "a": 1}, "x": 3}),
        ({"rename": {"a": "n/o/a"}, "keep": "b"}, {"b": 2.5, "n": {"o": {"a": 1}}}),
        ({"set": {"n/o/a": "a"}, "keep": "b"}, {"b": 2.5, "n": {"o": {"a": 1}}}),
        ({"set": {"a": "a / 2"}}, {**RECORD, "a": 0.5}),
        ({"set": {"c": "a + m.x", "d": "c * 2"}, "keep": "b"}, {"b": 2.5, "c": 4, "d": 8}),
        ({"set": {"t": "l[0].p", "u": "t > 1"}, "drop": "t,l,m"}, {"a": 1, "b": 2.5, "u": True}),
        ({"set": {"m/z": "'é'", "n/k": "m"}, "keep": "n"}, None),
        ({"rename": {"a": "z"}, "set": {"s": "a + z"}, "keep": "z"}, {"z": 1, "s": 2}),
    ],
)
def test_every_output_gets_the_same_record(cli, source, options, wanted):
    wanted = wanted or {"m": {"z": "é"}, "n": {"k": {**M, "z": "é"}}}
    selected = source.select(**options)
    selected.write(cli / "out.jsonl")
    assert (cli / "out.jsonl").read_text() == json.dumps(
        wanted, separators=(",", ":"), ensure_ascii=False
    ) + "\n"
    selected.batch(2).unbatch().write(cli / "out.parquet")
    assert pq.read_table(cli / "out.parquet").to_pylist() == [wanted]


@pytest.mark.parametrize(
    ("options", "error", "complaint"),
    [
        ({}, UsageError, "needs --keep"),
        ({"keep": "aa"}, UsageError, "did you mean 'a'"),
        ({"drop": "m/z"}, UsageError, "no record has"),
        ({"rename": {"nothing": "c"}}, UsageError, "no record has"),
        ({"set": {"c": "c + 1"}}, UsageError, "no record has"),
        ({"keep": "a", "drop": "a"}, UsageError, "both"),
        ({"rename": {"a": "c", "b": "c"}}, UsageError, "both"),
        ({"rename": {"a": ""}}, UsageError, "empty"),
        ({"rename": {"a": "b"}}, TypeConflictError, "overwrite"),
        ({"rename": {"a": "m/x"}}, TypeConflictError, "overwrite"),
        ({"set": {"l/r": "1"}}, TypeConflictError, "list of objects"),
    ],
)
def test_refusals(cli, source, options, error, complaint):
    with pytest.raises(error, match=complaint):
        source.select(**options).write(cli / "out.jsonl")
    assert not (cli / "out.jsonl").exists()


def test_declared_types_survive(cli):
    when = pa.array([1, 2], pa.timestamp("ms"))
    pq.write_table(pa.table({"n": pa.array([1, 2], pa.uint8()), "t": when}), cli / "a.parquet")
    cli("select a.parquet --rename t=time --set copy=n --set 'big=n * 200' -o b.parquet")
    table = pq.read_table(cli / "b.parquet")
    assert table.schema.types == [pa.uint8(), when.type, pa.uint8(), pa.int64()]
    assert table["big"].to_pylist() == [200, 400]


def test_example_keys_with_slashes(cli):
    cli.tfrecord("a.tfrecord", [{"image/data": b"\xff", "image/width": 4, "image/label": 1}])
    options = (
        "--rename image/label=label --rename image/data=image/raw --set image/area=image.width**2"
    )
    cli(f"select a.tfrecord {options} --drop image/width -o b.tfrecord")
    wanted = {"image/raw": [b"\xff"], "image/area": [16], "label": [1]}
    assert wire.read_examples(cli / "b.tfrecord") == [wanted]


def test_bare_values(cli):
    array = np.arange(6, dtype="int16").reshape(2, 3)
    cli.npy("a.npy", array)
    cli("select a.npy --set 'value=value[:2]' -o b.npy")
    np.testing.assert_array_equal(np.load(cli / "b.npy"), array[:, :2], strict=True)
    assert cli("select a.npy --set 'n=sum(value)'").records[1] == {"value": [3, 4, 5], "n": 12}
    assert cli("select --rename value=x", stdin="7\n").records == [{"x": 7}]


def test_untouched_json_keeps_its_text(cli):
    line = '{"big":123456789012345678901234567890,"f":1.50,"none":null,"x":1}\n'
    assert cli("select --drop x", stdin=line).text == line.replace(',"x":1', "")


def test_a_struct_goes_with_its_last_field(cli):
    pq.write_table(pa.table({"m": [{"n": {"a": 1}}], "o": [{"b": 2}]}), cli / "a.parquet")
    cli("select a.parquet --rename m/n/a=a --drop o/b -o b.parquet")
    assert pq.read_table(cli / "b.parquet").to_pylist() == [{"a": 1}]
