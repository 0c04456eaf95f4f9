"""The options that declare, fill and choose fields."""

import io
import json
from pathlib import Path

import numpy as np
import pytest

from support.values import lines
from support.wire import example, floats, frame, ints, strings
from support.workdir import ok, run

ONE_LINE = b'{"a":1}\n'


def examples(*records):
    return frame(*map(example, records))


def array_of(*arguments, stdin=b""):
    return np.load(io.BytesIO(ok(*arguments, "--to", "npy", stdin=stdin).stdout))


def assert_same(found, expected, dtype):
    np.testing.assert_array_equal(found, np.array(expected, dtype), strict=True)


@pytest.mark.parametrize(
    ("cast", "values", "expected"),
    [
        ("a=int8", [1, -128], np.array([1, -128], "i1")),
        ("a=uint8", [[1, 2], [3, 4.0]], np.array([[1, 2], [3, 4]], "u1")),
        ("a=uint8[2,2]", [[1, 2, 3, 4]], np.array([[[1, 2], [3, 4]]], "u1")),
        ("a=float32[-1,2]", [[1, 2, 3, 4]], np.array([[[1, 2], [3, 4]]], "f4")),
        ("a=int64[]", [[7], [8]], np.array([7, 8])),
        ("a=float16", [0.1, 1], np.array([0.1, 1], "f2")),
        ("a=bool", [0, 1], np.array([False, True])),
        ("a=bytes", ["é"], np.array(["é".encode()])),
        ("a=complex64[]", [[1, 2]], np.array([1 + 2j], "c8")),
    ],
)
def test_cast_declares(cast, values, expected):
    found = array_of("cat", "--cast", cast, stdin=lines({"a": value} for value in values))
    assert_same(found, expected, expected.dtype)


@pytest.mark.parametrize(
    ("cast", "value"),
    [
        ("int8", 128),
        ("uint64", -1),
        ("int32", 1.5),
        ("int64", "1"),
        ("string", 1),
        ("string", {"$b64": "/9j/"}),
        ("float32", 2**24 + 1),
        ("float64", 2**53 + 1),
        ("float32", 1e300),
        ("bool", 2),
        ("int64[]", [1, 2]),
        ("int64[2,2]", [1, 2, 3]),
    ],
)
def test_cast_never_changes_a_value(cast, value):
    result = run("cat", "--cast", f"a={cast}", stdin=lines([{"a": value}]))
    assert result.code == 4 and "line 1: field 'a'" in result.stderr


def test_cast_reaches_nested_fields_and_features_with_slashes():
    nested = lines([{"o": {"x": 1, "y": 2}, "l": [{"x": 1}]}])
    cast = ok("cat", "--cast", "o/x=float32", "--cast", "l/x=float32", stdin=nested)
    assert cast.stdout == b'{"o":{"x":1.0,"y":2},"l":[{"x":1.0}]}\n'
    flat = examples({"image/height": ints(3), "n": ints(1)})
    ok("cat", "--cast", "image/height=uint8[]", "-o", "t.tfrecord", stdin=flat)
    assert ok("cat", "t.tfrecord").records == [{"image/height": 3, "n": [1]}]


def test_cast_to_json_keeps_values_that_conflict():
    records = [{"a": 1}, {"a": "x"}, {"a": 2**70}, {"a": None}, {}]
    assert run("cat", "-o", "t.tfrecord", stdin=lines(records)).code == 4
    ok("cat", "--cast", "a=json", "-o", "t.tfrecord", stdin=lines(records))
    assert ok("cat", "t.tfrecord").records == records


def test_decode_reads_raw_arrays():
    pixels = np.arange(12, dtype="<u2").reshape(2, 2, 3)
    data = examples(*({"x": strings(image.tobytes())} for image in pixels))
    assert_same(array_of("cat", "--decode", "x=uint16[2,3]", stdin=data), pixels, "u2")
    assert_same(array_of("cat", "--decode", "x=uint16[-1,3]", stdin=data), pixels, "u2")
    assert_same(array_of("cat", "--decode", "x=uint16", stdin=data), pixels.reshape(2, 6), "u2")
    wrong = run("cat", "--decode", "x=float64", stdin=data)
    assert wrong.code == 4 and "record 0, byte 0: field 'x': 12 bytes" in wrong.stderr
    assert run("cat", "--decode", "x=string", stdin=data).code == 2


def test_decode_restores_float64_without_its_sidecar():
    data = ok("cat", "--to", "tfrecord", stdin=b'{"t":1700000000.123456}\n').stdout
    assert ok("cat", "--decode", "t=float64[]", stdin=data).records == [{"t": 1700000000.123456}]


def test_fill_replaces_null_absent_and_kindless_values():
    holes = lines([{"a": 1, "l": [1, None]}, {"a": None, "l": [2, 3]}, {"l": [None, 4]}])
    refused = run("cat", "--to", "npy", stdin=holes)
    assert refused.code == 4 and "--fill" in refused.stderr
    filled = array_of("cat", "--fill", "a=-1", "--fill", "l=0", stdin=holes)
    assert (filled["a"].tolist(), filled["l"].tolist()) == ([1, -1, -1], [[1, 0], [2, 3], [0, 4]])
    features = examples({"x": floats(0.5), "s": strings(b"a")}, {"x": {}}, {})
    records = ok("cat", "--fill", "x=0", "--fill", "s=none", stdin=features).records
    assert records == [{"s": ["a"], "x": [0.5]}, *[{"s": ["none"], "x": [0]}] * 2]
    assert_same(
        array_of("cat", "--fields", "x", "--fill", "x=0", stdin=features), [[0.5], [0], [0]], "f4"
    )
    assert_same(
        array_of("cat", "--fields", "x", "--scalars", "--fill", "x=0", stdin=features),
        [0.5, 0, 0],
        "f4",
    )


@pytest.mark.parametrize("name", ["t.jsonl", "t.tfrecord", "t.parquet"])
def test_fill_makes_missing_parents_and_matches_the_other_values(name):
    ok("cat", "-o", name, stdin=lines([{"o": {"x": 2}, "l": [1, 2], "s": "a"}, {"o": None}, {}]))
    ok("cat", name, "--fill", "o/x=1", "--fill", "l=0", "--fill", "s=7", "-o", "filled.npz")
    assert ok("cat", "filled.npz").records[1:] == [{"o": {"x": 1}, "l": [0, 0], "s": "7"}] * 2


def test_fill_must_fit_a_declared_field():
    ok("cat", "--cast", "a=uint8", "-o", "t.tfrecord", stdin=lines([{"a": 1}, {}]))
    assert_same(array_of("cat", "t.tfrecord", "--fill", "a=9"), [1, 9], "u1")
    assert run("cat", "t.tfrecord", "--fill", "a=-1").code in (2, 4)


def test_scalars_unwraps_features_of_one_value():
    usual = {"id": ints(7), "l": ints(1, 2), "s": strings(b"x")}
    assert ok("cat", "--scalars", stdin=examples(usual)).records == [
        {"id": 7, "l": [1, 2], "s": "x"}
    ]
    late = run(
        "cat", "--scalars", stdin=examples(usual) * 1000 + examples({**usual, "id": ints(1, 2)})
    )
    assert late.code == 4 and "record 1000" in late.stderr and "field 'id'" in late.stderr


def test_schema_gives_tomorrow_the_layout_of_today():
    today = [
        {"x": 1700000000.123456, "l": [1], "o": {"b": True}, "n": None},
        {"x": 1, "l": [], "o": {"b": False}, "n": "a"},
    ]
    ok("cat", "-o", "today.tfrecord", stdin=lines(today))
    Path("schema.json").write_bytes(ok("inspect", "today.tfrecord", "--json").stdout)
    ok("cat", "--schema", "schema.json", "-o", "tomorrow.tfrecord", stdin=lines(today[1:]))
    assert Path("today.tfrecord").read_bytes().endswith(Path("tomorrow.tfrecord").read_bytes())
    bare_shard = Path("today.tfrecord").read_bytes()
    assert ok("cat", "--schema", "schema.json", stdin=bare_shard).records == today
    for misfit in ({**today[1], "x": "a"}, {**today[1], "extra": 1}, {"x": 1}):
        result = run("cat", "--schema", "schema.json", stdin=lines([misfit]))
        assert result.code == 4 and "line 1" in result.stderr
    Path("schema.json").write_text("[]")
    assert run("cat", "--schema", "schema.json", stdin=ONE_LINE).code == 2


def test_schema_also_takes_examples_of_another_layout():
    ok("cat", "-o", "today.tfrecord", stdin=lines([{"x": 1700000000.123456, "n": 1}]))
    Path("schema.json").write_bytes(ok("inspect", "today.tfrecord", "--json").stdout)
    foreign = examples({"x": floats(0.5), "n": ints(2)})
    assert ok("cat", "--schema", "schema.json", stdin=foreign).records == [{"x": 0.5, "n": 2}]
    own = Path("today.tfrecord").read_bytes()
    chosen = ok("cat", "--schema", "schema.json", "--fields", "x", stdin=own + foreign)
    assert chosen.records == [{"x": 1700000000.123456}, {"x": 0.5}]
    misfit = run("cat", "--schema", "schema.json", stdin=own + examples({"x": strings(b"?")}))
    assert misfit.code == 4 and "record 1" in misfit.stderr and "field 'x'" in misfit.stderr


def test_float32_rounds_only_when_asked():
    np.save("in.npy", np.array([0.1, 1700000000.123456]))
    exact = ok("cat", "in.npy", "-o", "exact.tfrecord")
    assert "--float32" in exact.stderr
    assert not ok("cat", "in.npy", "-o", "round.tfrecord", "--float32").stderr.count("--float32")
    assert ok("cat", "round.tfrecord", "--no-sidecar").records == [
        {"value": [0.1]},
        {"value": [1.7e9]},
    ]
    assert_same(
        array_of("cat", "--float32", stdin=b"[1,0.123456789012]\n[2,3]\n"),
        [[1, 0.123456789012], [2, 3]],
        "f4",
    )
    assert run("cat", "--float32", "--to", "npy", stdin=b"1e300\n").code == 4


def test_union_keeps_all_fields():
    np.savez("a.npz", x=np.array([1], "i1"), y=np.array([2]))
    Path("b.jsonl").write_bytes(lines([{"x": 3, "z": "s"}]))
    refused = run("cat", "a.npz", "b.jsonl")
    assert refused.code == 4 and "--union" in refused.stderr
    ok("cat", "a.npz", "b.jsonl", "--union", "-o", "t.tfrecord")
    assert ok("cat", "t.tfrecord").records == [{"x": 1, "y": 2}, {"x": 3, "z": "s"}]


def test_inputs_widen_only_exactly():
    for name, dtype in [("a", "u1"), ("b", "i1"), ("c", "i8"), ("d", "f4")]:
        np.save(f"{name}.npy", np.array([100], dtype))
    assert_same(array_of("cat", "a.npy", "b.npy"), [100, 100], "i2")
    assert_same(array_of("cat", "a.npy", "d.npy"), [100, 100], "f4")
    assert run("cat", "c.npy", "d.npy").code == 4


def test_times_of_different_units_do_not_join():
    for unit in "Ds":
        np.save(f"{unit}.npy", np.array(["1970-01-02"], f"M8[{unit}]"))
    refused = run("cat", "D.npy", "s.npy")
    assert refused.code == 4 and "M8[D]" in refused.stderr and "M8[s]" in refused.stderr
    assert ok("cat", "D.npy", "s.npy", "--cast", "value=int64").records == [1, 86400]


def test_missing_shards_and_strict():
    ok("cat", "-o", "d/t.tfrecord", "--shards", 3, stdin=ONE_LINE * 3)
    Path("d/t.tfrecord-00001-of-00003").unlink()
    for name in ("d", "d/t.tfrecord@3", "d/t*"):
        missing = run("count", name)
        assert missing.code == 5 and "00001-of-00003" in missing.stderr
        assert ok("count", name, "--allow-missing").records == [2]
    ok("cat", "-o", "e/t.tfrecord", "--shards", 3, stdin=ONE_LINE * 3)
    assert "2 of the 3" in ok("count", "e/t*0[01]-of*").stderr
    assert run("cat", "e/t*0[01]-of*", "--strict", "-o", "out.jsonl").code == 1
    assert not Path("out.jsonl").exists()


@pytest.mark.parametrize(
    "name", ["t.jsonl", "t.tfrecord", "t.parquet", "t.arrow", "t.npy", "t.npz"]
)
def test_fields_reads_only_some(name):
    ok("cat", "-o", name, stdin=lines([{"a": 1, "o": {"x": 2, "y": 3}, "z": "s"}]))
    assert ok("cat", name, "--fields", "a,o/y").records == [{"a": 1, "o": {"y": 3}}]
    misspelt = run("cat", name, "--fields", "zz")
    assert misspelt.code == 2 and "'zz'" in misspelt.stderr and not misspelt.stdout


@pytest.mark.parametrize("option", ["--cast=nope=int8", "--decode=nope=int8", "--fill=nope=1"])
def test_a_field_that_no_record_has(option):
    result = run("cat", option, stdin=ONE_LINE)
    assert result.code == 2 and "nope" in result.stderr
    assert json.loads(ok("count", option).stdout) == 0
