"""A kill or a second writer never leaves a mixture, and never loses an output."""

import errno
import json
import os
import resource
import shutil
import signal
import threading
from pathlib import Path

import pytest

import dscli
from dscli.reports.check import lock
from dscli.storage import commit, journal

from support.killing import every_kill, survives_kills, view
from support.racing import before_commit
from support.servers import Fault
from support.workdir import ok, run, start

JOURNAL = "_commit.lock.dscli.json"
STORED = Path(__file__).parents[1] / "data" / "formats" / "journal-v1"
OLD, NEW = ([{"id": n, "on": n % 2 == 0} for n in range(at, at + 6)] for at in (0, 10))


@pytest.fixture(autouse=True)
def inputs(inline):
    inline.jsonl("old.jsonl", OLD)
    inline.jsonl("new.jsonl", NEW)


def do(line):
    return ok(*line.split())


KILLED = {
    "a file and its sidecar": ("cat {} -o out/t.tfrecord", "", ["out/t.tfrecord", "out"]),
    "a set": (
        "cat {} -o out/t.jsonl --shards 2",
        "",
        ["out/t.jsonl@2", "out/t-*", "out", "out/t-00001-of-00002.jsonl"],
    ),
    "a set of another size": (
        "cat {} -o out/t.tfrecord",
        "--shards",
        ["out/t.tfrecord@2", "out/t.tfrecord@3", "out/*.tfrecord*", "out"],
    ),
    "parts": (
        "split {} --into a=1,b=1 -o out/{{split}}.jsonl",
        "",
        ["out/a.jsonl", "out/b.jsonl", "out"],
    ),
    "parts in folders": (
        "split {} --into a=1,b=1 -o out/{{split}}/t.jsonl",
        "",
        ["out/a", "out/b/t.jsonl", "out/*/t.jsonl"],
    ),
    "a TFDS folder": ("cat {} -o out/d --tfds d", "--shards", ["out/d", "out", "out/d/*-of-*"]),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "replacing"),
    [*((name, True) for name in KILLED), ("a file and its sidecar", False), ("a set", False)],
)
def test_a_kill_at_each_step(name, replacing):
    line, varies, readers = KILLED[name]
    if replacing:
        do(line.format("old.jsonl") + f" {varies} 3" * bool(varies))
    line = line.format("new.jsonl") + f" {varies} 2" * bool(varies) + " --force" * replacing
    assert survives_kills(line, *readers)[1] > 1


@pytest.mark.slow
def test_a_kill_of_a_shard_that_joins_its_set():
    do("cat old.jsonl -o out/t.tfrecord-00000-of-00002")
    line = "cat new.jsonl -o out/t.tfrecord-00001-of-00002"
    assert survives_kills(line, "out/t.tfrecord@2", "out/t.tf*")[0] == [OLD + NEW] * 2


@pytest.mark.slow
def test_a_kill_of_adopt():
    do("cat old.jsonl -o out/t.tfrecord --shards 2 --no-sidecar")
    survives_kills("adopt out --tfds d --scalars", "out", "out --split train")


def test_one_file_needs_no_journal():
    do("cat old.jsonl -o out/t.jsonl")
    assert survives_kills("cat new.jsonl -o out/t.jsonl --force", "out") == ([NEW], 0)


def killed_midway():
    do("cat old.jsonl -o out/t.jsonl --shards 3")
    do("cat old.jsonl -o out/other.jsonl")
    for _ in every_kill("cat new.jsonl -o out/t.jsonl --shards 3 --force"):
        if b"10" in Path("out/t-00000-of-00003.jsonl").read_bytes():
            return


@pytest.mark.mostly_slow(every=7)
@pytest.mark.parametrize(
    "line",
    [
        "count out/t.jsonl@3 --fast",
        "check out",
        "inspect out/t-00002-of-00003.jsonl",
        "cat out --no-sidecar --allow-missing",
        "cat out --plan",
        "cat link.jsonl",
        "cat x=out/t.jsonl@3",
    ],
)
def test_every_command_refuses(line):
    killed_midway()
    os.symlink("out/t-00002-of-00003.jsonl", "link.jsonl")
    result = run(*line.split(), code=5)
    assert "dscli recover " in result.stderr + result.text


@pytest.mark.slow
def test_other_files_stay_readable_and_the_next_writer_finishes():
    killed_midway()
    assert view("out/other.jsonl") == OLD
    assert "finished an earlier write" in do("cat old.jsonl -o out/third.jsonl").stderr
    assert view("out/t.jsonl@3") == NEW
    assert not [name for name in os.listdir("out") if name.startswith((".", "_"))]


@pytest.mark.slow
def test_recover_can_be_killed_too():
    killed_midway()
    os.rename("pristine", "first")
    for _ in every_kill("recover out"):
        assert view("out/t.jsonl@3") in ("recover out", NEW)
        dscli.recover("out")
        assert view("out/t.jsonl@3") == NEW
    assert dscli.recover("out") is False


@pytest.mark.slow
def test_a_journal_whose_staged_files_were_deleted_is_not_taken_for_finished():
    killed_midway()
    for path in Path("out").glob(".dscli-*"):
        path.unlink()
    assert "cannot be finished" in run("recover", "out", code=5).stderr
    assert view("out/t.jsonl@3") == "recover out"


def test_a_journal_of_version_1():
    shutil.copytree(STORED, "out")
    assert view("out") == "recover out"
    do("recover out")
    assert view("out") == NEW


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text.replace('"format_version": 1', '"format_version": 3'), "newer"),
        (lambda text: text.replace('"stale": [', '"stale": ["../old.jsonl"'), "out of the folder"),
        (lambda text: "[]\n", "damaged"),
    ],
)
def test_a_journal_that_cannot_be_used(edit, cause):
    killed_midway()
    Path("out", JOURNAL).write_text(edit(Path("out", JOURNAL).read_text()))
    for command in ("cat", "recover"):
        assert cause in run(command, "out", code=3).stderr
    assert Path("old.jsonl").exists()


def test_a_reader_waits_for_a_commit_that_is_running(monkeypatch):
    do("cat old.jsonl -o out/t.jsonl --shards 3")
    got, replace, pause, waits = [], os.replace, journal.Waiting.pause, threading.Event()
    reader = threading.Thread(target=lambda: got.extend(dscli.read("out")))

    def slow(source, target):
        replace(source, target)
        if not reader.ident:
            reader.start()
            assert waits.wait(60)

    monkeypatch.setattr(journal.Waiting, "pause", lambda *given: (waits.set(), pause(*given)))
    monkeypatch.setattr(os, "replace", slow)
    dscli.read("new.jsonl").write("out/t.jsonl", shards=3, force=True)
    reader.join()
    assert got == NEW


def test_a_failure_that_cannot_be_undone_leaves_its_journal(monkeypatch):
    do("cat old.jsonl -o out/t.jsonl --shards 3")
    replace, calls = os.replace, []

    def failing(source, target):
        if calls:
            raise OSError(errno.EIO, "Input/output error")
        calls.append(replace(source, target))

    with monkeypatch.context() as patched:
        patched.setattr(os, "replace", failing)
        result = run(*["cat", "new.jsonl", "-o", "out/t.jsonl", "--shards", "3", "--force"], code=5)
    assert "Input/output error" in result.stderr and "dscli recover" in result.stderr
    do(view("out"))
    assert view("out") == NEW


RACES = [
    ("-o out/t.jsonl", "-o out/t.jsonl"),
    ("-o out/t.tfrecord", "-o out/t.tfrecord"),
    ("-o out/t.jsonl --shards 2", "-o out/t.jsonl --shards 3"),
    ("-o out --tfds d", "-o out --tfds d --shards 2"),
]


@pytest.mark.parametrize(("slow", "quick"), RACES)
@pytest.mark.parametrize("force", [False, True])
def test_an_output_that_appears_meanwhile(slow, quick, force, monkeypatch):
    before_commit(monkeypatch, lambda: do(f"cat old.jsonl {quick}"))
    result = run(*f"cat new.jsonl {slow}{' --force' * force}".split(), code=0 if force else 2)
    assert force or "--force" in result.stderr
    assert view("out") == (NEW if force else OLD)
    assert not list(Path("out").glob(".*"))


@pytest.mark.parametrize(
    "line",
    [
        "cat t.tfrecord -o late --to jsonl",
        "index t.tfrecord -o late",
        "inspect t.tfrecord --html late",
    ],
)
@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_that_appears_at_the_last_moment(line, has_links, monkeypatch):
    do("cat old.jsonl -o t.tfrecord")
    link = os.link

    def late(source, target):
        Path("late").write_text("mine")
        if not has_links:
            raise OSError(errno.EPERM, "Operation not permitted")
        link(source, target)

    monkeypatch.setattr(os, "link", late)
    assert "appeared" in run(*line.split(), code=2).stderr
    assert Path("late").read_text() == "mine"


def test_a_lock_does_not_replace_a_file_that_appears_meanwhile(monkeypatch):
    table = lock.field_table
    monkeypatch.setattr(
        lock, "field_table", lambda *given: Path("late").write_text("mine") and table(*given)
    )
    assert "--force" in run("check", "old.jsonl", "--write-lock", "late", code=2).stderr
    assert Path("late").read_text() == "mine"


def test_a_split_that_appears_meanwhile_is_kept(monkeypatch):
    before_commit(monkeypatch, lambda: do("cat old.jsonl -o out --tfds d --as-split a"))
    do("cat new.jsonl -o out --tfds d --as-split b")
    assert view("out", "--split", "all") == OLD + NEW


@pytest.mark.parametrize("source", ["new.jsonl", "new.tfrecord"])
def test_a_split_with_other_features_is_refused(source, monkeypatch):
    do("cat new.jsonl -o new.tfrecord")
    before_commit(monkeypatch, lambda: do("cat old.jsonl --fields id -o out --tfds d --as-split a"))
    assert "features" in run("cat", source, "-o", "out", "--tfds", "d", code=4).stderr
    assert view("out") == [{"id": record["id"]} for record in OLD]


def test_adopt_keeps_a_split_that_appears_meanwhile(monkeypatch):
    do("cat old.jsonl -o out/train.tfrecord")
    before_commit(monkeypatch, lambda: do("cat new.jsonl -o out --tfds d --as-split b"))
    do("adopt out/train.tfrecord --tfds d")
    assert view("out", "--split", "train+b") == OLD + NEW


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "reader"),
    [
        ("-o out/t.tfrecord-0000{}-of-00006", "out/t.tfrecord@6"),
        ("-o out --tfds d --as-split s{}", "out --split all"),
    ],
)
def test_six_writers_share_their_metadata(output, reader):
    processes = [start("cat", "old.jsonl", *output.format(n).split()) for n in range(6)]
    assert [(each.communicate()[1], each.returncode) for each in processes] == [(b"", 0)] * 6
    assert view(*reader.split()) == OLD * 6


@pytest.mark.parametrize(
    "edit",
    [
        list.pop,
        lambda lengths: lengths.append("1"),
        lambda lengths: lengths.insert(0, lengths.pop() + "0"),
    ],
)
def test_adopt_mends_what_a_folder_misstates(edit):
    do("cat old.jsonl --shards 3 --tfds d -o out")
    do("cat new.jsonl --tfds d --as-split test -o out")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    info = json.loads(Path("out/dataset_info.json").read_text())
    edit(info["splits"][0]["shardLengths"])
    Path("out/dataset_info.json").write_text(json.dumps(info))
    assert run("adopt", "out", "--tfds", "d").code
    do("adopt out --tfds d --force")
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_adopt_does_not_pass_over_a_lost_shard():
    do("cat old.jsonl --shards 3 --tfds d -o out")
    os.unlink("out/d-train.tfrecord-00002-of-00003")
    assert "missing" in run(*["adopt", "out", "--tfds", "d", "--force"], code=5).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "output",
    ["{split}.npz", "{split}/t.tfrecord.gz", "{split}.npy --shards 2"],
)
def test_three_hundred_parts_with_few_descriptors(output, cli):
    records = [{"id": n} for n in range(3000)]
    cli.jsonl("many.jsonl", records)
    into = ",".join(f"p{n}=1" for n in range(300))
    cli(
        f"split many.jsonl --into {into} --consecutive -o out/{output}",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
    )
    got = view("out/*/*" if "/" in output else "out")
    assert got == (list(range(3000)) if "npy" in output else records)


def test_parts_that_wait_on_disk_keep_their_bytes(inline, monkeypatch):
    inline.jsonl("many.jsonl", ({"id": n, "text": "x" * 300} for n in range(12_000)))
    line = "split many.jsonl --into a=1,b=2,c=3,d=0,e=5,f=6 --by id --memory 1MB --shards 2 -o {}"
    inline(line.format("waited/{split}.arrow"))
    monkeypatch.setattr("dscli.writing.parts._MOST_OPEN_PARTS", 6)
    inline(line.format("open/{split}.arrow"))
    waited, direct = (
        {path.name: path.read_bytes() for path in Path(name).iterdir()}
        for name in ("waited", "open")
    )
    assert waited == direct and len(direct) == 12


@pytest.mark.parametrize(
    "line",
    [
        "cat old.jsonl --shards 1000000000 -o out/t.jsonl",
        "cat old.jsonl --shards 1000000000 -o out --tfds d",
        "split old.jsonl --into a=1,b=1 --shards 600000 -o out/{split}.jsonl",
        "repeat t.tfrecord --times 1000000000 --shard-records 1 -o out/t.jsonl",
    ],
)
def test_absurd_shard_options_are_refused(line):
    do("cat old.jsonl -o t.tfrecord")
    assert "limit is 1,000,000" in run(*line.split(), code=2).stderr
    assert not Path("out").exists()


@pytest.mark.slow
def test_a_kill_at_each_request_to_a_store(s3, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    readers = [f"{s3.url}/d", f"{s3.url}/d/t.tf*"]
    fatal = ["PUT .*_commit", "PUT .*00001-of", "POST .*delete"]
    for request in fatal:
        do(f"cat old.jsonl -o {s3.url}/d/t.tfrecord --shards 3 --force")
        process = start("cat", "-o", f"{s3.url}/d/t.tfrecord", "--shards", 2, "--force")
        kill = Fault(request, status=400, then=lambda: (process.kill(), process.wait()))  # noqa: B023
        s3.proxy.faults[:] = [kill]
        process.communicate(Path("new.jsonl").read_bytes())
        assert process.returncode == -signal.SIGKILL
        if "_commit" in request:
            assert list(map(view, readers)) == [OLD, OLD]
            continue
        assert set(map(view, readers)) == {f"recover {s3.url}/d"}
        do(f"recover {s3.url}/d")
        assert list(map(view, readers)) == [NEW, NEW]


def test_a_journal_from_another_machine_is_left_to_its_user(s3, monkeypatch):
    for path in STORED.iterdir():
        s3.put(f"d/{path.name}", path.read_bytes())
    monkeypatch.setattr(commit, "WRITER_PATIENCE", 0)
    monkeypatch.setattr(journal, "READER_PATIENCE", 0)
    for line in (f"cat {s3.url}/d", f"cat old.jsonl -o {s3.url}/d/u.tfrecord"):
        assert "if its run has ended" in run(*line.split(), code=5).stderr
    do(f"recover {s3.url}/d")
    assert view(f"{s3.url}/d") == NEW


@pytest.mark.parametrize("name", ["t.jsonl", "t.tfrecord", "t.jsonl --shards 2"])
def test_an_object_that_appears_meanwhile(s3, name, monkeypatch):
    before_commit(monkeypatch, lambda: do(f"cat old.jsonl -o {s3.url}/{name}"))
    run(*f"cat new.jsonl -o {s3.url}/{name}".split(), code=2)
    assert view(s3.url) == OLD
    assert not [key for key in s3.contents() if key.startswith((".", "_commit"))]


def test_an_object_that_appears_at_the_last_moment(s3):
    s3.proxy.faults.append(Fault("PUT .*t.jsonl", then=lambda: s3.put("t.jsonl", b"1\n")))
    assert "appeared" in run("cat", "new.jsonl", "-o", f"{s3.url}/t.jsonl", code=2).stderr
    assert s3.contents() == {"t.jsonl": b"1\n"}


def test_a_store_without_the_right_to_delete(s3):
    s3.proxy.faults.append(Fault("DELETE|POST .*delete", times=99, status=403))
    for name in ("a", "b"):
        do(f"cat old.jsonl -o {s3.url}/{name}.tfrecord --shards 2")
    assert view(s3.url) == OLD * 2


def test_a_store_without_conditional_writes(s3):
    s3.proxy.faults.append(Fault("PUT .*_commit", status=400))
    assert "400" in run("cat", "old.jsonl", "-o", f"{s3.url}/t.tfrecord", code=5).stderr
    s3.proxy.faults.append(Fault("PUT .*_commit", status=501))
    do(f"cat old.jsonl -o {s3.url}/t.tfrecord")
    assert view(s3.url) == OLD
