"""take, repeat, mix, shuffle, sort and dedup."""

import gzip
import json
from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dscli

from support import wire

reusing_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def run(cli, inline):
    cli.jsonl("ten.jsonl", range(10))
    cli.jsonl("empty.jsonl", [])
    return inline


def chi_square(counts, cells):
    counts = np.array([*counts, *[0] * (cells - len(counts))])
    return ((counts - counts.mean()) ** 2 / counts.mean()).sum()


def is_plausible(statistic, freedom):
    """Within four standard deviations: too even is as suspect as too uneven."""
    return abs(statistic - freedom) < 4 * (2 * freedom) ** 0.5


@reusing_folder
@given(st.none() | st.integers(0, 12), st.integers(0, 12), st.integers(1, 12))
def test_take_is_a_slice(cli, count, skip, step):
    expected = list(range(10))[skip::step][:count]
    taken = dscli.read(cli.npy("in.npy", np.arange(10))).take(count, skip=skip, step=step)
    taken.write(cli / "out.npy", force=True)
    assert np.load(cli / "out.npy").tolist() == expected


def test_head_takes_ten_and_steps_run_across_batches(cli, run):
    cli.npy("many.npy", np.arange(500_000))
    assert run("head many.npy").records == list(range(10))
    found = run("take many.npy --skip 140000 --step 70001").records
    assert found == list(range(140_000, 500_000, 70_001))
    run("take many.npy --step 0", code=2)


def test_take_stops_reading(cli):
    assert cli.shell("yes 1 | dscli take -n 2").records == [1, 1]
    assert cli("take -n 2", stdin="1\n2\n{damaged\n").records == [1, 2]
    cli("take -n 3", stdin="1\n2\n{damaged\n", code=3)


def test_repeat(cli, run):
    assert cli("repeat --times 3", stdin="1\n2\n").records == [1, 2] * 3
    assert run("repeat ten.jsonl then take --skip 8 -n 4").records == [8, 9, 0, 1]
    assert run("repeat ten.jsonl then count").text == "infinite\n"
    assert run("repeat ten.jsonl --times 0").records == []
    assert run("repeat empty.jsonl").records == []
    run("repeat ten.jsonl --times=-1", code=2)


@pytest.mark.parametrize("stage", ["shuffle", "sort", "split --into a=1 -o {split}.jsonl"])
def test_what_needs_the_whole_stream_refuses_an_endless_one(run, stage):
    assert "endless" in run(f"repeat ten.jsonl then {stage}", code=2).stderr


def test_a_buffer_shuffles_an_endless_stream(run):
    found = run("repeat ten.jsonl then shuffle --buffer 4 --seed 42 then take -n 6").records
    assert found == [1, 4, 2, 3, 5, 0]


def test_mix_warns_when_an_input_ends_early(cli, run):
    cli.jsonl("a.jsonl", range(5))
    cli.jsonl("b.jsonl", range(5, 10))
    assert run("mix a.jsonl b.jsonl --weights .7,.3 --seed 42").records == [
        *(5, 6, 0, 7, 1, 8, 2, 3, 4, 9)
    ]
    lopsided = "mix a.jsonl b.jsonl --weights 1,1e-30"
    result = run(lopsided)
    assert result.records == list(range(10))
    assert "input 1 (a.jsonl) ran dry" in result.stderr
    assert "b.jsonl" not in result.stderr
    stopped = run(lopsided, "--stop-on-empty")
    assert (stopped.records, stopped.stderr) == (list(range(5)), "")
    run(lopsided, "--strict", "-o", "out.jsonl", code=1)
    assert not (cli / "out.jsonl").exists()


def test_mix_with_a_count_repeats_its_inputs(cli, run):
    cli.jsonl("other.jsonl", range(100, 103))
    result = run("mix ten.jsonl other.jsonl --weights 7,3 --count 2000")
    tens = [number for number in result.records if number < 100]
    assert len(result.records) == 2000 and "warning" not in result.stderr
    assert 1320 < len(tens) < 1480
    assert tens == [number % 10 for number in range(len(tens))]
    assert "input 2 (empty.jsonl) has no" in run("mix ten.jsonl empty.jsonl -n 50", code=1).stderr


def test_mix_refuses_weights_that_an_input_is_too_small_for(inline):
    for name, size in ("a", 700), ("b", 300), ("c", 20):
        inline.jsonl(f"{name}.jsonl", [name] * size)
    line = "mix a.jsonl c.jsonl --weights .8,.2"
    problem = "input 2 (c.jsonl) ran dry after 20 records, too few for the 20%"
    assert problem in inline(f"{line} -o out.jsonl", code=1).stderr
    assert not (inline / "out.jsonl").exists()
    assert len(inline(f"{line} then take -n 200").records) == 200
    assert inline(f"{line} --stop-on-empty").records.count("c") == 20
    assert len(inline(f"{line} --count 900").records) == 900
    assert len(inline("mix a.jsonl b.jsonl --weights .7,.3").records) == 1000
    assert len(inline("mix a.jsonl c.jsonl").records) == 720


def test_mix_joins_formats_and_earlier_stages(cli, run):
    cli.npy("a.npy", np.arange(100, 103))
    assert sorted(run("take ten.jsonl -n 2 then mix a.npy").records) == [0, 1, 100, 101, 102]
    cli.jsonl("x.jsonl", [{"x": 1}])
    cli.tfrecord("y.tfrecord", [{"y": 1}])
    run("mix x.jsonl y.tfrecord", code=4)
    assert len(run("mix x.jsonl y.tfrecord --union").records) == 2


@pytest.mark.parametrize(
    "weights", ["1", "1,2,3", "1,x", "1,-1", "1,nan", "1,inf", "1,1e-60", "0,0"]
)
def test_bad_weights_are_refused(run, weights):
    assert "weight" in run(f"mix ten.jsonl ten.jsonl --weights {weights}", code=2).stderr


def test_the_orders_of_a_full_shuffle_never_change(run):
    assert run("shuffle ten.jsonl").records == [4, 9, 6, 3, 8, 1, 7, 2, 0, 5]
    assert run("shuffle ten.jsonl --seed=-1").records == [9, 7, 6, 5, 2, 1, 0, 3, 4, 8]
    assert run("shuffle ten.jsonl --seed 1 then repeat --times 2").records == [
        *(0, 7, 8, 6, 4, 1, 9, 3, 2, 5),
        *(7, 4, 9, 5, 0, 8, 6, 3, 1, 2),
    ]


def test_a_random_seed_is_told_and_can_be_replayed(run):
    drawn = run("shuffle ten.jsonl --seed random")
    assert run("shuffle ten.jsonl --seed", drawn.stderr.split()[-1]).text == drawn.text


@pytest.mark.slow
def test_a_shuffle_depends_on_neither_memory_nor_source_and_is_uniform(cli):
    data = cli.jsonl("in.jsonl", range(100_000)).read_bytes()
    result = cli("shuffle in.jsonl --seed 1")
    assert cli("shuffle in.jsonl --seed 1 --memory 1MB --threads 3").stdout == result.stdout
    assert cli("shuffle --seed 1 --memory 1MB", stdin=gzip.compress(data)).stdout == result.stdout
    order = np.array(result.text.split(), int)
    assert (np.sort(order) == np.arange(100_000)).all()
    by_place = np.bincount(order // 5000 * 20 + np.arange(100_000) // 5000)
    assert is_plausible(chi_square(by_place, 400), 19 * 19)
    by_neighbour = np.bincount(order[::2] % 20 * 20 + order[1::2] % 20)
    assert is_plausible(chi_square(by_neighbour, 400), 399)
    assert abs((np.diff(order) > 0).sum() - 50_000) < 4 * (100_000 / 12) ** 0.5


def test_every_permutation_is_equally_likely_over_seeds_and_epochs(cli):
    four = dscli.read(cli.jsonl("in.jsonl", range(4)), settings=dscli.Settings(threads=1))
    epochs = list(four.shuffle().repeat(1200))
    for orders in (
        Counter(tuple(four.shuffle(seed=seed)) for seed in range(1200)),
        Counter(tuple(epochs[at : at + 4]) for at in range(0, len(epochs), 4)),
    ):
        assert set(orders) == set(permutations(range(4)))
        assert is_plausible(chi_square(orders.values(), 24), 23)


def test_sort_orders_values_of_every_kind(cli, run):
    keys = [False, True, -(2**70), -1.5, 0, 2, 10, 2**70, "", "a", "é", [], [1], [1, 0], {"a": 1}]
    cli.jsonl("in.jsonl", [{}, *({"k": key} for key in keys[::2] + keys[1::2]), {"k": None}])
    for flag, expected in (("", keys), ("--reverse", keys[::-1])):
        found = run(f"sort in.jsonl --by k {flag}").records
        assert json.dumps(found) == json.dumps([*({"k": k} for k in expected), {}, {"k": None}])
    assert run("shuffle ten.jsonl then sort").records == list(range(10))


KEYS = st.tuples(st.integers(-2, 2) | st.sampled_from([0.5, 1.0]), st.text("a\0é", max_size=9))


@reusing_folder
@given(st.lists(KEYS, max_size=40), st.booleans(), st.sampled_from([1, 2**30]))
def test_sort_and_dedup_agree_with_python(cli, keys, reverse, memory):
    halves = ([], [])
    for at, (a, b) in enumerate(keys):
        halves[2 * at >= len(keys)].append({"at": at, "a": a, "in": {"b": b}})
    paths = [cli.jsonl(f"{number}.jsonl", half) for number, half in enumerate(halves)]
    dataset = dscli.read(paths, settings=dscli.Settings(memory=memory))
    positions = range(len(keys))
    found = [record["at"] for record in dataset.sort("a,in/b", reverse=reverse)]
    assert found == sorted(positions, key=keys.__getitem__, reverse=reverse)
    found = [record["at"] for record in dataset.dedup("a,in/b")]
    assert found == [at for at in positions if keys[at] not in keys[:at]]


def test_dedup_compares_by_value(cli):
    lines = ['{"a":1,"b":"é"}', '{"b":"\\u00e9","a":1.0}', '{"a":true,"b":"é"}', "NaN", "NaN"]
    assert cli("dedup", stdin="\n".join(lines)).text.split() == [lines[0], lines[2], "NaN"]


@pytest.mark.parametrize("stage", ["sort", "dedup", "split --into a=1 -o {split}.jsonl"])
def test_a_misspelt_key_is_named(cli, run, stage):
    cli.jsonl("in.jsonl", [{"label": 1}])
    assert "did you mean 'label'" in run(f"{stage} in.jsonl --by lable", code=2).stderr
    assert run(f"{stage} empty.jsonl --by lable").records == []


@pytest.mark.parametrize(
    "stage",
    [
        "take",
        "repeat --times 1",
        "mix",
        "shuffle",
        "shuffle --buffer 3",
        "sort --by k",
        "dedup",
        "split --into out=1 --stratify k",
        "split --into out=1 --by k",
    ],
)
def test_moved_records_keep_their_bytes(cli, run, stage):
    # Two messages end to end are one message, but no encoder would write it so.
    payloads = [wire.example({"z": n}) + wire.example({"k": -n}) for n in range(20)]
    (cli / "in.tfrecord").write_bytes(b"".join(map(wire.frame, payloads)))
    lines = [f'{{ "z" : 1.{n}0e0, "k": -{n}, "s": "\\u00e9" }}' for n in range(20)]
    (cli / "in.jsonl").write_text("\n".join(lines))
    output = "{split}" if "split" in stage else "out"
    run(f"{stage} in.tfrecord --memory 1 -o {output}.tfrecord")
    assert sorted(wire.read_payloads(cli / "out.tfrecord")) == sorted(payloads)
    run(f"{stage} in.jsonl -o {output}.jsonl")
    assert sorted((cli / "out.jsonl").read_text().splitlines()) == sorted(lines)
