"""Global batch k depends only on the data, the seed and k."""

import json
import os
import pickle
import random
import shutil
import subprocess
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import dscli
from dscli import Loader
from dscli.loading.schedule import permuted

STORED = Path(__file__).parents[1] / "data" / "formats" / "loader-state-v1"


@pytest.fixture
def ds(inline, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(inline / "cache"))
    inline.jsonl("a.jsonl", [{"id": n, "tokens": [n + 1] * (1 + n * 7 % 9)} for n in range(103)])
    dscli.read("a.jsonl").write("a.tfrecord", shards=3)
    return dscli.read("a.tfrecord@3")


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


def global_batches(dataset, ranks, steps, state=None, **options):
    """And the state after them."""
    loaders = [Loader(dataset, 24, rank=rank, world_size=ranks, **options) for rank in range(ranks)]
    taken = []
    for loader in loaders:
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)))
        taken.append([])
        while len(taken[-1]) < steps:
            taken[-1] += islice(loader, steps - len(taken[-1]))
    assert all(loader.state_dict() == loaders[0].state_dict() for loader in loaders)
    joined = [
        {name: np.concatenate([each[name] for each in step]).tolist() for name in step[0]}
        for step in zip(*taken, strict=True)
    ]
    return joined, loaders[0].state_dict()


CHAINS = [
    lambda ds: ds,
    lambda ds: dscli.read("a.jsonl").filter("id % 5"),
    lambda ds: ds.take(60).mix(ds.take(skip=60), weights=[3, 1], seed=1),
    lambda ds: ds.pack(9, segments=False).select(set={"id": "tokens[0]"}),
]


@pytest.mark.mostly_slow(every=5)
@pytest.mark.filterwarnings("ignore:pack leaves out")
@pytest.mark.parametrize("seed", range(12))
def test_any_ranks_and_any_stop_give_the_same_batches(ds, seed):
    draw, dataset = random.Random(seed), CHAINS[seed % 4](ds)
    options = {"seed": seed, "pad": True, "remainder": draw.choice(["drop", "pad"])}
    options["shuffle"] = seed != 5
    steps = len(Loader(dataset, 24, **options))
    whole, _ = global_batches(dataset, 1, 2 * steps, **options)
    for ranks in (2, 3, 8):
        stop = draw.choice([draw.randrange(2 * steps), steps])
        before, state = global_batches(dataset, ranks, stop, **options)
        after, _ = global_batches(
            dataset, draw.choice([1, 2, 3, 8]), 2 * steps - stop, state, **options
        )
        assert before + after == whole
    assert (whole[:steps] != whole[steps:]) == options["shuffle"]
    if dataset.plan.operation.name == "mix":  # its epochs are in test_mixtures.py
        return
    every = Counter(int(record["id"]) for record in dataset)
    for epoch in (whole[:steps], whole[steps:]):
        pairs = (zip(b["id"], b.get("_valid", [True] * 24), strict=True) for b in epoch)
        seen = Counter(id for each in pairs for id, is_valid in each if is_valid)
        assert seen <= every
        assert seen.total() == every.total() - every.total() % 24 * (options["remainder"] == "drop")


def test_the_order_is_pinned(ds):
    assert permuted(np.arange(10), 10, 0, 0).tolist() == [8, 7, 3, 5, 4, 2, 6, 0, 1, 9]
    assert permuted(np.array([0, 10**12]), 10**12 + 1, -5, 2).tolist() == [
        308798134201,
        664852918394,
    ]
    assert ids([Loader(ds, 6, seed=7).batch_at(17)]) == [[40, 28, 87, 38, 86, 25]]


def test_permutations_are_whole_and_even():
    for count in (*range(1, 40), 1000, 4097):
        assert sorted(permuted(np.arange(count), count, 1, count)) == list(range(count))
    firsts = Counter(tuple(permuted(np.arange(2), 5, 0, epoch)) for epoch in range(1000))
    assert len(firsts) == 20 and sum((n - 50) ** 2 / 50 for n in firsts.values()) < 50
    order = permuted(np.arange(10_000), 10_000, 0, 0)
    assert abs(np.corrcoef([order[1:], order[:-1], np.arange(9999)]) - np.eye(3)).max() < 0.04


def test_a_batch_is_what_batch_gives(inline, ds):
    for options in ({"pad": True}, {"pad_to": {"tokens": 4}, "truncate": True, "pad_value": -1}):
        loader = Loader(ds, 10, shuffle=False, **options)
        assert len(loader) == int(inline("count a.tfrecord@3 --batch 10 --drop-remainder").text)
        for ours, theirs in zip(loader, ds.batch(10, drop_remainder=True, **options), strict=True):
            assert repr(ours) == repr(theirs)
            assert all(each.flags.writeable and each.flags.c_contiguous for each in ours.values())
    inline.npy("a.npy", np.arange(3, dtype=np.uint8))
    (batch,) = Loader(dscli.read("a.npy"), 8, rank=0, world_size=2, shuffle=False, remainder="pad")
    assert (batch["value"].tolist(), batch["_valid"].tolist()) == ([0, 1, 2, 0], [1, 1, 1, 0])


def test_seeking(ds, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    loader = Loader(ds, 20)
    steps = ids([*loader, *loader])
    assert (loader.step, loader.epoch, len(steps[0])) == (10, 2, 10)
    assert ids(map(loader.batch_at, range(10))) == steps and loader.step == 10
    loader.seek(1)
    running = iter(loader)
    assert ids([next(running)]) == steps[1:2]
    loader.seek(7)
    assert ids(pickle.loads(pickle.dumps(loader))) == ids(running) == steps[7:]


def test_resuming_reads_nothing_that_it_skips(ds):
    seen = []
    loader = Loader(ds.map(lambda record: seen.append(record["id"]) or record), 10)
    loader.seek(10**15 + 8)
    seen.clear()
    assert sorted(id for batch in ids(loader) for id in batch) == sorted(seen) and len(seen) == 20


def test_damage_is_raised_at_its_step(inline, ds):
    inline.tfrecord("b.tfrecord", [{"id": [n], "mark": [b"%05d" % n]} for n in range(400)])
    path = inline / "b.tfrecord"
    loader, before = Loader(dscli.read(path), 2, shuffle=False), path.stat()
    path.write_bytes(path.read_bytes().replace(b"00333", b"00444"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as a failing disk would leave it
    with pytest.raises(dscli.DataError, match=r"b\.tfrecord: record 333"):
        list(loader)
    assert loader.step == 166


def test_it_leaves_no_thread(ds):
    script = """
import dscli, sys, threading
dataset = dscli.read("a.tfrecord@3", settings=dscli.Settings(threads=4))
loader = dscli.Loader(dataset.filter("id"), 2)
for stop in (3, None):
    for step, batch in enumerate(loader):
        if step == stop:
            assert threading.active_count() > 1
            break
    assert threading.active_count() == 1
assert not {"torch", "jax"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_state_of_version_1_resumes_on_moved_files(inline, ds):
    shutil.copytree(STORED, inline / "moved")
    loader = Loader(dscli.read("moved/data.jsonl").filter("id != 3").shuffle(seed=2), 4, seed=9)
    loader.load_state_dict(json.loads((STORED / "state.json").read_text()))
    assert ids(loader) == [[4, 0, 9, 11], [12, 5, 6, 10]]


def test_a_state_of_something_else_is_refused(inline, ds):
    state = Loader(ds, 8).state_dict()
    others = [Loader(ds, 4), Loader(ds, 8, seed=1), Loader(ds, 8, shuffle=False)]
    others += [Loader(ds.shuffle(), 8), Loader(ds, 8, remainder="pad")]
    dscli.read("a.jsonl").sort("id", reverse=True).write("a.tfrecord", shards=3, force=True)
    others.append(Loader(dscli.read("a.tfrecord@3"), 8))
    for other in others:
        with pytest.raises(dscli.ExpectationError, match="the state is for"):
            other.load_state_dict(state)
    with pytest.raises(dscli.DataError, match="upgrade dscli"):
        other.load_state_dict({**state, "format_version": 3})
    with pytest.raises(dscli.UsageError, match="state_dict"):
        other.load_state_dict({"step": 3})


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (10, {"world_size": 4}, "cannot be divided among 4"),
        (8, {"rank": 2, "world_size": 2}, "from 0 to 1"),
        (0, {}, "global batch size"),
        (8.0, {}, "is an integer"),
        (104, {}, "103 records, too few"),
        (8, {"remainder": "keep"}, "drop or pad"),
    ],
)
def test_refusals(ds, size, options, message):
    with pytest.raises(dscli.UsageError, match=message):
        Loader(ds, size, **options)


def test_ordered_data_needs_its_order(inline, ds):
    ordered = dscli.read("a.jsonl", ordered=True)
    with pytest.raises(dscli.UsageError, match="shuffle=False"):
        Loader(ordered, 8)
    assert ids(Loader(ordered, 50, shuffle=False))[1] == list(range(50, 100))
    assert "--no-shuffle" in inline("replay a.jsonl --ordered --batch 8 --step 0", code=2).stderr


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--seed 5 --rank 1/3", {"seed": 5, "rank": 1, "world_size": 3}),
        ("--no-shuffle --remainder pad", {"shuffle": False, "remainder": "pad"}),
    ],
)
def test_replay_prints_the_records_of_a_step(inline, ds, flags, options):
    line = f"filter a.tfrecord@3 --where id>0 then replay --batch 90 --step 1201 {flags}"
    expected = Loader(ds.filter("id>0"), 90, **options).batch_at(1201)["id"].tolist()
    assert [record["id"] for record in inline(line).records] == expected
    assert inline(f"{line} then count").text == f"{len(expected)}\n"
