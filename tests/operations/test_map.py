"""`map`: what a function gets and may give, how often it runs, and how it may fail."""

import gc
import itertools
import os
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import dscli

FUNCTIONS = """
import os, signal, sys

def note(text):
    with open("calls", "a") as file:
        file.write(f"{text}\\n")

def fix(record):
    print("printed"), os.system("echo echoed") if record["i"] == 0 else None
    return {"i": record["i"], "twice": record["i"] * 2}

def late_float(record):
    note(record["i"])
    return {"x": 0.1 if record["i"] == 299 else 1, "pad": "x" * 9000}

def several(record):
    for n in range(record["i"] % 3):
        yield {"i": record["i"], "n": n}

def evens(batch):
    return {"i": batch["i"][batch["i"] % 2 == 0], "size": len(batch["i"])}

class Model:
    def __init__(self):
        note("made")
    def __call__(self, record):
        return os.getpid()

def inner(record):
    return 1 // (int(record["i"]) - 5)

def fails(record):
    return inner(record)

def dies(record):
    if record["i"] == 100:
        os.kill(os.getpid(), signal.SIGKILL)

def exits(record):
    sys.exit(0)

def odd(record):
    return {1, 2} if record["i"] == 3 else 0
"""


@pytest.fixture(autouse=True)
def files(inline):
    inline.jsonl("a.jsonl", [{"i": n} for n in range(300)])
    Path("code").mkdir()
    Path("code/f.py").write_text(FUNCTIONS)


def calls():
    return Path("calls").read_text().split()


@pytest.mark.mostly_slow(every=2)
@pytest.mark.parametrize("processes", ["", "--processes 3"])
def test_order_is_kept_and_what_it_prints_goes_to_stderr(cli, processes):
    run = cli(f"map a.jsonl --function code/f.py:fix {processes}")
    assert run.records == [{"i": n, "twice": 2 * n} for n in range(300)]
    assert run.stderr.count("printed") == 300 and "echoed" in run.stderr


@pytest.mark.slow
def test_generators_and_batches_give_any_number(inline):
    several = inline("map a.jsonl --function code/f.py:several --processes 2").records
    assert several == [{"i": i, "n": n} for i in range(300) for n in range(i % 3)]
    evens = inline("map a.jsonl --function code/f.py:evens --batch-size 128").records
    assert evens == [{"i": i, "size": 128 if i < 256 else 44} for i in range(0, 300, 2)]


def test_a_class_is_made_once_in_each_process_for_all_epochs(inline):
    pids = inline(
        "map a.jsonl --function code/f.py:Model --processes 2 then repeat --times 2"
    ).records
    assert calls() == ["made"] * 2 and len(set(pids)) == 2 and len(pids) == 600
    gc.collect()
    for pid in set(pids):
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_a_late_change_of_type_does_not_run_it_again(inline):
    inline("map a.jsonl --function code/f.py:late_float -o o.parquet")
    assert calls() == list(map(str, range(300)))
    assert pq.read_table("o.parquet")["x"].to_pylist() == [1.0] * 299 + [0.1]


USES = {
    "write": lambda ds: ds.write("o.tfrecord"),
    "npz": lambda ds: ds.write("o.npz"),
    "split": lambda ds: ds.filter("x > 0").split("a=1,b=1", stratify="x").write("{split}.parquet"),
    "sample": lambda ds: list(ds.sample(count=3, stratify="x")),
    "concat": lambda ds: ds.concat(dscli.read("a.jsonl"), union=True).write("o.parquet"),
    "arrow": lambda ds: ds.to_arrow().read_all(),
    "diff": lambda ds: ds.diff(dscli.read("a.jsonl")),
    "late field": lambda ds: list(ds.filter("last")),
}


@pytest.mark.parametrize("use", USES)
def test_it_runs_once_for_each_record_of_each_use(use):
    seen = []

    def function(record):
        seen.append(int(record["i"]))
        last = {"last": True} if record["i"] == 299 and use == "late field" else {}
        return {
            "x": 0.1 if record["i"] == 299 else 1,
            "pad": "x" * (120_000 if last or use == "late field" else 4000),
            **last,
        }

    ds = dscli.read("a.jsonl").map(function)
    USES[use](ds)
    assert seen == list(range(300))
    assert ds.count() == 300 and len(seen) == 600


def test_each_epoch_calls_it_anew_and_once():
    numbers = itertools.count()
    ds = dscli.read("a.jsonl").map(
        lambda _: {"n": (n := next(numbers)) + 0.5 * (n == 599), "p": "x" * 4000}
    )
    ds.repeat(2).write("o.parquet")
    assert pq.read_table("o.parquet")["n"].to_pylist() == [*range(599), 599.5]


@pytest.mark.slow
def test_head_stops_it_soon(inline):
    assert len(inline("map a.jsonl --function code/f.py:late_float then head -n 3").records) == 3
    assert len(calls()) < 30
    endless = dscli.read("a.jsonl").map(lambda _: (yield from itertools.count()), processes=1)
    assert list(endless.head(3)) == [0, 1, 2]


def test_an_exception_has_its_place_and_the_users_own_traceback(inline):
    run = inline("map a.jsonl --function code/f.py:fails --processes 2", code=None)
    assert (run.code, len(run.records)) == (4, 5)
    first, *rest = run.stderr.splitlines()
    assert "a.jsonl: line 6: the function raised ZeroDivisionError" in first
    assert [line.split()[-1] for line in rest if line.startswith("  File")] == ["fails", "inner"]


@pytest.mark.mostly_slow(every=4)
@pytest.mark.parametrize(
    ("function", "code", "said"),
    [
        ("code/f.py:dies", 5, "a process of map was killed"),
        ("code/f.py:exits", 4, "line 1: the function raised SystemExit"),
        ("code/f.py:odd", 4, "line 4: the result of map is no record"),
        ("code/f.py:dies --batch-size 1", 4, "dict of arrays, not None"),
        ("code/f.py:fxi", 2, "did you mean 'fix'"),
        ("code/g.py:fix", 5, "code/g.py: no such file"),
        ("nowhere:fix", 2, "No module named 'nowhere'"),
        ("code/f.py", 2, "FILE.py:NAME"),
        ("builtins:dict --processes 99999", 2, "--processes"),
    ],
)
def test_a_failure_leaves_nothing(inline, function, code, said):
    assert said in inline(f"map a.jsonl --function {function} -o o.jsonl", code=code).stderr
    assert inline.names() == ["a.jsonl", "code"]


@pytest.mark.parametrize("error", [KeyError("k"), FileNotFoundError(2, "gone")])
def test_in_this_process_exceptions_and_stdout_are_untouched(capsys, error):
    def function(record):
        print("mine")
        raise error

    with pytest.raises(type(error)) as raised:
        dscli.read("a.jsonl").map(function).write("o.parquet")
    assert raised.value is error and capsys.readouterr().out == "mine\n"


def test_a_closure_goes_to_other_processes_and_a_type_is_called_on_each_record():
    step = 3
    ds = dscli.read("a.jsonl").map(lambda record: record["i"] + step, processes=2).map(float)
    assert list(ds) == [n + 3.0 for n in range(300)]


def test_a_reused_array_is_taken_as_it_was_when_returned():
    buffer = np.zeros(1, int)
    ds = dscli.read("a.jsonl").map(lambda record: np.add(buffer, 1, out=buffer))
    assert [int(value[0]) for value in ds] == list(range(1, 301))


@pytest.mark.parametrize("suffix", ["tfrecord", "parquet", "arrow", "npz"])
@pytest.mark.parametrize("batch_size", [None, 2])
def test_numpy_results_keep_their_dtype(suffix, batch_size):
    dtypes = ["bool", "uint8", "int16", "int32", "uint64", "float16", "float32", "float64"]
    outer = () if batch_size is None else (batch_size,)
    record = {
        f"{dtype}_{len(shape)}": np.ones(outer + shape, dtype)[()]
        for dtype in dtypes
        for shape in [(), (2, 3)]
    }
    dscli.read("a.jsonl").head(4).map(lambda _: record, batch_size=batch_size).write(f"o.{suffix}")
    back = next(iter(dscli.read(f"o.{suffix}")))
    assert {name: value.dtype for name, value in back.items()} == {
        name: value.dtype for name, value in record.items()
    }
