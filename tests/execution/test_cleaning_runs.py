"""`filter --function` and `dedup --against`, with --dropped, --checkpoint and --cluster."""

import json
import os
import re
from pathlib import Path

import pytest

from execution.test_checkpoint import Runs, ids, records_of, rewrite

FUNCTIONS = """
import pathlib
import numpy as np

def called(record):
    with open(pathlib.Path(__file__).parent / "calls", "a") as file:
        file.writelines(f"{each}\\n" for each in np.ravel(record["id"]))

def every(record, nth=3):
    called(record)
    return record["id"] % nth == 0

def picky(record):
    assert np.all(record["id"] % 50 != 7), "seven"
    return every(record)

def above_mean(batch):
    called(batch)
    return batch["id"] > batch["id"].mean()

class Listed:
    def __init__(self, path):
        self.ids = set(map(int, open(path).read().split()))
    def __call__(self, record):
        called(record)
        return record["id"] in self.ids
"""
ALL = ids(1, 3, 5)
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def data(inline):
    for number in (1, 3, 5):
        inline.jsonl(f"in/{number}.jsonl", records_of(number))
    inline.jsonl("old/0.jsonl", records_of(3)[:40])
    inline.jsonl("old/1.jsonl", records_of(5)[:10])
    Path("f.py").write_text(FUNCTIONS)
    Path("ids.txt").write_text("101 305")


@pytest.fixture(params=["", "cluster"])
def run(request, inline):
    """It checks each run against one on this machine without a checkpoint."""
    run = Runs(inline)
    if request.param:
        os.mkdir("tmp")
        address = request.getfixturevalue("cluster").scheduler.address
        run.options = f"--cluster {address} --tmp {Path.cwd()}/tmp"
    return lambda line: run(line.replace("@", f"{Path.cwd()}/"))


def lines_of(name):
    return list(map(json.loads, Path(name).read_text().splitlines()))


def left_out(name):
    """The ids for each reason, once it is sure that they add up with those that were kept."""
    lines, kept = lines_of(f"dropped/1-{name}.jsonl"), lines_of("out/a.jsonl")
    records = sorted([*kept, *(each["record"] for each in lines)], key=lambda each: each["id"])
    assert records == [*records_of(1), *records_of(3), *records_of(5)]
    (step,) = json.loads(Path("r.json").read_text())["steps"]
    assert (step["name"], step["records_in"], step["records_out"]) == (name, 300, len(kept))
    found = {}
    for each in lines:
        number, index = divmod(each["record"]["id"], 100)
        assert (Path(each["file"]).name, each["index"]) == (f"{number}.jsonl", index)
        found.setdefault(re.sub(r" in \S*old/.*", " in old", each["reason"]), []).append(
            each["record"]["id"]
        )
    return found


@pytest.mark.parametrize("options", ["", "--batch-size 16 --processes 2"])
def test_a_filter_tells_why_it_left_each_record_out(run, options):
    line = f"filter @in --where 'id % 11' --function @f.py:picky --skip-bad {options}"
    given = [n for n in ALL if n % 11]
    for calls in [n for n in given if n % 50 != 7], []:
        assert run(f"{line} -o @out/a.jsonl") == calls
        assert left_out("filter") == {
            "it fails id % 11": [n for n in ALL if not n % 11],
            "it fails picky": [n for n in given if n % 3 and n % 50 != 7],
            "the function raised AssertionError: seven": [n for n in given if n % 50 == 7],
        }


def test_another_function_or_argument_starts_again(run):
    line = "filter @in --function @f.py:every -o @out/a.jsonl"
    assert [run(f"{line} {arg}") for arg in ("", "--arg nth=2", "")] == [ALL, ALL, []]
    rewrite("f.py", "nth=3", "nth=4")
    assert run(line) == ALL
    line = line.replace("every", "Listed --arg path=@ids.txt")
    assert run(line) == ALL
    rewrite("ids.txt", "101", "102")
    assert run(line) == ALL


def test_batches_that_span_files_stay_whole(run, inline):
    line = "filter @in --function @f.py:above_mean --batch-size 30 -o @out/a.jsonl"
    assert run(line) == ALL
    inline.jsonl("in/7.jsonl", records_of(7))
    assert run(line) == ids(7)
    assert run(line.replace("30", "31")) == ids(1, 3, 5, 7)


@pytest.mark.parametrize("way", ["--near text", "--by text", "--by text --memory 2kB"])
def test_against_tells_only_of_new_records_and_follows_old(run, inline, way):
    line = f"dedup @in {way} --against @old -o @out/a.jsonl"

    def check():
        records = [*records_of(1), *records_of(3), *records_of(5)]
        seen, known, repeated = {each["text"] for each in inline("cat old").records}, [], []
        old = set(seen)
        for each in records:
            if each["text"] in seen:
                (known if each["text"] in old else repeated).append(each["id"])
            seen.add(each["text"])
        if way.startswith("--near"):
            expected = {"an earlier record has nearly the same text": sorted(known + repeated)}
        else:
            expected = {
                "it has a match in old": known,
                "an earlier record has the same text": repeated,
            }
        assert left_out("dedup") == {reason: own for reason, own in expected.items() if own}

    for change in (
        lambda: None,
        lambda: None,
        lambda: rewrite("old/0.jsonl", "W1", "W2"),
        lambda: os.remove("old/0.jsonl"),
        lambda: inline.jsonl("old/2.jsonl", records_of(1)),
    ):
        change()
        run(line)
        check()
