"""No file of a run is more readable than its source, or than what it replaces or joins."""

import os
import stat
from pathlib import Path

import pytest

import dscli
from dscli.storage import local

from support.workdir import ok


@pytest.fixture(autouse=True)
def inputs(inline):
    before = os.umask(0o022)
    for name, mode in (("open", 0o644), ("private", 0o600), ("team", 0o640)):
        inline.jsonl(f"{name}.jsonl", [{"t": "a b", "on": True}] * 2).chmod(mode)
    yield
    os.umask(before)


@pytest.fixture
def staged(monkeypatch):
    """The mode that each staged file is made with."""
    modes, make = set(), local._TemporaryFile.__init__

    def watched(self, *arguments):
        make(self, *arguments)
        modes.add(mode_of(self.path))

    monkeypatch.setattr(local._TemporaryFile, "__init__", watched)
    return modes


def do(line):
    return ok(*line.split())


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def written():
    return [path for path in Path("out").rglob("*") if path.is_file()]


def modes():
    return set(map(mode_of, written()))


OUTPUTS = [
    "cat {} -o out/t.jsonl",
    "cat {} -o out/t.tfrecord --shards 2",
    "cat {} -o out --tfds d",
    "split {} --into a=1,b=1 -o out/{{split}}/t.npz",
]
OTHERS = [
    "dedup {} --near t --report out/r.jsonl -o out/t.jsonl",
    "inspect {} --html out/page.html --write-stats out/stats.json",
    "check {} --write-lock out/data.lock",
    "extract {} --field t -o out/{{index}}/t.txt",
]


@pytest.mark.parametrize("line", OUTPUTS + OTHERS)
@pytest.mark.parametrize(
    ("sources", "mode"),
    [("open.jsonl", 0o644), ("open.jsonl private.jsonl", 0o600), ("team.jsonl", 0o640)],
)
def test_a_new_output_has_the_readers_of_its_sources(line, sources, mode, staged):
    do(line.format(sources))
    assert modes() == {mode} and staged <= {mode}


@pytest.mark.parametrize("line", OUTPUTS + OTHERS)
@pytest.mark.parametrize(
    ("source", "before", "after"),
    [("open", 0o600, 0o600), ("open", 0o664, 0o664), ("private", 0o644, 0o600)],
)
def test_a_replacement(line, source, before, after, staged):
    do(line.format("open.jsonl"))
    for path in written():
        path.chmod(before)
    staged.clear()
    do(line.format(f"{source}.jsonl").replace("--shards 2", "--shards 3") + " --force")
    assert modes() == {after} and staged <= {0o600}


@pytest.mark.parametrize("line", OUTPUTS)
def test_an_append(line, staged):
    do(line.format("open.jsonl"))
    for path in written():
        path.chmod(0o640)
    staged.clear()
    do(line.format("open.jsonl") + " --append")
    assert modes() == {0o640} and staged == {0o600}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("out/t.tfrecord", "out/t.tfrecord --shards 2 --force"),
        ("out/t.tfrecord-00000-of-00002", "out/t.tfrecord-00001-of-00002"),
        ("out --tfds d", "out --tfds d --as-split test"),
    ],
)
def test_a_file_under_a_new_name(first, second):
    do(f"cat private.jsonl -o {first}")
    do(f"cat open.jsonl -o {second}")
    assert modes() == {0o600}


def test_a_private_split_leaves_the_others_readable():
    do("cat open.jsonl -o out --tfds d")
    do("cat private.jsonl -o out --tfds d --as-split test")
    private = [path.name for path in written() if mode_of(path) == 0o600]
    assert private == ["d-test.tfrecord-00000-of-00001"]


def test_groups():
    others = [65534] if os.geteuid() == 0 else [*set(os.getgroups()) - {os.getegid()}]
    if not others:
        pytest.skip("this user has only one group")
    os.chown("team.jsonl", -1, others[0])
    do("cat team.jsonl -o copy.jsonl")
    assert mode_of("copy.jsonl") == 0o600
    do("cat open.jsonl -o out/t.tfrecord --shards 1")
    for path in written():
        os.chown(path, -1, others[0]), path.chmod(0o640)
    do("cat open.jsonl -o out/t.tfrecord --append")
    assert {(mode_of(path), path.stat().st_gid) for path in written()} == {(0o640, others[0])}


@pytest.mark.slow
def test_a_cluster_s_folders(cluster, monkeypatch):
    made, mkdir = [], os.mkdir

    def watched(path, *mode):
        mkdir(path, *mode)
        made.extend([mode_of(path)] * (".dscli-" in str(path)))

    monkeypatch.setattr(os, "mkdir", watched)
    data = dscli.read(Path("private.jsonl").resolve(), settings=dscli.Settings(cluster=cluster))
    data.dedup(near="t", report="out/r.jsonl").write("out/t.tfrecord", shards=2)
    assert set(made) == {0o700} and modes() == {0o600}
    assert len(Path("out/r.jsonl").read_text().splitlines()) == 1
