"""The cache: keyed, whole or absent, built once, and rebuilt if it is damaged."""

import logging
import os
import pickle
import random
import resource
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import dscli
from dscli.loading.cache import Cache

from support.stored_forms import COUNT, exact, records
from support.values import lines
from support.workdir import DSCLI


@pytest.fixture
def dataset():
    """It has an entry of each kind."""
    Path("a.jsonl").write_bytes(lines(records()))
    plain = dscli.read("a.jsonl")
    plain.write("a.jsonl.gz")
    return dscli.read(["a.jsonl", "a.jsonl.gz"]).concat(plain.batch(2).unbatch()).shuffle()


def entries(folder="cache"):
    return {path.name: path.stat().st_ino for path in Path(folder).iterdir()}


def test_it_lies_under_the_cache_home_and_is_used_again(dataset, monkeypatch, tmp_path, caplog):
    caplog.set_level(logging.INFO, "dscli")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    before = set(os.listdir())
    dataset.indexed()
    made = entries("home/dscli")
    assert sorted(name.partition("-")[0] for name in made) == ["copy", "files", "order"]
    assert set(os.listdir()) == {*before, "home"} and caplog.text.count("gets a copy") == 2
    list(pickle.loads(pickle.dumps(dataset.indexed())))
    assert entries("home/dscli") == made and caplog.text.count("gets a copy") == 2


def test_it_is_keyed_by_the_plan_and_each_files_time():
    def ids(where, **options):
        source = dscli.read("a.jsonl.gz", **options).filter(where).indexed("cache")
        return [exact(record["id"]) for record in source]

    def store(rows, time):
        dscli.from_records(rows).write("new.jsonl.gz", force=True)
        Path("a.jsonl.gz").write_bytes(Path("new.jsonl.gz").read_bytes())
        os.utime("a.jsonl.gz", ns=(time, time))

    store([{"id": 1}, {"id": 2}, {"id": None}], 1)
    one, two = ids("id == 1"), ids("id == 2")
    assert len(one) == len(two) == 1 and one != two
    assert ids("id == 2", fill={"id": 2}) == two * 2 != ids("id == 2", fill={"id": 2.0})
    store([{"id": 2}, {"id": 2}, {"id": None}], 2)
    assert ids("id == 2") == two * 2


@pytest.mark.parametrize("name", ["a.jsonl", "a.tfrecord", "a.npy"])
def test_an_index_takes_at_most_16_bytes_a_record(name):
    dscli.from_records({"id": range(20_000), "x": range(20_000)}).write(name)
    source = dscli.read(name).filter("id >= 0").shuffle().select("id").take(skip=1).indexed("cache")
    assert sum(path.stat().st_size for path in Path("cache").iterdir()) < 16 * len(source) + 600


@pytest.mark.slow
def test_a_damaged_entry_is_rebuilt(dataset, seeds):
    wanted = list(map(exact, dataset))
    for seed in seeds(30):
        rng, live = random.Random(seed), dataset.indexed("cache")
        for path in rng.sample(sorted(Path("cache").iterdir()), rng.randint(1, 3)):
            data = bytearray(path.read_bytes())
            data[rng.choice([rng.randrange(len(data)), -rng.randrange(1, 200)])] ^= 1 << seed % 8
            path.write_bytes(rng.choice([data, data, data[: len(data) // 2], b""]))
            os.utime(path, ns=(seed, seed))
        for source in rng.sample([lambda: live, lambda: dataset.indexed("cache")], 2):  # noqa: B023
            assert list(map(exact, source())) == wanted, seed


def test_an_entry_of_another_version_or_key_is_not_used():
    built = []

    def open_entry(key):
        return Cache("cache").entry(key, lambda writer: built.append(key) or {"of": key})

    open_entry("a")
    shutil.copy("cache/a.v2", "cache/b.v2")
    data = Path("cache/a.v2").read_bytes()
    assert data.endswith(b"\2\0\0\0dscliidx")
    Path("cache/a.v2").write_bytes(data[:-12] + b"\3\0\0\0dscliidx")
    assert [open_entry(key).facts["of"] for key in "abab"] == list("abab") and built == list("aab")


def test_it_may_be_deleted(dataset):
    source = dataset.indexed("cache")
    shutil.rmtree("cache")
    for each in source, pickle.loads(pickle.dumps(source)):
        assert list(map(exact, each)) == list(map(exact, dataset))


def test_of_those_who_start_together_one_builds():
    started, built = threading.Barrier(6), []

    def build(writer):
        built.append(threading.Event().wait(0.1))
        return {"count": len(built)}

    def rank(number):
        started.wait()
        return Cache("cache").entry("key", build).facts["count"]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(rank, range(6))) == [1] * 6
    assert list(entries()) == ["key.v2"]


KILLED = """
import os
from dscli.loading.cache import Cache
Cache("cache").entry("key", lambda writer: (writer.add_data(b"half"), os.kill(os.getpid(), 9)))
"""


def test_a_killed_builder_leaves_no_entry_and_blocks_no_one():
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -9
    assert "key.v2" not in entries()
    assert Cache("cache").entry("key", lambda writer: {"whole": True}).facts["whole"]
    assert list(entries()) == ["key.v2"]


def test_a_cache_that_cannot_be_written_is_named(dataset):
    Path("file").touch()
    with pytest.raises(dscli.StorageError, match=r"cannot write to the cache: .* with cache="):
        dataset.indexed("file/cache")
    with pytest.raises(dscli.UsageError, match="cache= must name a local folder"):
        dataset.indexed("s3://bucket/cache")
    dscli.from_records({"id": range(9)}).write("a.npy")
    assert dscli.read("a.npy").indexed("file/cache")[8] == 8  # it needs no index


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_a_full_cache_is_named_and_left_clean(name):
    dscli.from_records({"id": range(200_000)}).write(name)
    dataset, limits = dscli.read(name), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, limits[1]))
    try:
        with pytest.raises(dscli.StorageError, match=r"cannot write to the cache: .* with cache="):
            dataset.indexed("cache")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert entries() == {}


def test_a_pipe_is_copied_for_its_process_alone(dataset):
    with subprocess.Popen([DSCLI, "cat", "a.jsonl"], stdout=subprocess.PIPE) as writer:
        source = dscli.read(f"/dev/fd/{writer.stdout.fileno()}").map(dict).indexed("cache")
    assert (len(source), source[7]["id"], entries()) == (COUNT, 7, {})


def test_an_index_that_waits_on_disk_is_whole(monkeypatch):
    monkeypatch.setattr("dscli.loading.cache._MOST_HELD", 100)
    for name in "ab":
        Path(f"{name}.jsonl").write_text("".join(f'{{"{name}":{n}}}\n' for n in range(500)))
    dataset = dscli.read(["a.jsonl", "b.jsonl"]).shuffle()
    assert list(dataset.indexed("cache")) == list(dataset)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_only_its_owner_can_read_it(name):
    dscli.from_records({"id": range(9)}).write(name)
    before = os.umask(0)
    try:
        dscli.Loader(dscli.read(name).shuffle(), 3, cache="cache")
    finally:
        os.umask(before)
    assert Path("cache").stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in Path("cache").iterdir()} == {0o600}


def test_it_may_be_deleted_while_an_entry_is_built(monkeypatch):
    monkeypatch.setattr("dscli.loading.cache._MOST_HELD", 100)

    def build(writer):
        shutil.rmtree("cache")
        with writer.section() as place:
            writer.add_index(np.arange(50))
        return {"place": place}

    entry = Cache("cache").entry("key", build)
    assert entry.array(entry.facts["place"], np.int64).tolist() == list(range(50))


def test_a_warning_comes_again_from_the_cache():
    Path("a.jsonl").write_bytes(lines(records()))
    Path("b.jsonl").write_bytes(lines(records(count=2)))
    dataset, heard = dscli.read("a.jsonl").mix(dscli.read("b.jsonl")), []
    for _ in range(2):
        with pytest.warns(dscli.DscliWarning, match=r"b\.jsonl\) ran dry") as caught:
            dataset.indexed("cache")
        heard.append([str(each.message) for each in caught])
    assert heard[0] == heard[1] and len(heard[0]) == 1


def test_a_file_that_is_rewritten_with_its_old_time_is_copied_anew():
    Path("a.txt").write_text("old\n")
    before = os.stat("a.txt")
    assert dscli.read("a.txt", format="text").indexed("cache")[0] == {"text": "old"}
    while os.stat("a.txt").st_ctime_ns == before.st_ctime_ns:  # the clock has ticks
        Path("a.txt").write_text("new\n")
    os.utime("a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert dscli.read("a.txt", format="text").indexed("cache")[0] == {"text": "new"}
