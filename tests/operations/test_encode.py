"""`encode`, against numpy."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli


@pytest.mark.parametrize("seed", range(16))
def test_it_agrees_with_numpy(inline, seed):
    draw = np.random.default_rng(seed)
    size, dtype = draw.integers(2, 300), draw.choice(["float32", "float64", "int16", "int64"])
    columns = {
        "word": draw.choice(["b", "a", "B", "é", "10", "9", ""], size),
        "code": draw.choice([-7, 3, 20, 100, 2**40], size),
        "x": draw.normal(draw.choice([0, 5000]), 50, size).astype(dtype),
    }
    grid = draw.normal(3, 2, (size, 4))
    pq.write_table(pa.table({**columns, "grid": list(grid)}), "a.parquet")
    source = ["a.parquet", "b.jsonl", "b.tfrecord", "b.npz"][seed % 4]
    if source != "a.parquet":
        inline(f"concat a.parquet -o {source}")
        dtype = "float64" if source == "b.jsonl" else dtype
        columns["x"] = np.array([each["x"] for each in dscli.read(source)], dtype)
    inline(f"inspect {source} --write-stats s.json")
    inline(f"encode {source} --stats s.json --ids word,code --standardize x,grid -o out.parquet")
    table = pq.read_table("out.parquet")
    fields = json.loads(inline("inspect out.parquet --json").text)["fields"]
    for name in ("word", "code"):
        names, ids = np.unique(columns[name], return_inverse=True)
        assert table[name].to_pylist() == ids.tolist()
        assert fields[name]["names"] == list(map(str, names))
    for name, numbers in (("x", columns["x"].astype(float)), ("grid", grid)):
        assert fields[name]["dtype"] == "float32"
        expected = (numbers - numbers.mean()) / numbers.std()
        np.testing.assert_allclose(table[name].to_pylist(), expected, rtol=1e-6, atol=1e-7)


@pytest.fixture
def train(inline):
    records = [{"k": k, "x": x, "same": 4, "m": [{"t": k}]} for k, x in (("b", 1.5), ("a", 2.5))]
    inline.jsonl("train.jsonl", records)
    inline("inspect train.jsonl --write-stats s.json")


def test_missing_stays_missing_and_a_constant_becomes_0(inline, train):
    (inline / "a.jsonl").write_text(
        '{"k":null,"x":NaN,"same":9,"m":[{"t":"b"},{}]}\n{"k":["b",null],"x":[3],"other":0.10}\n'
    )
    assert inline("encode a.jsonl --stats s.json --ids k,m/t --standardize x,same").text == (
        '{"k":null,"x":NaN,"same":0.0,"m":[{"t":1},{}]}\n{"k":[1,null],"x":[2.0],"other":0.10}\n'
    )


def test_an_unknown_value(inline, train):
    inline.jsonl("a.jsonl", [{"k": "a"}, {"k": "c"}])
    line = "encode a.jsonl --stats s.json --ids k"
    error = inline(f"{line} -o out.tfrecord", code=4).stderr
    assert all(part in error for part in ("a.jsonl", "line 2", "'k'", '"c"', "--unknown"))
    assert not (inline / "out.tfrecord").exists()
    for unknown, names in ((-1, ["a", "b"]), (2, ["a", "b", "<unknown>"]), (9, None)):
        inline(f"{line} --unknown {unknown} -o out.tfrecord --force")
        assert inline("concat out.tfrecord").records == [{"k": 0}, {"k": unknown}]
        assert (
            json.loads(inline("inspect out.tfrecord --json").text)["fields"]["k"].get("names")
            == names
        )


def test_bare_values_and_foreign_examples(inline):
    inline.npy("a.npy", np.array([[[7, 9]], [[9, 9]]], np.uint8))
    inline.tfrecord("a.tfrecord", [{"value": [7]}, {"value": [9]}])
    inline("inspect a.npy --write-stats s.json")
    inline("encode a.npy --stats s.json --ids value -o b.npy")
    assert np.load("b.npy").tolist() == [[[0, 1]], [[1, 1]]]
    inline("encode a.tfrecord --stats s.json --ids value -o b.tfrecord")
    assert [np.ravel(each["value"]).tolist() for each in dscli.read("b.tfrecord")] == [[0], [1]]


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("", 2, "needs --ids or --standardize"),
        ("--ids kk", 2, "no field 'kk'"),
        ("--ids x", 2, "fractions"),
        ("--standardize k", 2, "needs numbers"),
        ("--ids same --standardize same", 2, "both"),
        ("--standardize x --unknown 0", 2, "needs --ids"),
        ("--ids same", 2, "no record has the field 'same'"),
        ("--standardize x", 4, 'needs a number, not "tall"'),
    ],
)
def test_refusals(inline, train, options, code, message):
    inline.jsonl("a.jsonl", [{"k": "a", "x": "tall"}])
    assert message in inline(f"encode a.jsonl --stats s.json {options}", code=code).stderr
