"""`check --drift` passes what is the same, and names what has moved."""

import json
from itertools import permutations

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli.reports.statistics.drift import DriftCheck
from dscli.reports.statistics.stored import load_statistics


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
        "status": draw.choice([200, 404, 500], size, p=[0.95, 0.04, 0.01]),
        "gaps": np.where(draw.random(size) < 0.01, np.nan, 0.5),
        "vector": list(
            np.stack(
                [draw.normal(size=size), draw.pareto(1, size), draw.random(size) < 0.01], axis=1
            )
        ),
    }


def drifted(old, new, **options):
    pq.write_table(pa.table(old), "old.parquet")
    pq.write_table(pa.table(new), "new.parquet")
    dscli.read("old.parquet").inspect(write_stats="s.json", force=True)
    return [fault.field for fault in dscli.check("new.parquet", drift="s.json", **options).faults]


@pytest.mark.mostly_slow(every=4)
@pytest.mark.parametrize("sizes", [(8, 8), (60, 400), (1000, 40), (500, 500)])
def test_two_samples_of_one_source_pass(inline, sizes):
    for seed in range(15):
        assert not drifted(source(seed, sizes[0]), source(99 + seed, sizes[1], sizes[0])), seed


@pytest.mark.slow
def test_they_pass_at_a_limit_of_nothing_too(inline):
    for seed in range(15):
        assert not drifted(source(seed, 900), source(99 + seed, 500, 900), max_drift=0), seed


@pytest.mark.mostly_slow(every=3)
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


def classes(*counts, values=("plain", "other", "fraud")):
    return np.repeat(values, counts)


NUMBERS = np.random.default_rng(0).normal(size=2000)
VECTORS = np.random.default_rng(0).normal(size=(2, 2000, 16))
SECONDS = 1_700_000_000 + np.arange(2000) * 60


def with_gaps(gap):
    return [gap if at % 40 == 0 else each for at, each in enumerate(NUMBERS.tolist())]


def with_dimension(change):
    vectors = VECTORS[1].copy()
    vectors[:, 5] = change(vectors[:, 5])
    return list(vectors)


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            classes(1000, 950, 50),
            classes(1000, 1000, 0),
            '"fraud" was 2.5% of its values, and is 0%',
        ),
        (
            classes(1000, 1000, 0),
            classes(1000, 950, 50),
            '"fraud" was 0% of its values, and is 2.5%',
        ),
        (
            classes(1000, 980, 20),
            classes(1000, 880, 120),
            '"fraud" was 1% of its values, and is 6%',
        ),
        (classes(1950, 50, values=(200, 500)), [200] * 2000, "500 was 2.5%"),
        (NUMBERS, with_gaps(np.nan), "nan was 0% of its values, and is 2.5%"),
        (NUMBERS, with_gaps(np.inf), "infinite was 0%"),
        (NUMBERS, with_gaps(None), "missing was 0% of records, and is 2.5%"),
        ([[each] for each in NUMBERS], [[each] for each in with_gaps(None)], "null was 0%"),
        (list(VECTORS[0]), with_dimension(lambda x: x + 1), "dimension 5 had the mean"),
        (list(VECTORS[0]), with_dimension(lambda x: x * 100), "dimension 5 had the mean"),
        (list(VECTORS[0]), with_dimension(lambda _: with_gaps(np.nan)), "none in 50 of 2000"),
        (SECONDS, SECONDS * 1000, "another unit"),
        (pa.array(SECONDS, pa.timestamp("ms")), SECONDS, "x_at=timestamp[ms]"),
        (*(pa.array(SECONDS, pa.timestamp("ms", zone)) for zone in (None, "UTC")), "--cast"),
        (*(pa.array([1, 2], pa.duration(unit)) for unit in ("s", "ms")), "x_at=duration[s]"),
    ],
    ids=range(15),
)
def test_a_small_change_that_matters_fails(inline, old, new, message):
    name = "x_at" if "unit" in message or "x_at" in message else "x"
    assert drifted({name: old}, {name: new}) == [name]
    assert message in inline("check new.parquet --drift s.json", code=1).stderr


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (classes(1000, 900, 100), classes(1000, 850, 150)),
        (classes(1000, 997, 3), classes(1000, 1000, 0)),
        (list(VECTORS[0]), with_dimension(lambda x: x * 1.1 + 0.2)),
        (pa.array(SECONDS, pa.timestamp("ms")), pa.array(SECONDS * 1000, pa.timestamp("us"))),
    ],
    ids=range(4),
)
def test_one_that_does_not_passes(inline, old, new):
    assert drifted({"x": old}, {"x": new}) == []


def test_classes_that_changed_their_names(inline):
    for name, values in (("old", ["cat", "dog"]), ("new", ["ant", "cat"])):
        inline.jsonl(f"{name}.jsonl", [{"k": each} for each in values])
        inline(f"inspect {name}.jsonl --write-stats {name}.json")
        inline(f"encode {name}.jsonl --stats {name}.json --ids k -o {name}.parquet")
    inline("inspect old.parquet --write-stats s.json")
    error = inline("check new.parquet --drift s.json", code=1).stderr
    assert "class 0 was named 'cat', and is 'ant'" in error
    assert "'ant'" in inline("encode new.parquet --stats s.json --ids k", code=4).stderr


@pytest.mark.slow
def test_no_false_alarm_in_many_comparisons(inline):
    """Every sample against every other, at a limit of nothing."""
    samples = []
    for seed, size in enumerate([10, 40, 150, 600, 2500] * 5):
        columns = source(seed, size)
        draw = np.random.default_rng(seed)
        lengths = np.minimum(3 * draw.pareto(1.5, size) + 1, 300).astype(int)
        columns["runs"] = [[n] * k for n, k in zip(draw.zipf(2, size) % 15, lengths, strict=True)]
        del columns["word"], columns["name"], columns["id"], columns["user_id"]
        pq.write_table(pa.table(columns), "a.parquet")
        dscli.read("a.parquet").inspect(write_stats="s.json", force=True)
        samples.append(load_statistics("s.json"))
    found = [
        drift
        for old, new in permutations(samples, 2)
        for drift in DriftCheck(old, 0).compare(new)[0]
    ]
    assert len(found) > 15_000 and [each for each in found if each.drifted] == []
