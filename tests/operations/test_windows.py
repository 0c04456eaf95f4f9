"""`batch --step` and `group --step`, against a plain Python model."""

import random
from collections import defaultdict

import numpy as np
import pytest
from batch.test_memory import on_linux, peak_mb

import dscli


def windows(items, size, step, drop):
    every = [items[start : start + size] for start in range(0, len(items), step)]
    return [window for window in every if len(window) == size or not drop]


def keyed_windows(keys, size, step, drop):
    """Full ones as they fill, and then the short ones of each key."""
    by_key = defaultdict(list)
    for position, key in enumerate(keys):
        by_key[key].append(position)
    order = sorted(by_key) if all(isinstance(key, int) for key in keys) else by_key
    every = [{"k": k, "i": w} for k in order for w in windows(by_key[k], size, step, drop)]
    return sorted(every, key=lambda each: each["i"][-1] if len(each["i"]) == size else len(keys))


def draw(rng):
    drop = rng.random() < 0.5
    return rng.randrange(1, 8), rng.randrange(1, 10), drop, "--drop-remainder" * drop


def test_batches_start_at_every_step(inline, seeds):
    for rng in map(random.Random, seeds(15)):
        (size, step, drop, flag), items = draw(rng), list(range(rng.choice([0, 1, 5, 12, 61])))
        wanted = windows(items, size, step, drop)
        inline.jsonl("a.jsonl", items), inline.npy("a.npy", np.array(items, int))
        options = f"--size {size} --step {step} {flag}"
        assert inline(f"batch a.jsonl {options} --override-buffer-size 9").records == wanted
        counted = dscli.read("a.npy").batch(size, step=step, drop_remainder=drop)
        assert [each.tolist() for each in counted] == wanted and counted.count() == len(wanted)


def test_each_key_has_its_own_windows_in_any_memory(inline, seeds):
    for rng in map(random.Random, seeds(20)):
        size, step, drop, flag = draw(rng)
        keys = rng.choices(rng.choice([[3, 1, 2], ["b", "a", "c"], [7]]), k=rng.choice([1, 9, 70]))
        inline.jsonl("a.jsonl", [{"k": key, "i": i} for i, key in enumerate(keys)])
        line = f"group a.jsonl --by k --window {size} --step {step} {flag}"
        spills = f"--memory {rng.choice([1, 1200, 2000])} --override-buffer-size 90"
        for more in "", spills:
            assert inline(f"{line} {more}").records == keyed_windows(keys, size, step, drop), line


@pytest.mark.parametrize("memory", ["1GB", "100kB"])
def test_windows_that_fill_many_batches(inline, memory):
    inline.jsonl("a.jsonl", [{"k": i % 2, "i": i, "text": "x" * 3000} for i in range(200)])
    grouped = f"group a.jsonl --by k --window 60 --step 2 --memory {memory} then select --drop text"
    assert inline(grouped).records == keyed_windows([0, 1] * 100, 60, 2, False)
    batched = inline("batch a.jsonl --size 60 --step 2 then select --keep i").records
    assert [each["i"] for each in batched] == windows(list(range(200)), 60, 2, False)


def test_full_windows_are_one_array_and_short_ones_can_be_padded(inline):
    values = np.arange(20, dtype=np.float32).reshape(10, 2)
    inline.npy("a.npy", values)
    inline("batch a.npy --size 4 --step 3 --drop-remainder -o w.npy")
    assert np.array_equal(np.load("w.npy"), [values[0:4], values[3:7], values[6:10]])
    inline.jsonl("a.jsonl", [{"v": [1]}, {"v": [2, 2]}, {"v": []}])
    assert inline("batch a.jsonl --size 2 --step 1 --pad").records == [
        {"v": [[1, 0], [2, 2]], "v_length": [1, 2]},
        {"v": [[2, 2], [0, 0]], "v_length": [2, 0]},
        {"v": [[]], "v_length": [0]},
    ]


def test_an_endless_stream_has_windows(inline):
    inline.jsonl("a.jsonl", [0, 1, 2])
    line = "repeat a.jsonl then batch --size 3 --step 2 then take -n 3"
    assert inline(line).records == [[0, 1, 2], [2, 0, 1], [1, 2, 0]]


@pytest.mark.parametrize("stage", ["batch --size 3", "group --by k --window 3"])
def test_an_error_names_the_first_record_of_its_window(inline, stage):
    inline.jsonl("a.jsonl", [{"k": 0, "i": i} for i in range(6)])
    line = f"{stage} --step 1 then select --set y=1//(i[0]-2)"
    for more in "", "--memory 1 --override-buffer-size 70":
        assert "line 3" in inline(f"concat a.jsonl {more} then {line}", code=4).stderr


@pytest.mark.parametrize(
    "line, message",
    [
        ("batch --size 2 --step 0", "--step must be from 1"),
        ("batch --size 2 --step 1 --bucket-by v --boundaries 2", "cannot go with --bucket-by"),
        ("group --by k --step 2", "--step needs --window"),
        ("group --by k --window 2 --step -1", "--step must be from 1"),
    ],
)
def test_wrong_usage(inline, line, message):
    assert message in inline(line, stdin='{"k":1,"v":[]}\n', code=2).stderr


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize("stage", ["batch --size 2000", "group --by k --window 2000 --memory 16MB"])
def test_overlapping_windows_do_not_pile_up(cli, stage):
    cli.jsonl("a.jsonl", [{"k": 0, "text": "x" * 100}] * 3000)
    assert peak_mb(cli, f"concat a.jsonl then {stage} --step 1 --threads 2 then count") < 100
