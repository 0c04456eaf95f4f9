"""A Loader keeps the weights of a mix, or refuses it."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import dscli
from dscli import Loader

pytestmark = pytest.mark.usefixtures("own_cache")
TOKENIZER = Path(__file__).parents[2] / "sample_data" / "tokenizer.json"


@pytest.fixture
def large(inline):
    inline.jsonl("large.jsonl", [{"id": n} for n in range(200)])
    return dscli.read("large.jsonl")


@pytest.fixture
def small(inline):
    inline.jsonl("small.jsonl", [{"id": n} for n in range(1000, 1007)])
    return dscli.read("small.jsonl")


def listed(dataset):
    return dataset.select(set={"tokens": "[id]", "labels": "[id]"})


def drawn(loader, epochs):
    return np.array([batch["id"] for _ in range(epochs) for batch in loader])


@pytest.mark.parametrize(
    ("mixed", "steps"),
    [
        (lambda a, b: a.mix(b, weights=[0.8, 0.2]), 20),
        (lambda a, b: a.mix(b, weights=[4, 1], count=55), 5),
        (lambda a, b: a.mix(b, weights=[4, 1], stop_on_empty=True), 3),
        (lambda a, b: a.mix(a, b, weights=[4, 0, 1]).shuffle().select("id").map(dict), 20),
        (lambda a, b: a.shuffle().repeat().mix(b.repeat(), weights=[4, 1]).take(70), 7),
        (lambda a, b: a.mix(b, weights=[4, 1], count=60).indexed(), 6),
        (lambda a, b: a.mix(b, weights=[4, 1]).filter("id >= 0").map(dict), 20),
    ],
)
def test_the_weights_hold_in_every_batch_and_each_input_runs_on(large, small, mixed, steps):
    loader = Loader(mixed(large, small), 10)
    ids = drawn(loader, 60 // steps + 1)
    assert len(loader) == steps and set((ids >= 1000).sum(axis=1)) == {2}
    for own, every in (ids[ids < 1000], range(200)), (ids[ids >= 1000], range(1000, 1007)):
        first, second = own[: 2 * len(every)].reshape(2, -1).tolist()
        assert sorted(first) == sorted(second) == list(every) and first != second


def test_uneven_shares_are_never_off_by_more_than_a_record_or_two(large, small):
    inputs = [large.take(50), large.take(50, skip=50), large.take(50, skip=100), small]
    weights = np.array([0.37, 0.02, 0.5, 0.11])
    ids = drawn(Loader(inputs[0].mix(*inputs[1:], weights=weights), 3), 4)
    given = np.cumsum([np.bincount(np.minimum(each // 50, 3), minlength=4) for each in ids], axis=0)
    assert np.abs(given - 3 * np.arange(1, len(ids) + 1)[:, None] * weights).max() <= 1


def test_the_order_is_pinned_and_any_step_is_near(inline, large, small):
    mixed = large.mix(small, weights=[3, 1], seed=2)
    loader = Loader(mixed, 8, seed=1)
    assert loader.batch_at(0)["id"].tolist() == [106, 1006, 84, 142, 127, 111, 137, 1004]
    far = loader.batch_at(10**18)["id"].tolist()
    line = f"mix large.jsonl small.jsonl --weights 3,1 --seed 2 then replay --step {10**18}"
    assert [each["id"] for each in inline(f"{line} --batch 8 --seed 1").records] == far
    assert sum(id >= 1000 for id in far) == 2


def test_without_shuffling_each_input_keeps_its_order_and_padding_draws_nothing(large, small):
    loader = Loader(large.mix(small, count=10), 4, shuffle=False, remainder="pad")
    ids = np.concatenate([batch["id"][batch["_valid"]] for batch in (*loader, *loader)])
    assert ids[ids < 1000].tolist() == list(range(10))
    assert ids[ids >= 1000].tolist() == [1000 + n % 7 for n in range(10)]


def test_the_weights_hold_of_what_a_later_filter_keeps(large, small):
    mixed = large.mix(small, weights=[3, 1]).select(set={"odd": "id % 2"}).filter("odd").shuffle()
    ids = drawn(loader := Loader(mixed.select("id"), 4), 2)
    assert len(loader) == 103 // 4 and (ids % 2).all() and set((ids >= 1000).sum(axis=1)) == {1}
    assert sorted(ids[ids < 1000][:100]) == list(range(1, 200, 2))


def test_the_weights_hold_of_what_skip_bad_leaves(inline):
    inline.jsonl("a.jsonl", [{"id": n, "text": "a" if n % 2 else None} for n in range(40)])
    inline.jsonl("b.jsonl", [{"id": 1000, "text": "b"}])
    mixed = dscli.read("a.jsonl").mix(dscli.read("b.jsonl"), weights=[3, 1])
    with pytest.warns(dscli.DscliWarning):
        ids = drawn(Loader(mixed.tokenize(TOKENIZER, skip_bad=True), 4), 2)
    assert set((ids == 1000).sum(axis=1)) == {1} and set(ids[ids < 1000]) == set(range(1, 40, 2))


def test_no_rank_has_a_favourite_input(large, small):
    ids = drawn(Loader(large.mix(small), 2, rank=0, world_size=2), 2)
    assert 80 < Counter(ids.ravel() >= 1000)[True] < 126


@pytest.mark.parametrize(
    ("mixed", "message"),
    [
        (lambda a, b: a.mix(b).dedup(), "that dedup follows; apply dedup to each input and then"),
        (
            lambda a, b: a.select(set={"x": "1"}).mix(b, union=True).filter("x"),
            r"input 2 \(no record has",
        ),
        (
            lambda a, b: a.mix(b).map(lambda r: (yield r)),
            "apply map to each input, write each, and",
        ),
        (lambda a, b: a.mix(b, union=True).map(dict).filter("id"), "^random access would have"),
        (lambda a, b: listed(a.mix(b)).pack(4).filter("tokens"), "let pack be the last step"),
        (lambda a, b: listed(a.mix(b)).pack(4, field="tokens,labels"), "{'labels': -100}"),
        (lambda a, b: listed(a.repeat().mix(b.repeat()).take(9)).pack(4), "leave take out"),
        (lambda a, b: a.mix(b, count=50).batch(2), "that batch follows; leave batch out"),
        (lambda a, b: a.mix(b).take(20), "that take follows; leave take out"),
        (lambda a, b: a.mix(b).repeat(2), "that repeat follows; leave repeat out"),
        (lambda a, b: a.concat(a.mix(b)), "that concat follows; give all the inputs to one mix"),
        (lambda a, b: a.mix(a.mix(b)), "a mix inside a mix"),
        (lambda a, b: a.mix(b.filter("id < 0")), "input 2 of the mix has no records"),
        (lambda a, b: a.mix(dscli.from_records(iter([{"id": 1}]))), "a mix of pipes"),
        (lambda a, b: a.repeat().mix(b.repeat()), "endless"),
    ],
)
def test_refusals(large, small, mixed, message):
    with pytest.raises(dscli.UsageError, match=message):
        Loader(mixed(large, small), 2)


def test_replay_refuses_likewise(inline, large, small):
    line = "mix large.jsonl small.jsonl then sort then replay --batch 2 --step 0"
    assert "write the mixture first" in inline(line, code=2).stderr
