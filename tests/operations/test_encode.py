"""`encode`, against numpy."""

import json
from pathlib import Path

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
    inline(f"encode {source} --stats s.json --ids word,code --standardize x,grid,x -o out.parquet")
    table = pq.read_table("out.parquet")
    fields = json.loads(inline("inspect out.parquet --json").text)["fields"]
    for name in ("word", "code"):
        names, ids = np.unique(columns[name], return_inverse=True)
        assert table[name].to_pylist() == ids.tolist()
        assert fields[name]["names"] == list(map(str, names))
    for name, numbers in (("x", columns["x"].astype(float)), ("grid", grid)):
        assert fields[name]["dtype"] == "float32"
        expected = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0)
        np.testing.assert_allclose(table[name].to_pylist(), expected, rtol=1e-6, atol=1e-7)


@pytest.fixture
def train(inline):
    records = [{"k": k, "x": x, "same": 4, "m": [{"t": k}]} for k, x in (("b", 1.5), ("a", 2.5))]
    inline.jsonl("train.jsonl", records)
    inline("inspect train.jsonl --write-stats s.json")


def test_missing_stays_missing_and_a_constant_is_only_centred(inline, train):
    (inline / "a.jsonl").write_text(
        '{"k":null,"x":NaN,"same":9,"m":[{"t":"b"},{}]}\n{"k":["b",null],"x":[3],"other":0.10}\n'
    )
    assert inline("encode a.jsonl --stats s.json --ids k,m/t --standardize x,same").text == (
        '{"k":null,"x":NaN,"same":5.0,"m":[{"t":1},{}]}\n{"k":[1,null],"x":[2.0],"other":0.10}\n'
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
        ("--standardize x --axis 1", 2, "last or none"),
        ("--ids k --axis last", 2, "needs --standardize"),
        ("--ids same", 2, "no record has the field 'same'"),
        ("--standardize x", 4, 'needs a number, not "tall"'),
    ],
)
def test_refusals(inline, train, options, code, message):
    inline.jsonl("a.jsonl", [{"k": "a", "x": "tall"}])
    assert message in inline(f"encode a.jsonl --stats s.json {options}", code=code).stderr


def without(key):
    """The statistics as the first release wrote them."""
    stats = json.loads(Path("s.json").read_text())
    for field in stats["fields"].values():
        field.pop(key, None), field["numbers"].pop(key, None)
    Path("s.json").write_text(json.dumps(stats))


@pytest.mark.parametrize(
    ("shape", "dtype", "flags", "axes"),
    [
        ((40, 3), "float32", "", 0),
        ((40, 3), "float32", "--axis none", None),
        ((9, 6, 6, 3), "uint8", "", (0, 1, 2)),
        ((9, 6, 6), "uint8", "", None),
        ((9, 6, 6), "float64", "--axis last", (0, 1)),
    ],
)
def test_vectors_and_channels_have_their_own_means(inline, shape, dtype, flags, axes):
    numbers = np.random.default_rng(0).uniform(0, 20, shape) * np.arange(1, shape[-1] + 1)
    numbers = np.load(inline.npy("a.npy", numbers.astype(dtype))).astype(float)
    inline("inspect a.npy --write-stats s.json")
    found = inline(f"encode a.npy --stats s.json --standardize value {flags}").records
    np.testing.assert_allclose(found, (numbers - numbers.mean(axes)) / numbers.std(axes), atol=1e-6)


def test_lists_that_vary_have_one_mean_and_gaps_in_vectors_stay(inline):
    inline.jsonl("a.jsonl", [{"v": [1], "w": [1, 10, None]}, {"v": [3, 1, 3], "w": [3, 30, 7]}])
    inline("inspect a.jsonl --write-stats s.json")
    assert inline("encode a.jsonl --stats s.json --standardize v,w").records == [
        {"v": [-1], "w": [-1, -1, None]},
        {"v": [1, -1, 1], "w": [1, 1, 0]},
    ]


def test_dimensions_that_are_not_known_are_refused(inline):
    line = "--stats s.json --standardize value"
    inline.npy("grids.npy", np.random.default_rng(0).random((5, 6, 6)))
    inline("inspect grids.npy --write-stats s.json")
    assert "--axis last" in inline(f"encode grids.npy {line}", code=2).stderr
    inline.npy("two.npy", np.eye(2)), inline.npy("three.npy", np.eye(3))
    inline("inspect two.npy --write-stats s.json --force")
    assert "2 dimensions, and this has 3" in inline(f"encode three.npy {line}", code=4).stderr
    without("dimensions")
    assert "--write-stats" in inline(f"encode two.npy {line}", code=2).stderr
    assert inline(f"encode two.npy {line} --axis none").records == [[1, -1], [-1, 1]]


@pytest.mark.parametrize("start", [-(2**63) + 1, 1_700_000_000_000_000_001, 2**64 - 9])
def test_large_integers_stay_apart(inline, start):
    inline.jsonl("a.jsonl", [{"x": start + n, "v": [start + n, n]} for n in (0, 3)])
    inline("inspect a.jsonl --write-stats s.json")
    found = inline("encode a.jsonl --stats s.json --standardize x,v").records
    assert found == [{"x": -1, "v": [-1, -1]}, {"x": 1, "v": [1, 1]}]
    without("mean_rest")
    found = inline("encode a.jsonl --stats s.json --standardize x").records
    assert [each["x"] for each in found] == [-1, 1]


def test_times_need_the_unit_of_their_statistics(inline):
    counts = [1_700_000_000_000_000_001, 1_700_000_000_000_000_002]
    pq.write_table(pa.table({"t": pa.array(counts, pa.timestamp("ns"))}), "times.parquet")
    pq.write_table(pa.table({"t": counts}), "counts.parquet")
    for name in ("times", "counts"):
        inline(f"inspect {name}.parquet --write-stats {name}.json")
    for line in ("counts.parquet --stats times.json", "times.parquet --stats counts.json"):
        assert "t=timestamp[ns]" in inline(f"encode {line} --standardize t", code=4).stderr
    line = "encode counts.parquet --cast t=timestamp[ns] --stats times.json --standardize t"
    assert inline(line).records == [{"t": -1}, {"t": 1}]


def test_another_kind_of_value_is_not_merely_unknown(inline, train):
    inline.jsonl("a.jsonl", [{"k": 1, "same": "4"}])
    for name in ("k", "same"):
        line = f"encode a.jsonl --stats s.json --ids {name} --unknown -1"
        assert "select --set" in inline(line, code=4).stderr
    line = "select a.jsonl --set k=str(k) --set same=int(same) then encode --stats s.json"
    assert inline(f"{line} --ids k,same --unknown -1").records == [{"k": -1, "same": 0}]


def test_names_that_would_collide_are_quoted(inline):
    inline.jsonl("a.jsonl", [{"k": each} for each in (1, "1", "<unknown>", "a")])
    inline("inspect a.jsonl --write-stats s.json")
    inline("encode a.jsonl --stats s.json --ids k --unknown 4 -o b.parquet")
    names = json.loads(inline("inspect b.parquet --json").text)["fields"]["k"]["names"]
    assert names == ["1", '"1"', '"<unknown>"', "a", "<unknown>"]
