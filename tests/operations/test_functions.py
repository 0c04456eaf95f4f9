"""What `map` and `filter` share: a function's arguments, batches, processes and bad records."""

import os
import random
from pathlib import Path

import numpy as np
import pytest

import dscli
from dscli.operations.filter import Filter
from dscli.operations.map import Map

FUNCTIONS = """
def above(record, least=0, *, field="i"):
    return record[field] > least

def echo(record, **given):
    return {name: repr(value) for name, value in given.items()}

class Every:
    def __init__(self, nth):
        self.nth = nth
    def __call__(self, record):
        return record["i"] % self.nth == 0

def picky(record):
    if (record["i"] % 10 == 7).any():
        raise ValueError("seven")
    return record
"""
LINES = [f'{{ "i" : {n},"x":1.50, "s":"\\u00e9"}}\n' for n in range(50)]


@pytest.fixture(autouse=True)
def files():
    Path("a.jsonl").write_text("".join(LINES))
    Path("f.py").write_text(FUNCTIONS)


def numbers(count=50):
    return dscli.from_records([{"i": n} for n in range(count)])


@pytest.mark.mostly_slow(every=4)
@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ("Every --arg nth=3 --batch-size 4 --where 'i > 5'", range(6, 50, 3)),
        ("above --arg least=44", range(45, 50)),
        ("above --arg least=9.5 --arg field=i --processes 3 --batch-size 7", range(10, 50)),
        ("above --arg least=99", []),
    ],
)
def test_records_pass_byte_for_byte(inline, options, kept):
    inline(f"filter a.jsonl --function f.py:{options} -o o.jsonl")
    assert Path("o.jsonl").read_text() == "".join(LINES[n] for n in kept)


@pytest.mark.slow
def test_an_argument_is_json_or_else_text(inline):
    given = """--arg a=1 --arg b=01 --arg 'c={"k": [null]}' --arg d= --arg e=x=y --arg 'f="1"'"""
    (record,) = inline(f"map a.jsonl --function f.py:echo {given} then head -n 1").records
    assert list(record.values()) == list(map(repr, [1, "01", {"k": [None]}, "", "x=y", "1"]))


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("filter --function f.py:above --arg lest=1", "no argument 'lest'; did you mean 'least'"),
        ("map --function f.py:above --arg record=1 --skip-bad", "no argument 'record'"),
        ("map --function f.py:Every", "Every needs --arg nth=VALUE"),
        ("map --function f.py:above --arg least", "--arg is written NAME=VALUE"),
        ("map --function f.py:above --arg a=1 --arg a=2", "names 'a' twice"),
        ("filter --function f.py:above --batch-size 0", "--batch-size must be"),
        ("filter", "needs --where EXPR or --function"),
        *(
            (f"filter --where i {option}", f"takes {option.split()[0]} only with --function")
            for option in ("--arg a=1", "--processes 2", "--batch-size 2", "--skip-bad")
        ),
    ],
)
def test_a_mistake_is_told_before_any_record_is_read(inline, line, said):
    Path("cut.jsonl").write_text('{"i": 0}\n{"i"')
    assert said in inline(f"{line} cut.jsonl", code=2).stderr


@pytest.mark.parametrize(
    ("result", "batch_size", "said"),
    [
        (np.array([True, False]), None, r"must return True or False, not array\("),
        ([True] * 3, 4, "got a batch of 4 from here on, and returned one of 3"),
        ([], 4, "returned one of 0"),
        *((each, 4, "for each record") for each in (True, np.ones(4), np.ones((2, 2), bool))),
        ([True, None, True, True], 4, "for each record"),
    ],
)
def test_a_result_that_is_no_truth_value_has_its_place(result, batch_size, said):
    def function(record):
        return result if np.min(record["i"]) == 8 else record["i"] >= 0

    test = Filter(function=function, batch_size=batch_size, skip_bad=True)
    with pytest.raises(dscli.TypeConflictError, match=f"a.jsonl: line 9: .*{said}"):
        dscli.read("a.jsonl").apply(test).count()


@pytest.mark.mostly_slow(every=4)
@pytest.mark.parametrize("result", ["0.9", "'no'", "record", "[False, False]"])
def test_a_result_that_would_always_be_true_is_refused(inline, result):
    plain = "[None, '', re.match('', ''), np.int8(2), np.array([True]), 0.0, np.ma.masked, []]"
    body = f"return {plain}[record['i']] if record['i'] < 8 else {result}"
    Path("g.py").write_text(f"import re, numpy as np\ndef test(record): {body}")
    run = inline("filter a.jsonl --function g.py:test", code=4)
    assert [each["i"] for each in run.records] == [2, 3, 4]
    assert "line 9: the function of filter must return True or False, not" in run.stderr


def test_a_callable_is_true_as_in_python():
    results = [None, 0.9, "", "no", [], {"i": 1}, 0.0, object()]
    kept = numbers(8).filter(lambda record: results[record["i"]])
    assert [each["i"] for each in kept] == [1, 3, 5, 7]


@pytest.mark.parametrize("batch_size", [None, 1, 5, 64])
@pytest.mark.parametrize("kind", [Map, Filter])
def test_only_the_bad_records_are_left_out(kind, batch_size):
    bad = {0, 1, 2, 3, 4, 199, *random.Random(0).sample(range(200), 20)}

    def check(record):
        if bad & set(np.ravel(record["i"])):
            raise KeyError("k")

    def twice(record):
        yield {"i": record["i"] + 0}
        check(record)
        record["i"] += 1000
        yield record

    def is_even(record):
        return check(record) or record["i"] % 2 == 0

    function = twice if kind is Map else is_even
    operation = kind(function=function, batch_size=batch_size, skip_bad=True)
    said = rf"left out {len(bad)} bad records: .*record 0 \(the function raised KeyError: 'k'\)"
    with pytest.warns(dscli.DscliWarning, match=said):
        found = [int(record["i"]) for record in numbers(200).apply(operation)]
    good = [n for n in range(200) if n not in bad]
    if kind is Map:
        assert [n for n in found if n < 1000] == good == [n - 1000 for n in found if n >= 1000]
    else:
        assert found == [n for n in good if n % 2 == 0]


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "--processes 2 --batch-size 8"])
def test_skipping_warns_once_with_the_count_and_the_first_place(inline, options):
    run = inline(f"map a.jsonl --function f.py:picky --skip-bad {options} -o o.parquet")
    said = "map left out 5 bad records: a.jsonl line 8 (the function raised ValueError: seven)"
    assert run.stderr.count(said) == 1
    assert [each["i"] for each in dscli.read("o.parquet")] == [n for n in range(50) if n % 10 != 7]


@pytest.mark.parametrize("error", [MemoryError, SystemExit, KeyboardInterrupt])
def test_what_is_no_fault_of_a_record_is_not_skipped(error):
    def function(record):
        raise error

    with pytest.raises(error):
        numbers().apply(Map(function, skip_bad=True)).count()


def test_a_filter_gets_the_batches_that_map_does_and_runs_once():
    seen = []

    def above_mean(batch):
        seen.append(batch["i"].tolist())
        return batch["i"] > batch["i"].mean()

    records = [{"i": n, "x": 0.1 if n == 299 else 1, "pad": "x" * 9000} for n in range(300)]
    test = Filter(function=above_mean, batch_size=64)
    dscli.from_records(records).apply(test).write("o.parquet")
    assert seen == [list(range(at, min(at + 64, 300))) for at in range(0, 300, 64)]


def test_arguments_and_the_files_that_they_name_key_kept_work():
    def identity(**given):
        return Filter(function="f.py:above", args=tuple(given.items())).code_identity()

    os.mkdir("model")
    seen = [identity(), identity(least=1), identity(least=1.0), identity(least="1")]
    for content in ("a", "bc"):
        Path("model/weights").write_text(content)
        seen += [identity(field="model"), identity(field=["model/weights"])]
    assert len(set(seen)) == len(seen)
    before = identity(least=1, field=".")
    Path("unrelated").touch()
    assert identity(field=".", least=1) == before
    assert Filter(("i",)).code_identity() is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", ["filter --function f.py:Every --arg nth=3", "map --function f.py:picky"]
)
def test_a_cluster_gives_the_same(inline, cluster, line):
    for n in range(3):
        Path(f"part{n}.jsonl").write_text("".join(LINES))
    line += f" {os.getcwd()}/part*.jsonl --batch-size 16 --skip-bad"
    here = inline(f"{line} -o here.jsonl")
    there = inline(f"{line} -o there.jsonl --cluster {cluster.scheduler.address}")
    assert Path("here.jsonl").read_text() == Path("there.jsonl").read_text() != ""
    assert here.stderr in there.stderr
