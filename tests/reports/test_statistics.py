"""`inspect --write-stats`, against numpy and Python's exact statistics."""

import json
import random
import statistics
from collections import Counter
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli.nodes.stream import Task
from dscli.reports.statistics.gathering import Gatherer

STORED = Path(__file__).parents[1] / "data" / "formats" / "statistics-v1.json"


def stats_of(inline, line):
    return json.loads(inline(f"inspect {line} --write-stats -").text)


def assert_describes(found, numbers, rank_error=0):
    assert (found["count"], found["min"], found["max"]) == (
        len(numbers),
        min(numbers),
        max(numbers),
    )
    assert found["mean"] == float(statistics.mean(numbers))
    assert found["std"] == pytest.approx(statistics.pstdev(numbers), rel=1e-14)
    ordered = sorted(numbers)
    for percent, value in enumerate(found["quantiles"]):
        rank = max(0, -(-len(ordered) * percent // 100) - 1)
        lowest = ordered[max(0, rank - int(rank_error * len(ordered)))]
        assert float(lowest) <= float(value) <= float(ordered[rank])


@pytest.mark.parametrize("seed", range(12))
def test_every_figure_is_exact(inline, seed):
    draw = random.Random(seed)
    scale, offset = 10.0 ** draw.randrange(-200, 200), draw.choice([0, 0, 1e9])
    records = [
        {
            "x": (draw.gauss(0, 1) + offset) * scale,
            "n": draw.choice([draw.randrange(-5, 5), draw.randrange(2**64)]),
            "word": draw.choice(["a", "é", "", "中文", None]),
            "meta": {"v": [draw.random() for _ in range(draw.randrange(4))]},
        }
        for _ in range(draw.randrange(20, 400))
    ]
    inline.jsonl("a.jsonl", records)
    found = stats_of(inline, "a.jsonl")
    fields = found["fields"]
    assert found["records"] == len(records)
    assert list(fields) == ["meta/v", "n", "word", "x"]
    assert_describes(fields["x"]["numbers"], [each["x"] for each in records])
    assert_describes(fields["n"]["numbers"], [each["n"] for each in records])
    assert fields["n"]["values"] == sorted(map(list, Counter(r["n"] for r in records).items()))
    lists = [each["meta"]["v"] for each in records]
    assert_describes(fields["meta/v"]["numbers"], [item for each in lists for item in each])
    assert_describes(fields["meta/v"]["list_lengths"][0], list(map(len, lists)))
    words = [each["word"] for each in records if each["word"] is not None]
    assert fields["word"]["present"] == len(words)
    assert fields["word"]["values"] == sorted(map(list, Counter(words).items()))
    assert_describes(fields["word"]["text_lengths"], list(map(len, words)))


@pytest.mark.slow
def test_many_values_keep_their_figures_in_any_order(inline):
    draw = np.random.default_rng(0)
    table = pa.table(
        {
            "x": draw.lognormal(size=101_000) * draw.choice([-1, 1], 101_000),
            "time": 1_700_000_000_000_000_000 + draw.integers(10**15, size=101_000),
            "few": draw.permutation(101_000) % 100_000,
            "text": np.arange(101_000).astype(str),
        }
    )
    pq.write_table(table, inline / "a.parquet")
    text = inline("inspect a.parquet --write-stats -").text
    assert text == inline("shuffle a.parquet --threads 1 then inspect --write-stats -").text
    fields = json.loads(text)["fields"]
    for name in ("x", "time"):
        assert_describes(fields[name]["numbers"], table[name].to_pylist(), rank_error=0.001)
    assert len(fields["few"]["values"]) == 100_000
    assert not {"x", "time", "text"} & {name for name in fields if "values" in fields[name]}


def test_odd_values_are_counted_apart(inline):
    lines = [
        '{"x":1}',
        '{"x":NaN}',
        '{"x":-Infinity}',
        '{"x":null}',
        '{"x":true}',
        '{"x":"1"}',
        "{}",
    ]
    (inline / "a.jsonl").write_text("\n".join([*lines, '{"x":3.0}']))
    x = stats_of(inline, "a.jsonl")["fields"]["x"]
    assert x["present"] == 6
    assert x["kinds"] == {"boolean": 1, "infinite": 1, "nan": 1, "number": 2, "text": 1}
    assert json.dumps(x["values"]) == '[[true, 1], [1, 1], [3, 1], ["1", 1]]'


def test_tensors_decimals_and_bytes(inline):
    pixels = np.random.default_rng(0).integers(256, size=(5, 4, 3), dtype=np.uint8)
    inline.npy("a.npy", pixels)
    value = stats_of(inline, "a.npy")["fields"]["value"]
    assert_describes(value["numbers"], pixels.ravel().tolist())
    assert [axis["values"] for axis in value["list_lengths"]] == [[[4, 5]], [[3, 20]]]
    table = pa.table({"price": [Decimal("9.50"), Decimal("10.25")], "raw": [b"\xff", b"ok"]})
    pq.write_table(table, inline / "a.parquet")
    fields = stats_of(inline, "a.parquet")["fields"]
    assert_describes(fields["price"]["numbers"], [9.5, 10.25])
    assert fields["raw"]["values"] == [["ok", 1], [{"$b64": "/w=="}, 1]]


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32", "float64"])
def test_inspect_gives_the_deviation(inline, dtype):
    array = np.random.default_rng(0).normal(100, 9, (30_000, 40)).astype(dtype)
    array += 0 if array.itemsize < 8 else 10**12
    inline.npy("a.npy", array)
    found = json.loads(inline("inspect a.npy --all --json").text)["fields"]["value"]
    assert found["std"] == pytest.approx(array.astype(np.longdouble).std(), rel=1e-8)


def test_the_file_is_not_replaced_unasked_nor_left_by_a_failure(inline):
    inline.jsonl("a.jsonl", [{"x": 1}])
    assert "1 record" in inline("inspect a.jsonl --write-stats s.json").text
    assert "--force" in inline("inspect a.jsonl --write-stats s.json", code=2).stderr
    inline("inspect a.jsonl --write-stats s.json --force")
    (inline / "b.jsonl").write_text('{"x":1}\n' * 2000 + "{oops\n")
    inline("inspect b.jsonl --write-stats t.json", code=3)
    inline.jsonl("c.jsonl", [{"x": n} for n in range(5000)])
    assert "--fields" in inline("inspect c.jsonl --write-stats t.json --memory 9kB", code=2).stderr
    assert not (inline / "t.json").exists()


def test_version_1_still_opens(inline):
    records = [{"id": n, "kind": "ab"[n % 2], "x": n / 2, "v": [n] * n} for n in range(4)]
    inline.jsonl("a.jsonl", records)
    assert dscli.check(inline / "a.jsonl", drift=STORED).ok
    encoded = inline(f"encode a.jsonl --stats {STORED} --ids kind --standardize x").records
    assert [each["kind"] for each in encoded] == [0, 1, 0, 1]
    assert encoded[0]["x"] == pytest.approx(-1.3416408)


@pytest.mark.parametrize(
    ("change", "code", "message"),
    [
        (lambda text: text.replace('version": 1', 'version": 2'), 3, "upgrade dscli"),
        (lambda text: text[:200], 3, "damaged"),
        (lambda text: text.replace('"std": ', '"std": -'), 3, "damaged"),
        (lambda text: text.replace('"b"', '"a"'), 3, "damaged"),
        (lambda text: '{"fields": {}}', 2, "inspect --write-stats"),
    ],
)
def test_a_bad_file_is_named(inline, change, code, message):
    inline.jsonl("a.jsonl", [{"kind": "a"}])
    (inline / "s.json").write_text(change(STORED.read_text()))
    for line in ("check a.jsonl --drift s.json", "encode a.jsonl --stats s.json --ids kind"):
        error = inline(line, code=code).stderr
        assert "s.json" in error and message in error


def test_dimensions_are_the_same_however_the_records_are_divided(inline):
    vectors = np.random.default_rng(0).normal([0, 1000], [1, 100], (50, 2)).tolist()
    records = [{"v": v, "varies": [1, 2, 3][: 2 + n // 40]} for n, v in enumerate(vectors)]
    inline.jsonl("a.jsonl", records)
    found = stats_of(inline, "a.jsonl")
    assert "dimensions" not in found["fields"]["varies"]
    for each, numbers in zip(
        found["fields"]["v"]["dimensions"], zip(*vectors, strict=True), strict=True
    ):
        assert (each["count"], each["min"], each["max"]) == (50, min(numbers), max(numbers))
        assert each["mean"] == statistics.mean(numbers)
        assert each["std"] == pytest.approx(statistics.pstdev(numbers), rel=1e-14)
    streams = [dscli.from_records(part)._stream for part in (records[40:], records[:40])]
    merged = Gatherer(streams[0])
    for stream in streams:
        own = Gatherer(stream)
        for rows in stream.batches(Task()):
            own.observe(rows)
        merged.merge(own.saved())
    assert json.loads(merged.statistics().to_bytes()) == found
