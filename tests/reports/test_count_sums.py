import json
import math
import random
from collections import defaultdict
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dscli import Settings, read

pytestmark = pytest.mark.usefixtures("no_new_processes")


@pytest.fixture
def corpus(cli):
    cli.jsonl("c/0.jsonl", [{"source": "web", "tokens": [1, 2, 3]}, {"source": "b", "tokens": [4]}])
    cli.jsonl("c/1.jsonl", [{"source": "web", "tokens": [5, 6]}])
    return "count c --sum 'len(tokens)'"


def test_the_sum_takes_the_place_of_each_count(cli, corpus):
    assert cli(f"{corpus} --expect 6").text == "6\n"
    assert cli(f"{corpus} --by source --expect 5..").text == "1\tb\n5\tweb\n"
    assert cli(f"{corpus} --per-file").text == "4\tc/0.jsonl\n2\tc/1.jsonl\n"
    assert "expected a sum of 7.., but it is 6" in cli(f"{corpus} --expect 7..", code=1).stderr
    assert cli("filter c --where 'source == \"web\"' then count --sum 1").text == "2\n"
    assert cli("count --sum x").text == "0\n"


def test_json(cli, corpus):
    files = [{"path": f"c/{n}.jsonl", "records": 2 - n, "sum": 4 - 2 * n} for n in range(2)]
    total = {"records": 3, "steps": None, "sum": 6, "files": files}
    assert json.loads(cli(f"{corpus} --json").text) == total
    groups = [
        {"key": "b", "records": 1, "steps": None, "sum": 1},
        {"key": "web", "records": 2, "steps": None, "sum": 5},
    ]
    assert json.loads(cli(f"{corpus} --json --by source").text) == {**total, "groups": groups}


@pytest.mark.parametrize("flag", ["--fast", "--batch 2", "--workers 2"])
def test_options_that_are_about_records_are_refused(cli, corpus, flag):
    assert "--sum" in cli(f"{corpus} {flag}", code=2).stderr


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2**63 - 1, 2**64 - 1, 2**64 - 1], str(2**65 + 2**63 - 3)),
        ([10**60, -1, -(10**70)], str(10**60 - 1 - 10**70)),
        ([-(10**27), 10**27], "0"),
        ([-(10**9)], "-1000000000"),
        ([True, None, False, True], "2"),
        ([None], "0"),
        ([1, 2.0], "3.0"),
        ([0.1] * 10, "1.0"),
        ([1e308, 1e308, 5e-324, -1e308, -1e308], "5e-324"),
        ([2**53, 1, 1e-300], "9007199254740994.0"),
        ([1e308, 1e308], "Infinity"),
        ([1, -math.inf], "-Infinity"),
        ([math.inf, -math.inf], "NaN"),
        ([1, math.nan], "NaN"),
    ],
)
def test_kinds_of_number(cli, values, expected):
    cli.jsonl("a.jsonl", [{"k": 1}, *({"k": 1, "x": x} for x in values)])
    assert cli("count a.jsonl --sum x").text == f"{expected}\n"
    assert cli("count a.jsonl --sum x --by k").text == f"{expected}\t1\n"


def test_sums_are_exact_whatever_the_threads_and_the_memory(cli, seeds):
    for seed in seeds(1):
        chance, exact = random.Random(seed), defaultdict(Fraction)
        keys = [chance.randrange(2000) for _ in range(20_000)]
        floats = [chance.uniform(-1, 1) * 10.0 ** chance.randrange(-30, 30) for _ in keys]
        for number in range(4):
            part = {"k": keys[number::4], "x": floats[number::4]}
            pq.write_table(pa.table(part), cli / f"{number}.parquet")
        for key, number in zip(keys, floats, strict=True):
            exact[key] += Fraction(number)
        for settings in Settings(threads=1), Settings(threads=3, memory=20_000):
            dataset = read(cli / "*.parquet", settings=settings)
            assert dataset.sum("x") == math.fsum(floats)
            assert list(dataset.sum_by("k", "x")) == [(k, float(exact[k])) for k in sorted(exact)]


def test_other_formats(cli):
    cli.tfrecord("a.tfrecord", [{"n": n, "x": 0.1, "ids": [7] * n} for n in (1, 2, 3)])
    assert [read("a.tfrecord").sum(text) for text in ("n", "len(ids)", "sum(ids)")] == [6, 6, 42]
    assert read("a.tfrecord").sum("x") == math.fsum([0.1] * 3)  # as it prints
    cli.npy("a.npy", np.array([200, 200, 7], np.uint8))
    assert cli("count a.npy --sum value --by value").text == "7\t7\n400\t200\n"
    assert cli("count - --sum n --from csv", stdin="n,m\n1,a\n,b\n3,c\n").text == "4\n"


def test_decimals_are_exact_and_times_are_refused(cli):
    prices = pa.array([Decimal("0.10"), None, Decimal("-0.30")], pa.decimal128(5, 2))
    times = {"t": [datetime(2020, 1, 1)] * 3, "wait": [timedelta(minutes=1)] * 3}
    pq.write_table(pa.table({"price": prices, **times}), cli / "a.parquet")
    assert cli("count a.parquet --sum price").text == "-0.20\n"
    assert list(read("a.parquet").sum_by("price", "price and price * 2")) == [
        ("-0.30", Decimal("-0.60")),
        ("0.10", Decimal("0.20")),
        (None, 0),
    ]
    for name in times:
        assert "PT1S" in cli(f"count a.parquet --sum {name}", code=4).stderr
    assert cli("count a.parquet --sum 'wait / \"PT1S\"'").text == "180.0\n"


@pytest.mark.parametrize("more", ["", "--by k"])
@pytest.mark.parametrize("bad", ["7", [7], {"a": 7}])
def test_what_is_no_number_is_an_error_with_its_place(cli, bad, more):
    cli.jsonl("a.jsonl", [{"k": 1, "x": 1}, {"k": 1, "x": bad}])
    result = cli(f"count a.jsonl --sum x {more}", code=4)
    assert "a.jsonl: line 2: --sum needs a real number" in result.stderr and not result.text
    assert "no record has the field 'y'" in cli(f"count a.jsonl --sum y {more}", code=2).stderr


def test_only_the_named_fields_are_read(cli):
    pq.write_table(pa.table({"k": [1], "text": ["a"], "tokens": [[1]]}), cli / "a.parquet")
    line = "count a.parquet --sum 'len(tokens)' --explain"
    assert cli(line).text.endswith("fields: tokens\n")
    assert cli(f"{line} --by k").text.endswith("fields: k, tokens\n")


@pytest.mark.slow
@pytest.mark.parametrize("more", ["--json", "--by k --json"])
def test_a_cluster_gives_the_same_bytes(cli, cluster, more):
    chance = random.Random(0)
    for number in range(5):
        records = [{"k": chance.randrange(9), "x": chance.gauss(0, 1e9)} for _ in range(500)]
        cli.jsonl(f"d/{number}.jsonl", records)
    line = f"count {cli / 'd'} --sum x {more}"
    elsewhere = f"{line} --cluster {cluster.scheduler.address} --tmp {cli.path}"
    assert cli(elsewhere).text == cli(line).text
