"""Whatever came before, a run with --checkpoint gives what a plain one gives."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli
from dscli.execution.checkpoint import placing, units

from support.chains import TOKENIZER
from support.killing import killed_at
from support.workdir import start

FUNCTIONS = """
import os, pathlib
import words

HERE = pathlib.Path(__file__).parent

def called(ids):
    with open(HERE / "calls", "a") as file:
        file.writelines(f"{each}\\n" for each in ids)

def fix(record, tail=""):
    if (HERE / f"fail-{record['id']}").exists():
        raise ValueError("not now")
    called([record["id"]])
    return {**record, "text": words.clean(record["text"]) + tail}

def picky(record):
    called([record["id"]])
    return {**record, "x": 1 // (int(record["id"]) % 50)}

def totals(batch):
    called(batch["id"])
    return {"id": batch["id"], "total": [int(batch["id"].sum())] * len(batch["id"])}

class Logged:
    def __init__(self):
        self.file = open(HERE / "calls", "a")
        self.file.write("-1\\n")

    def __call__(self, record):
        self.file.write(f"{record['id']}\\n")
        return record
"""
PER_FILE = 100
FIX = "map in --function f.py:fix"


def records_of(number, count=PER_FILE):
    draw = random.Random(number)
    return [
        {"id": n, "text": " ".join(f"W{draw.randrange(9 if n % 9 else 1)}" for _ in range(12))}
        for n in range(number * PER_FILE, number * PER_FILE + count)
    ]


def ids(*files):
    return [record["id"] for number in files for record in records_of(number)]


@pytest.fixture(autouse=True)
def data(inline):
    for number in (1, 3, 5):
        inline.jsonl(f"in/{number}.jsonl", records_of(number))
    Path("f.py").write_text(FUNCTIONS)
    Path("words.py").write_text("def clean(text):\n    return text.lower()\n")
    shutil.copy(TOKENIZER, "tokenizer.json")


class Runs:
    def __init__(self, inline):
        self._inline, self.options, self.folder = inline, "", "work"

    def outcome(self, line, options="", code=0):
        """All that a user gets, but for times and the note on what was reused."""
        for name in "out", "dropped":
            shutil.rmtree(name, ignore_errors=True)
        line = f"{line} {options} --run-report r.json --dropped dropped"
        told = self._inline(
            line if " -o " in line else f"{line} -o out/a.parquet", code=code
        ).stderr
        self.note = "".join(each for each in told.splitlines() if self.folder in each)
        report = json.loads(Path("r.json").read_text())
        steps = [
            (each["name"], each["records_in"], each["records_out"]) for each in report["steps"]
        ]
        files = {
            str(p): p.read_bytes() for name in ("out", "dropped") for p in Path(name).glob("*")
        }
        remarks = [each for each in told.splitlines() if self.folder not in each]
        return files, steps, report["inputs"], report["warnings"], remarks

    def __call__(self, line, code=0):
        """The records that the function was called for."""
        Path("calls").write_text("")
        found = self.outcome(line, f"--checkpoint {self.folder} {self.options}", code)
        calls, note = sorted(map(int, Path("calls").read_text().split())), self.note
        assert code or found == self.outcome(line)
        self.note = note
        return calls


@pytest.fixture
def run(inline):
    return Runs(inline)


def test_a_later_run_does_only_what_is_new(run, inline):
    line = (
        "filter in --where 'id % 2' then map --function f.py:fix then dedup --near text"
        " then tokenize --tokenizer tokenizer.json then shuffle --shards 2"
    )
    assert run(line) == ids(1, 3, 5)[1::2]
    assert run.note == "dscli: note: reused 0 of 7 partitions from work"
    assert run(line) == []
    assert run.note == "dscli: note: reused 7 of 7 partitions from work"
    inline.jsonl("in/2.jsonl", records_of(2))
    assert run(line) == ids(2)[1::2]
    assert "reused 6 of 9" in run.note  # of tokenize's too, whose records are the same
    os.remove("in/1.jsonl")
    assert run(line.replace("shuffle --shards 2", "sort --by id -o out/b.tfrecord.gz")) == []


@pytest.mark.slow
def test_after_an_error_only_the_files_from_that_one_on_are_done(run):
    Path("fail-300").touch()
    assert run(FIX, code=4) == ids(1)
    os.remove("fail-300")
    assert run(FIX) == ids(3, 5)


def rewrite(name, old, new):
    """Neither its size nor its time of modification tells."""
    before = os.stat(name)
    Path(name).write_text(Path(name).read_text().replace(old, new))
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))
    shutil.rmtree("__pycache__", ignore_errors=True)


CHANGES = {
    "a record": (lambda: rewrite("in/3.jsonl", "W1", "W2"), "", "", ids(3)),
    "the function": (lambda: rewrite("f.py", "+ tail", "+ 'xy'"), "", "", ids(1, 3, 5)),
    "its module": (lambda: rewrite("words.py", "lower", "upper"), "", "", ids(1, 3, 5)),
    "its argument": (None, "f.py:fix", "f.py:fix --arg tail=x", ids(1, 3, 5)),
    "an earlier step": (None, "id > 0", "id > 150", ids(1, 3, 5)[51:]),
    "how it is read": (None, "filter in", "filter in --cast id=int32", ids(1, 3, 5)),
    "the tokenizer": (
        lambda: rewrite("tokenizer.json", 'space": false', 'space": true '),
        "",
        "",
        [],
    ),
    "its options": (None, "tokenizer.json", "tokenizer.json --dtype uint16", []),
    "the order of files": (None, "filter in", "filter in --shuffle-files", []),
    "threads and processes": (None, "f.py:fix", "f.py:fix --processes 2 --threads 1", []),
}


@pytest.mark.slow
@pytest.mark.parametrize("what", CHANGES)
def test_stale_work_is_never_used(run, what):
    line = "filter in --where 'id > 0' then map --function f.py:fix"
    line += " then tokenize --tokenizer tokenizer.json"
    change, old, new, calls = CHANGES[what]
    run(line)
    change and change()
    found = run(line.replace(old, new))
    assert found == calls or (what == "the order of files" and found == ids(1, 3, 5))


@pytest.mark.slow
def test_another_version_of_dscli_starts_again(run, monkeypatch):
    run(FIX)
    monkeypatch.setattr(placing, "_software", lambda: "another")
    assert run(FIX) == ids(1, 3, 5)


@pytest.mark.slow
def test_a_new_file_that_changes_the_types_changes_all_results(run):
    line = "map tables --function f.py:fix -o out/a.jsonl"
    Path("tables").mkdir()
    Path("tables/a.csv").write_text("id,text,code\n1,A,7\n2,B,8\n")
    assert run(line) == [1, 2]
    Path("tables/b.csv").write_text("id,text,code\n3,C,9\n")
    assert run(line) == [3]
    Path("tables/c.csv").write_text("id,text,code\n4,D,007\n")
    assert run(line) == [1, 2, 3, 4]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_damaged_work_is_done_again(run, seed):
    run(FIX)
    draw = random.Random(seed)
    damaged, other = draw.sample(sorted(Path("work").iterdir()), 2)
    content = bytearray(damaged.read_bytes())
    at = draw.randrange(len(content))
    content[at] ^= 1 << draw.randrange(8)
    whole = damaged.read_bytes()
    damaged.write_bytes(
        [content, whole[:at], b"", whole + b"\0", other.read_bytes(), content][seed]
    )
    Path("work/mine.txt").write_text("mine")
    assert len(run(FIX)) == PER_FILE
    assert run.note.endswith("reused 2 of 3 partitions from work; 1 had been damaged")
    assert run(FIX) == [] and Path("work/mine.txt").exists()


@pytest.mark.slow
def test_a_kill_before_any_change_to_a_file_loses_nothing(run, inline):
    line = "filter in --where id%2 then tokenize --tokenizer tokenizer.json then shuffle"
    inline(f"{line} -o plain.tfrecord")
    line, step = f"{line} -o out/a.tfrecord --force --checkpoint work", 0
    while subprocess.call([os.sys.executable, "-c", KILLED, str(step := step + 1), line]):
        inline(line)
        assert Path("out/a.tfrecord").read_bytes() == Path("plain.tfrecord").read_bytes()
        shutil.rmtree("work"), shutil.rmtree("out")
    assert step > 8


KILLED = f"""
import sys; sys.path.insert(0, {str(Path(killed_at.__code__.co_filename).parents[1])!r})
from support.killing import killed_at
sys.exit(killed_at(int(sys.argv[1]), sys.argv[2]))
"""


@pytest.mark.slow
def test_real_runs_that_are_killed_again_and_again_come_to_an_end(inline):
    for number in range(6, 40):
        inline.jsonl(f"in/{number}.jsonl", records_of(number))
    words = f"{FIX} then dedup --near text then tokenize --tokenizer tokenizer.json then shuffle"
    inline(f"{words} -o plain.parquet")
    os.remove("calls")
    draw, kills = random.Random(0), 0
    while not Path("a.parquet").exists():
        kept = len(list(Path("work").glob("*.kept"))) + draw.randrange(1, 25)
        with start(*words.split(), "-o", "a.parquet", "--checkpoint", "work") as process:
            while process.poll() is None and len(list(Path("work").glob("*.kept"))) < kept:
                time.sleep(0.001)
            process.kill()
        kills += process.returncode == -signal.SIGKILL
    assert kills > 2 and Path("a.parquet").read_bytes() == Path("plain.parquet").read_bytes()
    assert len(Path("calls").read_text().split()) <= (37 + kills) * PER_FILE


@pytest.mark.slow
def test_two_runs_share_a_folder(inline):
    both = [start(*FIX.split(), "-o", f"{n}.jsonl", "--checkpoint", "work") for n in "ab"]
    assert [(each.communicate(), each.returncode)[1] for each in both] == [0, 0]
    assert Path("a.jsonl").read_bytes() == Path("b.jsonl").read_bytes() == inline(FIX).stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", ["big.jsonl", "big.parquet", "big.tfrecord"])
def test_a_large_file_is_several_partitions(run, inline, monkeypatch, name):
    monkeypatch.setattr(units, "_PIECE_BYTES", 150)
    inline.jsonl("all.jsonl", records := records_of(0, 600))
    if name.endswith("parquet"):
        pq.write_table(pa.Table.from_pylist(records), name, row_group_size=100)
    else:
        inline(f"concat all.jsonl -o {name}")
    line = f"map {name} --function f.py:fix then filter --where 'id != 555'"
    Path("fail-450").touch()
    run(line, code=4)
    os.remove("fail-450")
    assert 150 <= len(run(line)) <= 200


@pytest.mark.slow
def test_batches_stay_those_of_a_plain_run(run, inline):
    line = "map in --function f.py:totals --batch-size 30"
    assert run(line) == ids(1, 3, 5)
    inline.jsonl("in/7.jsonl", records_of(7))
    assert run(line) == ids(7)


@pytest.mark.slow
def test_skipped_records_are_told_again(run):
    line = "map in --function f.py:picky --skip-bad"
    run(line)
    assert run(line) == []
    assert json.loads(Path("r.json").read_text())["warnings"][0].startswith("map left out 6 ")


def test_a_class_is_made_once_and_ends_as_a_script_does(run):
    assert run("map in --function f.py:Logged") == [-1, *ids(1, 3, 5)]


def test_dropped_records_that_were_not_kept_are_found_again(run, inline):
    line = "filter in --where 'id % 2'"
    inline(f"{line} --checkpoint work")
    assert "reused 3 of 3" in inline(f"{line} --checkpoint work").stderr
    run(line)
    assert "reused 0 of 3" in run.note
    assert "reused 3 of 3" in inline(f"{line} --checkpoint work").stderr


def test_checks_judge_the_whole_stream(run, inline):
    inline.jsonl("in/7.jsonl", [{"id": 700, "text": "a", "late": 1}])
    run("filter in --where 'late is None'")
    line = "filter in --where 'lat is None' --checkpoint work"
    for _ in range(2):
        assert "no record has the field 'lat'" in inline(line, code=2).stderr


def test_what_cannot_be_known_is_refused(inline):
    told = inline("filter - --where id --checkpoint work", stdin='{"id": 1}', code=2).stderr
    assert "whether a pipe or a generator" in told
    with pytest.raises(dscli.UsageError, match="lambda"):
        dscli.read("in").map(lambda record: record).write("a.jsonl", checkpoint="work")
    with pytest.raises(dscli.UsageError, match="generator"):
        dscli.from_records(iter([1])).write("a.jsonl", checkpoint=Path("work"))
    assert not Path("work").exists()


def test_a_folder_of_texts_is_told_by_its_content(run):
    Path("texts").mkdir()
    for name in "ab":
        Path(f"texts/{name}.txt").write_text(f"the text {name}")
    line = "tokenize texts --from text:file --tokenizer tokenizer.json"
    for reused in "reused 0 of 1", "reused 1 of 1":
        run(line)
        assert reused in run.note
    rewrite("texts/a.txt", "the", "one")
    run(line)
    assert "reused 0 of 1" in run.note


@pytest.mark.slow
def test_on_a_bucket(run, inline, s3):
    run.folder = f"{s3.url}/work"
    inline(f"concat in --shards 3 -o {s3.url}/in/a.jsonl")
    line = f"map {s3.url}/in/ --function f.py:fix"
    assert run(line) == ids(1, 3, 5)
    assert run(line) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "step", ["fix", "picky --skip-bad", "totals --batch-size 25", "fix then dedup --near text"]
)
def test_a_cluster_and_one_machine_share_their_work(run, inline, cluster, step):
    (here := Path.cwd()).joinpath("tmp").mkdir()
    line = f"filter {here}/in --where 'id > 0' then map --function {here}/f.py:{step}"
    there = f"--cluster {cluster.scheduler.address} --tmp {here}/tmp"
    run.options = there
    assert run(line) == ids(1, 3, 5)
    inline.jsonl("in/7.jsonl", records_of(7))
    assert run(line) == ids(7)
    run.options = ""
    assert run(line) == []
