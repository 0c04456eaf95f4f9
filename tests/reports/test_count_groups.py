import json
import random
from collections import Counter

import numpy as np
import pytest

from dscli import Settings, read

pytestmark = pytest.mark.usefixtures("no_new_processes")


def shards(cli, *sizes):
    for number, size in enumerate(sizes):
        cli.tfrecord(f"d/s{number}.tfrecord", [{"label": i % 3} for i in range(size)])


def test_by_prints_a_count_for_each_value_in_order(cli):
    shards(cli, 4, 3)
    assert cli("count d --by label --expect 7").text == "3\t0\n2\t1\n2\t2\n"
    assert cli("count d --by label --batch 2").text == "2\t0\n1\t1\n1\t2\n"
    assert "did you mean 'label'" in cli("count d --by lable", code=2).stderr


def test_by_is_by_value_and_keeps_each_name_on_its_line(cli):
    cli.jsonl("a.jsonl", [*({"k": k} for k in (1, 1.0, "cat", "a\tb", "null", None, True)), {}])
    lines = cli("count a.jsonl --by k").text.splitlines()
    assert lines == ["1\ttrue", "2\t1", '1\t"a\\tb"', "1\tcat", '1\t"null"', "2\tnull"]


def test_by_several_fields_as_json(cli):
    cli.jsonl("a.jsonl", [{"a": 1, "m": {"b": "x"}}] * 2 + [{"a": 0, "m": {"b": "y"}}])
    assert json.loads(cli("count a.jsonl --by a,m/b --json").text) == {
        "records": 3,
        "steps": None,
        "files": [{"path": "a.jsonl", "records": 3}],
        "groups": [
            {"key": [0, "y"], "records": 1, "steps": None},
            {"key": [1, "x"], "records": 2, "steps": None},
        ],
    }
    assert json.loads(cli("count --by a --json").text)["groups"] == []


@pytest.mark.parametrize("memory", [2**30, 20_000])
def test_by_agrees_with_a_counter_whatever_the_memory(cli, memory):
    chance = random.Random(0)
    keys = [chance.randrange(-5000, 5000) for _ in range(150_000)]
    dataset = read(cli.npy("a.npy", np.array(keys)), settings=Settings(memory=memory))
    assert list(dataset.count_by("value")) == sorted(Counter(keys).items())


def test_workers_must_take_equal_steps(cli):
    shards(cli, 10, 8, 6, 7)
    assert cli("count d --workers 2 --batch 8 --expect 4").text == "4\tworker 0\n4\tworker 1\n"
    result = cli("count d --workers 2 --batch 8 --drop-remainder", code=1)
    assert result.text == "4\tworker 0\n3\tworker 1\n" and "steps differ" in result.stderr
    assert "does not divide" in cli("count d --workers 3 --batch 8", code=2).stderr


def test_an_idle_worker_fails(cli):
    shards(cli, 5, 5)
    result = cli("count d --workers 3 --json", code=1)
    assert [each["records"] for each in json.loads(result.text)["workers"]] == [5, 5, 0]
    assert "idle" in result.stderr


def test_workers_get_what_the_worker_option_reads(cli):
    shards(cli, 1, 2, 4, 8, 16)
    each = [int(cli(f"count d --worker {worker}/3").text) for worker in range(3)]
    assert read(cli / "d").count_workers(3) == each == [9, 18, 4]


def test_counting_after_a_filter(cli):
    shards(cli, 4, 7)
    chain = "filter d --where 'label == 0' then count"
    assert cli(f"{chain} --fast").text == "5\n"
    assert cli(f"{chain} --workers 2", code=1).text == "2\tworker 0\n3\tworker 1\n"


def test_fast_trusts_declared_counts_and_reads_the_other_files(cli):
    read(cli.tfrecord("plain.tfrecord", [{"id": i} for i in range(9)])).write(cli / "a.tfrecord")
    (cli / "a.tfrecord").write_bytes((cli / "a.tfrecord").read_bytes()[:-1])
    cli("count a.tfrecord", code=3)
    assert cli("count a.tfrecord plain.tfrecord --fast").text == "18\n"
    assert cli("batch a.tfrecord --size 2 then count --fast").text == "5\n"
