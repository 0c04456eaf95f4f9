"""`sample`: how many it keeps, how evenly, and that its draws never change."""

from collections import Counter

import pytest

import dscli


@pytest.fixture(autouse=True)
def records(inline):
    inline.jsonl("a.jsonl", [{"i": n, "label": min(n % 10, 3)} for n in range(2000)])


def ids(inline, line, **how):
    return [record["i"] for record in inline(line, **how).records]


@pytest.mark.parametrize("how", ["--fraction 0.1", "--count 200", "-n 200 --stratify label"])
def test_order_is_kept_whatever_the_threads_memory_and_source(inline, how):
    kept = ids(inline, f"sample a.jsonl {how}")
    assert kept == sorted(set(kept)) and 160 < len(kept) < 240
    assert kept == ids(
        inline, f"sample a.jsonl {how} --threads 1 --memory 1 --override-buffer-size 99"
    )
    assert kept == ids(inline, f"sample {how}", stdin=(inline / "a.jsonl").read_bytes())
    assert kept * 2 == ids(inline, f"sample a.jsonl {how} then repeat --times 2")
    assert kept != ids(inline, f"sample a.jsonl {how} --seed 1")


def test_the_draws_never_change(inline):
    assert ids(inline, "sample a.jsonl --fraction 0.002") == [76, 423, 573, 588, 1203, 1233]
    assert ids(inline, "sample a.jsonl --count 4") == [44, 1196, 1624, 1822]
    assert ids(inline, "sample a.jsonl --count 4 --stratify label") == [44, 1196, 1320, 1934]


@pytest.mark.parametrize("how", ["--count 100", "--fraction 0.05"])
def test_classes_keep_their_proportions(inline, how):
    kept = inline(f"sample a.jsonl {how} --stratify label").records
    assert Counter(record["label"] for record in kept) == {0: 10, 1: 10, 2: 10, 3: 70}


@pytest.mark.parametrize("how", [{"count": 3}, {"fraction": 0.3}])
def test_every_record_is_as_likely_as_any_other(how):
    first = dscli.read("a.jsonl").head(10)
    times = Counter(int(r["i"]) for seed in range(300) for r in first.sample(seed=seed, **how))
    assert len(times) == 10 and all(60 < count < 120 for count in times.values())


@pytest.mark.parametrize("how", ["--count 1000", "--fraction 0.5"])
def test_it_is_independent_of_split_and_shuffle(inline, how):
    kept = set(ids(inline, f"sample a.jsonl {how}"))
    inline("split a.jsonl --into x=1,y=1 -o {split}.jsonl")
    for other in ("concat x.jsonl", "shuffle a.jsonl then take -n 1000"):
        assert 430 < len(kept.intersection(ids(inline, other))) < 570


def test_the_ends(inline):
    every = inline("sample a.jsonl --count 3000")
    assert len(every.records) == 2000 and "only 2000 records" in every.stderr
    assert len(inline("sample a.jsonl --fraction 1").records) == 2000
    for line in ("a.jsonl --count 0", "a.jsonl --fraction 0", "--count 0"):
        assert inline(f"sample {line} --strict").text == ""
    assert len(inline("repeat a.jsonl then sample --fraction 0.001 then head").records) == 10


@pytest.mark.parametrize(
    "words", ["", "--fraction 10", "--fraction nan", "--fraction x", "-n 1 --fraction 1", "-n -1"]
)
def test_wrong_usage(inline, words):
    assert "--" in inline(f"sample a.jsonl {words}", code=2).stderr
