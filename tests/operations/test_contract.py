"""What holds for every operation. A new one needs a line in CASES."""

import dataclasses
import importlib
import json
import pickle
import pkgutil
import random
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import dscli
from dscli import Settings, UsageError, operations
from dscli.cli.command_line import parse
from dscli.cli.registry import COMMANDS, Command
from dscli.cli.terminal import TerminalReporter
from dscli.operations.base import Operation, Scope
from dscli.operations.checked_read import CheckedRead

from support.toy_operation import Wrap

TINY = Path(__file__).parents[2] / "sample_data" / "tokenizer.json"


def only_id(record):
    return {"id": record["id"]}


def is_odd(record):
    return record["id"] % 2


# A command line (or a number, if there is none), and the same in Python.
# `ds` reads A, and `other` reads B.
CASES = {
    "concat A": lambda ds, other: ds,
    "zip A C --shortest": lambda ds, other: ds.zip(dscli.read(Path.cwd() / "C"), shortest=True),
    "mix A B --weights 2,1 --seed 3 -n 90": lambda ds, other: ds.mix(
        other, weights=[2, 1], seed=3, count=90
    ),
    "batch A --size 7 --pad-to v=4 --pad-value v=-1 --pad-value 9": lambda ds, other: ds.batch(
        7, pad_to={"v": 4}, pad_value={"v": -1, None: 9}
    ),
    "batch A --size 4,2 --bucket-by v --boundaries 2": lambda ds, other: ds.batch(
        [4, 2], bucket_by="v", boundaries=[2]
    ),
    "group A --by k --window 3 --pad": lambda ds, other: ds.group("k", window=3, pad=True),
    "batch A --size 5 then unbatch": lambda ds, other: ds.batch(5).unbatch(),
    "select A --rename k=key --set y=id*2 --drop v": lambda ds, other: ds.select(
        drop="v", rename={"k": "key"}, set={"y": "id*2"}
    ),
    "encode A --stats S --ids k --standardize v": lambda ds, other: ds.encode(
        "S", ids="k", standardize="v"
    ),
    f"select A --set text=str(v) then tokenize --tokenizer {TINY} --eos 0": lambda ds, other: (
        ds.select(set={"text": "str(v)"}).tokenize(TINY, eos=0)
    ),
    "pack A --length 5 --field v --window 9 --pad-value -1": lambda ds, other: ds.pack(
        5, field="v", window=9, pad_value=-1
    ),
    "pack A --length 5 --field v --method concat --no-segments": lambda ds, other: ds.pack(
        5, field="v", method="concat", segments=False
    ),
    "resize A --field pixels --size 3x2": lambda ds, other: ds.resize((3, 2), field="pixels"),
    "resize A --field pixels --size 3x2 --crop random --flip --seed 2": lambda ds, other: ds.resize(
        (3, 2), field="pixels", crop="random", flip=True, seed=2
    ),
    "take A --skip 2 --step 3 -n 9": lambda ds, other: ds.take(9, skip=2, step=3),
    "head A": lambda ds, other: ds.head(),
    "filter A --where k>0 --where id%3": lambda ds, other: ds.filter("k>0", "id%3"),
    "join A C --on id=c": lambda ds, other: ds.join(dscli.read(Path.cwd() / "C"), "id=c"),
    "sample A --fraction 0.5": lambda ds, other: ds.sample(fraction=0.5),
    "sample A -n 9 --stratify k": lambda ds, other: ds.sample(count=9, stratify="k"),
    "sample A -n 99 --balance k": lambda ds, other: ds.sample(count=99, balance="k"),
    "batch A --size 7 --step 3": lambda ds, other: ds.batch(7, step=3),
    "group A --by k --window 3 --step 2": lambda ds, other: ds.group("k", window=3, step=2),
    "select A --enumerate i": lambda ds, other: ds.select(enumerate="i"),
    "dedup A --by k": lambda ds, other: ds.dedup(["k"]),
    "repeat A --times 2": lambda ds, other: ds.repeat(2),
    "shuffle A --seed 5": lambda ds, other: ds.shuffle(seed=5),
    "shuffle A --buffer 8": lambda ds, other: ds.shuffle(buffer=8),
    "sort A --by k --reverse": lambda ds, other: ds.sort("k", reverse=True),
    "split A --into a=3,b=1 --stratify k": lambda ds, other: ds.split(
        {"a": 3, "b": 1}, stratify="k"
    ),
    "repair B": lambda ds, other: dscli.repair(other.plan.operation.paths[0]),
    "wrap A --under all": lambda ds, other: ds.apply(Wrap("all")),
    "map A --function builtins:dict": lambda ds, other: ds.map("builtins:dict"),
    0: lambda ds, other: ds.map(only_id),
    1: lambda ds, other: ds.filter(is_odd),
    2: lambda ds, other: ds.split("a=3,b=1")["b"],
}
LINES = [line for line in CASES if isinstance(line, str)]


@pytest.fixture(autouse=True)
def inputs(cli, monkeypatch):
    monkeypatch.setitem(COMMANDS, "wrap", Command("support.toy_operation:Wrap", "Reshape"))
    draw = random.Random(0)
    records = [{"id": n, "k": draw.randrange(4), "v": [n] * draw.randrange(4)} for n in range(90)]
    for record in records:
        record["pixels"] = f"P2 2 1 255 {record['id']} 9 "  # an image file that is text
    cli.jsonl("A/0.jsonl", records[:23])
    cli.jsonl("A/1.jsonl", records[23:60])
    cli.jsonl("B", records[60:])
    cli.jsonl("C", [{"c": n} for n in range(70)])
    dscli.read("A").inspect(write_stats="S")
    return records


def dataset(line, first="A", **options):
    here = Path.cwd()
    return CASES[line](dscli.read(here / first, **options), dscli.read(here / "B", **options))


def words(line):
    return [
        str(Path.cwd() / word) if word in ("A", "B", "C") else word for word in shlex.split(line)
    ]


def output(ds, folder):
    return str(Path.cwd() / folder / ("{split}.jsonl" if ds.plan.operation.is_last else "o.jsonl"))


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def written(ds, folder):
    ds.write(output(ds, folder))
    return contents(folder)


def records_of(ds, folder):
    return [
        json.loads(line)
        for name, data in sorted(written(ds, folder).items())
        if name.endswith(".jsonl")
        for line in data.splitlines()
    ]


def test_every_operation_has_a_case():
    modules = pkgutil.walk_packages(operations.__path__, "dscli.operations.")
    values = [
        value for each in modules for value in vars(importlib.import_module(each.name)).values()
    ]
    classes = {
        value for value in values if isinstance(value, type) and issubclass(value, Operation)
    }
    tested = {type(dataset(line).plan.operation) for line in CASES}
    tested |= {type(dscli.from_records([]).plan.operation)}  # a leaf, like Read
    tested |= {CheckedRead}  # tests/reports/test_check.py has its cases
    assert {each for each in classes if each.build is not Operation.build} <= tested


@pytest.mark.parametrize("line", LINES)
def test_the_command_line_and_python_make_one_plan(inline, line):
    ds = dataset(line)
    assert parse(words(line), TerminalReporter()).plan() == ds.plan
    inline("", *words(line), "-o", output(ds, "line"))
    assert contents("line") == written(ds, "python")
    assert any(contents("line").values())


def test_other_arguments_make_other_plans():
    plans = [dataset(line).plan for line in CASES]
    assert all(plans.count(plan) == 1 for plan in plans)


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize("line", CASES)
def test_a_pickled_dataset_writes_the_same_bytes(line):
    ds = dataset(line)
    copy = pickle.loads(pickle.dumps(ds))
    assert copy.plan == ds.plan
    assert written(copy, "copy") == written(ds, "original")


@pytest.mark.slow
def test_pickled_datasets_work_in_another_process():
    datasets = [dataset(line) for line in LINES]
    jobs = [(ds, output(ds, f"theirs{number}")) for number, ds in enumerate(datasets)]
    script = f"import pickle, sys; sys.path = {sys.path}\n"
    script += "for ds, path in pickle.load(sys.stdin.buffer): ds.write(path)"
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(jobs), check=True)
    for number, ds in enumerate(datasets):
        assert contents(f"theirs{number}") == written(ds, f"ours{number}")


@pytest.mark.parametrize("line", CASES)
def test_it_is_frozen(line):
    plan = dataset(line).plan
    for value in (plan, plan.operation):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(value, dataclasses.fields(value)[0].name, None)


@pytest.mark.mostly_slow(every=3, start=1)
@pytest.mark.parametrize("line", CASES)
def test_threads_and_memory_change_nothing(line):
    tight, ample = Settings(threads=1, memory=500), Settings(threads=4)
    assert written(dataset(line, settings=tight), "a") == written(
        dataset(line, settings=ample), "b"
    )


@pytest.mark.mostly_slow(every=3, start=2)
@pytest.mark.parametrize("line", CASES)
def test_a_count_known_ahead_is_right(line):
    dscli.read("A").write("counted.parquet")
    ds = dataset(line, "counted.parquet")
    assert ds._executor.stream.count in (None, len(records_of(ds, "out")))


@pytest.mark.filterwarnings("ignore::dscli.DscliWarning")
@pytest.mark.parametrize("line", CASES)
def test_no_records_give_no_records(cli, line):
    for path in ("A/0.jsonl", "A/1.jsonl", "B"):
        cli.jsonl(path, [])
    assert records_of(dataset(line), "out") == []


@pytest.mark.parametrize("line", CASES)
def test_the_guard_refuses_just_what_reorders(line):
    if dataset(line).plan.operation.reorders:
        with pytest.raises(UsageError, match="would change its order"):
            dataset(line, ordered=True)
    else:
        assert records_of(dataset(line, ordered=True), "a") == records_of(dataset(line), "b")


@pytest.mark.slow
def test_a_narrow_scope_treats_each_record_on_its_own():
    narrow = [
        line
        for line in CASES
        if dataset(line).plan.operation.scope in (Scope.ONE_TO_ONE, Scope.PER_RECORD)
    ]
    assert len(narrow) >= 5
    for at, line in enumerate(narrow):
        whole = records_of(dataset(line), f"whole{at}")
        parts = [records_of(dataset(line, f"A/{n}.jsonl"), f"part{at}-{n}") for n in (0, 1)]
        if dataset(line).plan.operation.random_fields == ():
            assert whole == parts[0] + parts[1], line
        else:  # random numbers go by a record's position
            assert whole[: len(parts[0])] == parts[0] and len(whole) == sum(map(len, parts)), line
        assert dataset(line).plan.operation.scope is Scope.PER_RECORD or len(whole) == 60


def test_only_the_stated_fields_are_looked_at(inputs):
    choosing = [line for line in CASES if dataset(line).plan.operation.fields is not None]
    choosing = [line for line in choosing if len(dataset(line).plan.inputs) == 1]
    assert len(choosing) >= 8
    for at, line in enumerate(choosing):
        ds = dataset(line)
        whole = records_of(ds, f"whole{at}")
        narrow = dataset(line, fields=["id", *ds.plan.operation.fields])
        assert whole == [inputs[each["id"]] for each in records_of(narrow, f"narrow{at}")], line


@pytest.mark.slow
@pytest.mark.parametrize("line", LINES)
def test_the_cluster_gives_the_same_bytes_or_refuses(inline, cluster, line):
    ds = dataset(line)
    is_able = not (line.startswith("repair") or "--buffer" in line)
    run = [*words(line), "-o", output(ds, "spread"), "--cluster", cluster.scheduler.address]
    inline("", *run, code=0 if is_able else 2)
    assert contents("spread") == written(ds, "local") if is_able else not Path("spread").exists()
    assert not any(cluster.run(lambda: "dscli.cli" in __import__("sys").modules).values())
