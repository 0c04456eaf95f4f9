"""All that a run writes commits together, and replaces the whole of an older output."""

import errno
import os
import shutil
from pathlib import Path

import pytest

import dscli
from dscli.layouts import destination

from support.killing import survives_kills, view
from support.racing import before_commit
from support.servers import Fault
from support.workdir import ok, run

STORED = Path(__file__).parents[1] / "data" / "formats" / "journal-v2"
OLD, NEW = (
    [{"t": word, "n": n, "d": "ab"[n % 2]} for n in range(first, 4)]
    for word, first in (("old", 1), ("new", 0))
)


@pytest.fixture(autouse=True)
def inputs(inline):
    inline.jsonl("old.jsonl", OLD)
    inline.jsonl("new.jsonl", NEW)


def do(line, code=0):
    return run(*line.split(), code=code)


def contents(folder="out"):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


DEDUP = "dedup {}.jsonl --near t --report out/r.jsonl"


@pytest.mark.parametrize(
    "end",
    [
        "concat",
        "concat -o out/t.tfrecord --force",
        "concat -o out/t.parquet --append",
        "count",
        "count --by z",
        "check",
        "inspect --all",
        "inspect --html out/page.html --force",
        "extract --field t -o out/{index}.txt --force",
    ],
)
def test_a_report_commits_with_the_run(end):
    do(f"{DEDUP.format('old')} then select --set z=1/n then {end}")
    before = contents()
    assert before["r.jsonl"].count(b"\n") == 2
    do(f"{DEDUP.format('new')} then select --set z=1/n then {end}", 4)
    assert contents() == before


def test_a_report_from_python():
    def data(name):
        return dscli.read(f"{name}.jsonl").dedup(near="t", report="r.jsonl")

    assert list(data("old")) == OLD[:1]
    with pytest.raises(dscli.TypeConflictError):
        data("new").select(set={"z": "1/n"}).write("t.jsonl")
    assert len(view("r.jsonl")) == 2
    assert len(data("new").indexed(cache="cache")) == 1
    assert len(view("r.jsonl")) == 3


@pytest.mark.slow
def test_a_kill_leaves_the_report_of_the_output():
    line = "dedup {}.jsonl --near t --report out/r/r.jsonl -o out/t.jsonl --force"
    do(line.format("old"))
    assert survives_kills(line.format("new"), "out/t.jsonl", "out/r/r.jsonl")[1]


@pytest.mark.parametrize("report", ["{}/r.jsonl", "r.jsonl"])
def test_a_report_beside_an_output_on_a_store(s3, report):
    report = report.format(s3.url)
    do(f"dedup old.jsonl --near t --report {report} -o {s3.url}/d/t.jsonl")
    assert (view(f"{s3.url}/d"), len(view(report))) == (OLD[:1], 2)


def test_a_page_and_statistics_commit_together(monkeypatch):
    before_commit(monkeypatch, lambda: Path("out/page.html").write_text("mine"))
    do("inspect old.jsonl --html out/page.html --write-stats out/stats.json", 2)
    assert contents() == {"page.html": b"mine"}


@pytest.mark.parametrize(
    "line",
    [
        "split old.jsonl --into a=1,b=1 -o out/{split}.jsonl",
        "split old.jsonl --into c=1,d=1 -o out/{split}/../t.jsonl",
        "split old.jsonl --into a=1,b=1 -o out/{split}/t.jsonl --shards 2",
        "dedup old.jsonl --near t --report out/t.jsonl -o out/../out/t.jsonl",
        "dedup old.jsonl --near t --report out/t-00000-of-00001.jsonl -o out/t.jsonl --shards 1",
        "dedup old.jsonl --near t --report out/dataset_info.json -o out --tfds d",
        "dedup old.jsonl --near t --report out/r then dedup --near d --report out/r",
        "dedup old.jsonl --near t --report out/0 then extract --field t -o out/{index}",
        "inspect old.jsonl --html out/a.jsonl --write-stats out/b.jsonl",
    ],
)
def test_two_outputs_cannot_be_one_file(line):
    os.makedirs("out/a"), os.symlink("a", "out/b"), os.symlink("a.jsonl", "out/b.jsonl")
    assert "would be one file" in do(line, 2).stderr
    assert contents() == {}


def test_names_that_differ_in_case(monkeypatch):
    line = "split old.jsonl --into a=1,A=1 -o out/{split}.jsonl"
    if not os.path.exists("OLD.jsonl"):
        do(line)
        assert sorted(contents()) == ["A.jsonl", "a.jsonl"]
        monkeypatch.setattr(destination, "_ignores_case", lambda *paths: True)
    assert "would be one file" in do(f"{line} --force", 2).stderr


@pytest.mark.parametrize("name", ["t.jsonl", "t.tfrecord", "t.csv.gz"])
@pytest.mark.parametrize(("first", "second"), [("", "--shards 2"), ("--shards 2", "")])
def test_a_file_and_a_set_replace_each_other(name, first, second):
    do(f"cat old.jsonl --ordered -o out/{name} {first}")
    assert "--force" in do(f"cat new.jsonl -o out/{name} {second}", 2).stderr
    do(f"cat new.jsonl -o out/{name} {second} --force")
    do(f"cat new.jsonl -o fresh/{name} {second}")
    assert contents() == contents("fresh")


def test_a_set_may_be_made_beside_its_source():
    do("cat old.jsonl -o out/t.jsonl")
    do("cat out/t.jsonl -o out/t.jsonl --shards 2 --force")
    assert view("out/t.jsonl") == view("out/t.jsonl@2") == OLD


EXTRACT = "extract {}.jsonl --field t -o {}/{{d}}/{{n}}.txt --force"


@pytest.mark.slow
@pytest.mark.parametrize("replacing", [False, True])
def test_a_killed_extract(replacing):
    if replacing:
        do(EXTRACT.format("old", "out"))
    readers = "out --from text:file", "out/a --from files", "out/b/*.txt --from text:file"
    assert survives_kills(EXTRACT.format("new", "out"), *readers)[1]


@pytest.mark.parametrize("step", range(7))
def test_an_extract_that_fails_midway(step, monkeypatch):
    do(EXTRACT.format("old", "out"))
    before, replace, steps = contents(), os.replace, iter(range(100))

    def failing(source, target):
        if next(steps) == step:
            raise OSError(errno.EIO, "Input/output error")
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)
    do(EXTRACT.format("new", "out"), 5)
    assert contents() == before


def test_extract_to_one_file_by_two_names():
    os.makedirs("out/a"), os.symlink("a", "out/b")
    assert "twice" in do("extract old.jsonl --field t -o out/{d}/x.txt", 4).stderr


@pytest.mark.slow
def test_extract_to_a_store(s3):
    for fault in ("PUT .*dscli-.*3.txt", "PUT .*/b/3.txt"):
        s3.proxy.faults[:] = [Fault(fault, status=400)]
        do(EXTRACT.format("old", s3.url), 5)
        assert s3.contents() == {}
    do(EXTRACT.format("old", s3.url))
    s3.proxy.faults.append(Fault("PUT .*/b/3.txt", status=400))
    assert "dscli recover" in do(EXTRACT.format("new", s3.url), 5).stderr
    assert view(f"{s3.url}/b", "--from", "files").startswith("recover")
    ok("recover", s3.url)
    assert s3.contents() == dict.fromkeys(["a/0.txt", "a/2.txt", "b/1.txt", "b/3.txt"], b"new")


def test_a_journal_of_version_2():
    shutil.copytree(STORED, "out")
    assert view("out", "--from", "text:file") == "recover out"
    do("recover out")
    assert contents() == {"0.txt": b"new", "1.txt": b"new"}
