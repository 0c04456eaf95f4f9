"""`sample --balance`."""

import random
from collections import Counter, defaultdict

import pytest

import dscli


def labelled(inline, sizes, seed=0):
    labels = [label for label, size in enumerate(sizes) for _ in range(size)]
    random.Random(seed).shuffle(labels)
    inline.jsonl("a.jsonl", [{"i": i, "label": label} for i, label in enumerate(labels)])
    return labels


def test_shares_and_copies_are_as_even_as_can_be_in_any_memory(inline, seeds):
    for seed in seeds(20):
        rng = random.Random(seed)
        sizes = rng.choices([1, 2, 3, 7, 20], k=rng.randrange(1, 7))
        labels, count = labelled(inline, sizes, seed), rng.choice([None, 0, 3, 17, 101])
        line = f"sample a.jsonl --balance label --seed {seed}" + f" -n {count}" * (
            count is not None
        )
        result = inline(line)
        ids = [record["i"] for record in result.records]
        assert ids == sorted(ids)
        assert len(ids) == (min(sizes) * len(sizes) if count is None else count)
        times, copies = Counter(ids), defaultdict(list)
        for i, label in enumerate(labels):
            copies[label].append(times[i])
        for spread in [list(map(sum, copies.values())), *copies.values()]:
            assert max(spread) - min(spread) <= 1
        repeats = len(ids) - len(times)
        assert (f"note: {repeats} of the {count} records are rep" in result.stderr) == (repeats > 0)
        assert inline(f"{line} --memory 1 --override-buffer-size 99") == result


def test_the_draws_never_change_and_follow_the_seed(inline):
    labelled(inline, [50, 2, 9])

    def ids(**how):
        return [int(each["i"]) for each in dscli.read("a.jsonl").sample(balance="label", **how)]

    assert ids() == [0, 4, 9, 10, 50, 60]
    assert ids(count=10) == [0, 4, 9, 9, 10, 19, 22, 50, 58, 60]
    assert ids(seed=1) != ids()
    piped = inline("sample --balance label", stdin=(inline / "a.jsonl").read_bytes())
    assert [record["i"] for record in piped.records] == ids()


def test_every_record_of_a_class_is_as_likely_as_any_other(inline):
    labels, data = labelled(inline, [8, 2]), dscli.read("a.jsonl")
    times = Counter(int(r["i"]) for s in range(200) for r in data.sample(balance="label", seed=s))
    assert all(30 < times[i] < 70 if not k else times[i] == 200 for i, k in enumerate(labels))


def test_a_class_may_have_several_fields_and_come_from_columns(inline):
    labelled(inline, [30, 10])
    inline("select a.jsonl --set odd=i%2 -o a.parquet")
    kept = inline("sample a.parquet --balance label,odd -n 200000 then count --by label,odd")
    assert kept.text.count("50000") == 4


@pytest.mark.parametrize("more", ["", "--memory 1"])
@pytest.mark.parametrize("bad", [{}, {"label": None}, {"label": float("nan")}])
def test_a_record_without_a_class_cannot_become_the_rarest(inline, bad, more):
    inline.jsonl("a.jsonl", [{"label": 1}, {"label": 1}, bad, {"label": 2}, {"label": 2}])
    result = inline(f"sample a.jsonl --balance label {more}", code=4)
    assert "a.jsonl: line 3: field 'label'" in result.stderr and not result.stdout


def test_a_count_that_cannot_be_shared_warns(inline):
    labelled(inline, [1, 1, 1])
    assert "3 classes get nothing" in inline("sample a.jsonl --balance label -n 2").stderr
    assert "no records" in inline("sample --balance label -n 2").stderr
    assert inline("sample --balance label --strict").text == ""


@pytest.mark.parametrize(
    "line, message",
    [
        ("sample a.jsonl --balance label --fraction 0.5", "cannot go with --fraction"),
        ("sample a.jsonl --balance label --stratify i -n 1", "cannot go with --stratify"),
        ("sample a.jsonl --balance lable", "did you mean 'label'"),
        ("repeat a.jsonl then sample --balance label", "endless"),
    ],
)
def test_wrong_usage(inline, line, message):
    labelled(inline, [1, 1])
    assert message in inline(line, code=2).stderr
