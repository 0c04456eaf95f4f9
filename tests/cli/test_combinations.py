"""Commands and options that meet in a chain."""

import json

import numpy as np
import pytest

import dscli

pytestmark = pytest.mark.usefixtures("no_new_processes")


@pytest.fixture
def shards(cli):
    for number, size in enumerate((1, 2, 4, 8, 16)):
        cli.jsonl(f"d/s{number}.jsonl", [{"k": i % 3} for i in range(size)])
    cli.npy("a.npy", np.arange(31))


def shares(result):
    return [int(line.split()[0]) for line in result.text.splitlines()]


@pytest.mark.parametrize(
    "chain",
    [
        "zip d a.npy {} then count",
        "zip d a.npy --repeat 2 {} then count",
        "zip d a.npy {} then filter --where 'a % 2' then count",
        "take d --skip 1 then zip a.npy --shortest {} then count",
        "batch d --size 5 {} then count",
        "dedup d {} then count",
        "count d/s4.jsonl d/s4.jsonl d/s0.jsonl --fields k {}",
    ],
)
def test_workers_count_what_each_would_get_from_the_chain(cli, shards, chain):
    each = [int(cli(chain.format(f"--worker {worker}/2")).text) for worker in range(2)]
    result = cli(chain.format("") + " --workers 2", code=int(each[0] != each[1]))
    assert shares(result) == each


def test_workers_after_a_chain_may_be_idle(cli, shards):
    result = cli("batch d --size 2 then count --workers 6", code=1)
    assert shares(result) == [1, 1, 2, 4, 8, 0] and "fewer files (5)" in result.stderr


def test_workers_are_refused_where_their_shares_are_unknown(cli, shards):
    assert "several stages" in cli("take d then count d --workers 2", code=2).stderr
    assert "leave out --worker" in cli("count d --worker 0/2 --workers 2", code=2).stderr
    assert "pipe" in cli("batch --size 2 then count --workers 2", stdin="1\n", code=2).stderr
    assert "--seed" in cli("shuffle d --seed random then count --workers 2", code=2).stderr
    with pytest.raises(dscli.UsageError, match="input_context"):
        dscli.read(cli / "d").batch(2).count_workers(2)


def test_repeating_nothing_counts_as_nothing(cli, shards):
    assert cli("filter d --where 'k > 9' then repeat then count --expect 1..", code=1).text == "0\n"
    assert cli("repeat then count").text == "0\n"
    assert cli("filter d --where 'k > 1' then repeat then count").text == "infinite\n"
    assert cli("repeat d then filter --where 'k > 9' then count").text == "infinite\n"


def test_a_lock_keeps_a_slashed_name_apart_from_a_nested_one(cli):
    cli.jsonl("a.jsonl", [{"a/b": 1, "a": {"b": "x"}}])
    cli("check a.jsonl --write-lock a.lock")
    fields = json.loads((cli / "a.lock").read_text())["fields"]
    assert sorted(field["dtype"] for field in fields.values()) == ["int64", "string"]
    cli("check a.jsonl --lock a.lock")
    assert cli("cat a.jsonl --schema a.lock").records == [{"a/b": 1, "a": {"b": "x"}}]


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("filter a.jsonl --where 'x == true'", "write True"),
        ("select a.npz --set 'y=x == false'", "write False"),
        ("check a.jsonl --require 'x != null'", "write None"),
    ],
)
def test_json_words_in_an_expression_get_a_hint(cli, line, advice):
    cli.jsonl("a.jsonl", [{"x": True}])
    np.savez(cli / "a.npz", x=[True])
    assert advice in cli(line, code=2).stderr


def test_a_field_may_be_named_true(cli):
    cli.jsonl("a.jsonl", [{"pred": 1, "true": 1}, {"pred": 1, "true": 2}])
    assert cli("filter a.jsonl --where 'pred == true' then count").text == "1\n"


@pytest.fixture
def padded(cli):
    cli.jsonl("x.jsonl", [{"x": [5, 0]}, {"x": [5]}])
    cli("batch x.jsonl --size 2 --pad -o p.tfrecord")


def test_padding_comes_off_after_naming_and_zipping(cli, padded):
    cli.npy("y.npy", np.array([[7, 8]]))
    assert cli("unbatch w=p.tfrecord").records == [{"w": {"x": [5, 0]}}, {"w": {"x": [5]}}]
    expected = [{"x": [5, 0], "y": 7}, {"x": [5], "y": 8}]
    assert cli("zip p.tfrecord y.npy then unbatch").records == expected
    assert cli("batch x.jsonl --size 2 --pad then zip y.npy then unbatch").records == expected
    cli("zip w=p.tfrecord y.npy -o z.tfrecord")
    assert cli("unbatch z.tfrecord").records[1] == {"w": {"x": [5]}, "y": 8}


def test_unbatch_says_when_padding_stays_on(cli, padded):
    assert "keeps any padding" in cli("unbatch p.tfrecord --fields x").stderr
    assert "--unpad needs" in cli("unbatch x.jsonl --unpad", code=2).stderr
    assert cli("unbatch p.tfrecord").stderr == ""


def test_a_pad_value_that_fits_no_field_is_refused(cli, padded):
    assert "NaN" in cli("batch x.jsonl --size 2 --pad-value=nothing", code=2).stderr
    assert cli("batch x.jsonl --size 2 --pad-value=-1").stderr == ""


def test_cast_and_fields_let_unlike_inputs_stack(cli):
    np.savez(cli / "a.npz", x=np.array([1, 2]), only=[0, 0])
    np.savez(cli / "b.npz", x=np.array([0.5, 1.5], "f4"))
    expected = [{"x": [1.0, 0.5]}, {"x": [2.0, 1.5]}]
    for start in ("zip a.npz", "cat a.npz then zip"):
        assert cli(f"{start} b.npz --stack 0 --fields x --cast x=float64[2]").records == expected
    assert "same fields" in cli("zip a=b.npz b=b.npz --stack 0", code=4).stderr


def test_a_batch_of_empty_lists_is_padded_in_kind_in_any_chain(cli):
    text = '{"x":[]}\n{"x":["a"]}\n'
    expected = [[["", ""]], [["a", ""]]]
    for start in ("batch", "take then batch"):
        records = cli(f"{start} --size 1 --pad-to x=2", stdin=text).records
        assert [record["x"] for record in records] == expected


def test_loose_lists_get_the_notes_on_padding_too(cli):
    text = '{"x":[[1],[2,3]]}\n'
    assert "inner padding" in cli("batch --size 1 --pad", stdin=text).stderr
    chain = "batch --size 1 --pad then select --keep x then unbatch"
    assert "keeps any padding" in cli(chain, stdin=text).stderr


def test_bucketing_by_a_loose_length_feature_is_refused(cli):
    cli.tfrecord("n.tfrecord", [{"n": n} for n in (1, 9, 2, 8)])
    line = "batch n.tfrecord --size 2 --bucket-by n --boundaries 5"
    assert "--cast 'n=int64[]'" in cli(line, code=4).stderr
    assert cli(f"{line} --cast n=int64[-1]").records == [{"n": [[1], [9]]}, {"n": [[2], [8]]}]
    assert cli(f"{line} --cast n=int64[]").records == [{"n": [1, 2]}, {"n": [9, 8]}]


def test_scalars_on_zip_reach_the_stream_so_far(cli):
    cli.tfrecord("n.tfrecord", [{"n": 1}])
    cli.npy("y.npy", np.array([7]))
    assert cli("cat n.tfrecord then zip y.npy --scalars").records == [{"n": 1, "y": 7}]


def test_fill_comes_before_stacking(cli):
    cli.jsonl("a.jsonl", [{"a": 1}, {}])
    assert cli("zip a.jsonl a.jsonl --stack 0 --fill a=0").records == [{"a": [1, 1]}, {"a": [0, 0]}]


def test_padding_does_not_wait_on_an_endless_stream(cli):
    cli.jsonl("a.jsonl", [{"x": [1]}, {"x": [2]}])
    chain = "repeat a.jsonl then dedup then batch --size 2 --pad then head -n 1"
    assert cli(chain).records == [{"x": [[1], [2]], "x_length": [1, 1]}]


def test_overlap_names_the_input_that_lacks_the_key(cli):
    cli.jsonl("a.jsonl", [{"x": 1}])
    cli.jsonl("b.jsonl", [{"y": 1}])
    assert "b.jsonl: no record has" in cli("overlap a.jsonl b.jsonl --by x", code=2).stderr
