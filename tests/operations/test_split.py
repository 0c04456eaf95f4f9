import json
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dscli

from support import wire

OUT = "-o {split}.jsonl --force"


@pytest.fixture
def run(cli, inline):
    cli.jsonl("ten.jsonl", range(10))
    return inline


def parts(cli, names):
    return [
        list(map(json.loads, (cli / f"{name}.jsonl").read_text().splitlines())) for name in names
    ]


def test_training_shards_in_one_line(cli):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(4), [700, 200, 80, 20]))
    cli.npy("labels.npy", labels)
    cli.npy("images.npy", np.arange(1000, dtype=np.int16).repeat(4).reshape(-1, 2, 2))
    cli(
        "zip image=images.npy label=labels.npy then shuffle "
        "then split --into train=90,val=10 --stratify label --shards 4 --tfds toy -o out"
    )
    train, val = (
        [wire.read_examples(cli / f"out/toy-{name}.tfrecord-{n:05}-of-00004") for n in range(4)]
        for name in ("train", "val")
    )
    assert [len(shard) for shard in train + val] == [225] * 4 + [25] * 4
    classes = Counter(record["label"][0] for shard in val for record in shard)
    assert classes == {0: 70, 1: 20, 2: 8, 3: 2}
    pairs = [(record["image"][0], record["label"][0]) for shard in train + val for record in shard]
    assert sorted(pairs) == list(enumerate(labels))


@pytest.mark.parametrize(
    ("into", "sizes"),
    [
        ("a=1,b=1,c=1", [4, 3, 3]),
        ("a=0.14,b=0.57,c=0.29", [1, 6, 3]),
        ("a=25%,b=25%,c=50%", [3, 2, 5]),
    ],
)
def test_parts_are_exact_disjoint_and_in_order(cli, run, into, sizes):
    run(f"split ten.jsonl --into {into} {OUT}")
    found = parts(cli, "abc")
    assert list(map(len, found)) == sizes
    assert all(part == sorted(part) for part in found)
    assert sorted(found[0] + found[1] + found[2]) == list(range(10))


@pytest.mark.mostly_slow(every=6)
@pytest.mark.parametrize(
    ("options", "first"),
    [
        ("", [1, 2, 5, 11, 15, 19]),
        ("--seed 1", [4, 9, 11, 14, 16, 19]),
        ("--stratify k", [1, 3, 5, 10, 11, 12]),
        ("--by id", [0, 6, 14, 19]),
        ("--by k,id --seed 1", [6, 9, 11, 12, 17]),
        ("--consecutive", [0, 1, 2, 3, 4, 5]),
    ],
)
def test_the_outcome_never_changes_and_a_pipe_gives_the_same(cli, options, first):
    records = cli.jsonl("in.jsonl", ({"id": n, "k": "abcd"[n % 4]} for n in range(20)))
    for inputs in ("in.jsonl", "-"):
        cli(f"split {inputs} --into a=30,b=70 {options} {OUT}", stdin=records.read_bytes())
        assert [record["id"] for record in parts(cli, "a")[0]] == first


def test_a_consecutive_stratified_split_takes_the_start_of_each_class(cli, run):
    cli.jsonl("in.jsonl", ({"id": n, "k": n >= 8} for n in range(12)))
    run(f"split in.jsonl --into a=1,b=3 --stratify k --consecutive {OUT}")
    assert [record["id"] for record in parts(cli, "a")[0]] == [0, 1, 8]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*empty")
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.integers(1, 12), min_size=1, max_size=12),
    st.lists(st.integers(1, 9), min_size=3, max_size=3),
    st.integers(),
)
def test_a_stratified_split_is_exact_for_each_class_and_in_all(cli, sizes, shares, seed):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes)).tolist()
    path = cli.jsonl("in.jsonl", ({"id": n, "k": label} for n, label in enumerate(labels)))
    outcomes = []
    for stratify, memory in (("k", 2**30), ("k", 1), (None, 2**30)):
        dataset = dscli.read(path, settings=dscli.Settings(memory=memory))
        dealt = dataset.split(dict(zip("abc", shares, strict=True)), stratify=stratify, seed=seed)
        dealt.write(cli / "{split}.jsonl", force=True)
        outcomes.append(parts(cli, "abc"))
    in_memory, spilled, plain = outcomes
    assert in_memory == spilled
    assert list(map(len, in_memory)) == list(map(len, plain))
    assert sorted(r["id"] for part in in_memory for r in part) == list(range(len(labels)))
    for part, share in zip(in_memory, shares, strict=True):
        found = Counter(record["k"] for record in part)
        for label, size in enumerate(sizes):
            assert abs(found[label] - Fraction(size * share, sum(shares))) < 1


def test_a_split_is_spread_evenly_and_owes_nothing_to_a_shuffle_with_its_seed(cli, run):
    cli.npy("in.npy", np.arange(50_000))
    for first in ("cat", "shuffle"):
        run(f"{first} in.npy then split --into a=10,b=90 {OUT}")
        tenths = np.bincount(np.array(parts(cli, "a")[0]) // 5000)
        assert ((tenths - 500) ** 2 / 450).sum() < 28  # the 99.9th percentile of chi-square


def test_a_key_stays_on_its_side_as_the_data_grows_and_in_any_format(cli, run):
    def sides():
        return [{record["user"] for record in part} for part in parts(cli, "ab")]

    cli.jsonl("in.jsonl", ({"user": f"u{n % 500}"} for n in range(1500)))
    run(f"split in.jsonl --into a=80,b=20 --by user {OUT}")
    before = sides()
    cli.tfrecord("in.tfrecord", [{"user": f"u{n % 2000}", "n": n} for n in range(4000, 0, -1)])
    run(f"split in.tfrecord --scalars --into a=0.8,b=0.2 --by user {OUT}")
    after = sides()
    assert not after[0] & after[1]
    assert before[0] < after[0]
    assert before[1] < after[1]
    assert 340 < len(after[1]) < 460


NUMBERS = [*map(str, range(-40, 40)), "2.5", "-0.25", "7.50", "1e3", ".5", "99.", " 77", "1" * 19]


@pytest.mark.parametrize(
    "chain",
    [
        "split new.csv",
        "split old.csv word.csv",
        "split hive",
        "filter new.csv --where 'n >= 0' then select --rename id=x then select --rename x=id "
        "then split",
    ],
)
@pytest.mark.parametrize("by", ["id", "n,id"])
def test_a_word_among_the_cells_moves_no_number(cli, run, chain, by):
    rows = [f"{cell},{n}\n" for n, cell in enumerate([*NUMBERS, "A17"])]
    for name, own in ("old", rows[:-1]), ("new", rows), ("word", rows[-1:]):
        (cli / f"{name}.csv").write_text("id,n\n" + "".join(own))
    for n, cell in enumerate([*NUMBERS, "A17"] if "hive" in chain else ()):
        cli.jsonl(f"hive/id={cell}/a.jsonl", [{"n": n}])
    sides = []
    for start in "split old.csv", chain:
        run(f"{start} --into a=1,b=1 --by {by} {OUT}")
        sides.append({record["n"] for record in parts(cli, "a")[0]} - {len(NUMBERS)})
    assert sides[0] == sides[1]


def test_other_text_is_hashed_as_text_in_any_format(cli, run):
    ids = [form.format(n) for form in ("0{}", "+{}", "{}a", "{}" + "0" * 21) for n in range(1, 20)]
    (cli / "in.csv").write_text("id\n" + "\n".join(ids))
    cli.jsonl("in.jsonl", ({"id": each} for each in ids))
    sides = []
    for name in "in.csv", "in.jsonl":
        run(f"split {name} --into a=1,b=1 --by id {OUT}")
        sides.append(parts(cli, "ab"))
    assert sides[0] == sides[1]


@pytest.mark.parametrize(
    ("keys", "into", "kept", "again"),
    [
        (100, "a=80,b=20", "b", "x=1,y=1"),
        (5000, "a=90,b=10", "a", "x=80,y=20"),
        (5000, "a=99,b=1", "a", "x=80,y=20"),
        (5000, "a=45,b=10,c=45", "ac", "x=80,y=20"),
        (60_000, "a=1999,b=1", "a", "x=1999,y=1"),
    ],
)
def test_a_second_split_by_key_needs_another_seed(cli, run, keys, into, kept, again):
    cli.jsonl("in.jsonl", range(keys))
    run(f"split in.jsonl --into {into} --by value {OUT}")
    line = f"split {' '.join(f'{name}.jsonl' for name in kept)} --into {again} --by value {OUT}"
    assert "--seed 1" in run(line, code=2).stderr and "x.jsonl" not in cli.names()
    run(line, "--seed", 1, "--strict")


def test_a_second_split_that_gets_its_shares_goes_on(cli, run):
    cli.jsonl("in.jsonl", range(60_000))
    run(f"split in.jsonl --into a=999,b=1 --by value {OUT}")
    run(f"split a.jsonl --into x=80,y=20 --by value --strict {OUT}")
    assert 11_700 < len(parts(cli, "y")[0]) < 12_200


@pytest.mark.filterwarnings("ignore:.*empty")
def test_a_first_split_of_few_keys_is_not_taken_for_a_second():
    for keys in 1, 2, 3, 5, 9, 40:
        dataset = dscli.from_records(list(range(keys)) * 50)
        for seed in range(20):
            dealt = dataset.split("a=4,b=1", by="value", seed=seed)
            assert dealt["a"].count() + dealt["b"].count() == 50 * keys


@pytest.mark.parametrize("options", ["", "--stratify value", "--by value"])
def test_an_empty_part_warns(cli, run, options):
    line = f"split ten.jsonl --into a=999,b=1 {options} {OUT}"
    run(line, "--strict", code=1)
    assert cli.names() == ["ten.jsonl"]
    assert run(line).stderr.count("'b' is empty") == 1
    assert parts(cli, "ab") == [list(range(10)), []]


def test_all_parts_share_one_settled_type(cli):
    cli("split --into a=1,b=1 --consecutive -o {split}/x.npy", stdin="1\n2\n3\n4.5\n")
    assert np.load(cli / "a/x.npy").dtype == np.load(cli / "b/x.npy").dtype == np.float64


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("--into a=1,b=1", "{split}"),
        ("--into a=1,b=1 -o out.jsonl", "{split}"),
        ("--into a=1,b=1 then head", "last"),
        (f"--into a {OUT}", "share"),
        (f"--into a=1,b=-1 {OUT}", "'b'"),
        (f"--into a=nan {OUT}", "share"),
        (f"--into a=0 {OUT}", "above 0"),
        (f"--into a=1,a=2 {OUT}", "twice"),
        (f"--into ../a=1 {OUT}", "name"),
        (f"--into a=1 --by value --stratify value {OUT}", "--stratify"),
        (f"--into a=1 --consecutive --seed 1 {OUT}", "--seed"),
        (f"--into a=1 --by value --consecutive {OUT}", "--consecutive"),
    ],
)
def test_wrong_usage(cli, run, options, problem):
    assert problem in run(f"split ten.jsonl {options}", code=2).stderr
    assert cli.names() == ["ten.jsonl"]
