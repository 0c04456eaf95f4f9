"""`check --drift` passes what is the same, and names what has moved."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli


def source(seed, size, first=0):
    draw = np.random.default_rng(seed)
    return {
        "id": np.arange(first, first + size),
        "name": [f"row-{n}" for n in range(first, first + size)],
        "user_id": first + draw.integers(size, size=size) // 2 * 2,
        "day": [f"2026-01-{1 + (first > 0):02}"] * size,
        "celsius": draw.normal(15, 8, size).round(1),
        "cents": draw.lognormal(10, 1, size).astype(int),
        "label": draw.choice(3, size, p=[0.6, 0.1, 0.3]),
        "city": [f"city{n}" for n in draw.zipf(1.5, size) % 300],
        "word": [f"w{n}" for n in draw.integers(2000, size=size)],
        "text": [f"{first + at} " + "x" * n for at, n in enumerate(draw.integers(9, 180, size))],
        "tokens": [list(range(at, at + n)) for at, n in draw.integers((99, 9), size=(size, 2))],
        "rare": [1.5 if each < 0.002 else None for each in draw.random(size)],
        "flag": draw.random(size) < 0.3,
    }


def drifted(old, new, **options):
    pq.write_table(pa.table(old), "old.parquet")
    pq.write_table(pa.table(new), "new.parquet")
    dscli.read("old.parquet").inspect(write_stats="s.json", force=True)
    return [fault.field for fault in dscli.check("new.parquet", drift="s.json", **options).faults]


@pytest.mark.parametrize("sizes", [(8, 8), (60, 400), (1000, 40), (500, 500)])
def test_two_samples_of_one_source_pass(inline, sizes):
    for seed in range(15):
        assert not drifted(source(seed, sizes[0]), source(99 + seed, sizes[1], sizes[0])), seed


def test_they_pass_at_a_limit_of_nothing_too(inline):
    for seed in range(15):
        assert not drifted(source(seed, 900), source(99 + seed, 500, 900), max_drift=0), seed


@pytest.mark.parametrize("seed", range(15))
def test_each_change_fails_and_is_named(inline, seed):
    new, draw = source(99 + seed, 800, 1000), np.random.default_rng(seed)
    new["celsius"] = new["celsius"] * 1.8 + 32
    new["cents"] = new["cents"] // 100
    new["label"] = draw.choice(3, 800, p=[0.4, 0.5, 0.1])
    new["city"] = [city if draw.random() < 0.65 else "new" for city in new["city"]]
    new["text"] = [text[:50] for text in new["text"]]
    new["tokens"] = [tokens[:2] for tokens in new["tokens"]]
    new["flag"] = [flag if draw.random() < 0.6 else None for flag in new["flag"]]
    new["added"] = new.pop("word")
    names = ["added", "celsius", "cents", "city", "flag", "label", "text", "tokens", "word"]
    assert drifted(source(seed, 1000), new) == names


def test_the_lines_and_the_distances(inline):
    inline.jsonl("old.jsonl", [{"t": n % 20, "k": "ab"[n % 2], "gone": 1} for n in range(400)])
    inline.jsonl("new.jsonl", [{"t": n % 20 + 5, "k": "ac"[n % 2]} for n in range(2000)])
    inline("inspect old.jsonl --write-stats s.json")
    lines = inline("check new.jsonl --drift s.json", code=1).stderr.splitlines()
    assert len(lines) == 4
    assert "'gone'" in lines[0] and "it is gone; it was in 400 of 400 records" in lines[0]
    assert '"c" is new, and is 50% of its values (distance 0.50' in lines[1]
    assert "median of its values was 9 (90% from 0 to 18), and is 14" in lines[2]
    report = json.loads(inline("check new.jsonl --drift s.json --json", code=1).text)
    distances = {(each["field"], each["measure"]): each["distance"] for each in report["drift"]}
    assert distances["t", "numbers"] == 0.25 and distances["k", "categories"] == 0.5
    line = "select new.jsonl --set gone=1 then check --drift s.json --max-drift"
    inline(line, 0.55)
    inline(line, 0.4, code=1)


def test_another_format_is_no_drift(inline):
    records = [{"x": n % 3 / 10, "m": {"k": "ab"[n % 2]}, "v": [n] * (n % 3)} for n in range(900)]
    inline.jsonl("a.jsonl", records)
    inline("inspect a.jsonl --write-stats s.json")
    for name in ("a.parquet", "a.tfrecord"):
        inline(f"concat a.jsonl -o {name}")
        inline(f"check {name} --drift s.json --max-drift 0")
    inline("check a.tfrecord --no-sidecar --drift s.json --max-drift 0")


def test_numbers_that_became_text_or_nan(inline):
    numbers = np.random.default_rng(0).random(300)
    assert drifted({"x": numbers}, {"x": numbers.astype(str)}) == ["x"]
    assert drifted({"x": numbers}, {"x": np.where(np.arange(300) % 2, numbers, np.nan)}) == ["x"]


def test_many_ids_are_passed_over_but_many_measurements_are_not(inline):
    sizes = np.random.default_rng(0).lognormal(14, 1, 120_000).astype(int)
    old = {"n": np.arange(120_000), "size": sizes}
    assert drifted(old, {"n": old["n"] + 120_000, "size": sizes * 3}) == ["size"]


def test_what_cannot_be_compared(inline):
    inline.jsonl("a.jsonl", [{"x": 1}])
    inline.jsonl("none.jsonl", [])
    inline("inspect a.jsonl --write-stats s.json")
    assert "no records" in inline("check none.jsonl --drift s.json", code=1).stderr
    assert "needs --drift" in inline("check a.jsonl --max-drift 0.1", code=2).stderr
    inline("check a.jsonl --drift s.json --max-drift 20", code=2)
    inline("check a.jsonl --drift absent.json", code=5)
