"""dscli reading and writing through tensorflow-io's file systems."""

import os
import subprocess
import sys

import pytest

import dscli
from dscli.runtime.errors import DataError, StorageError

from support.servers import Fault, FileServer

DATA = b"".join(b'{"id":%d}\n' % number for number in range(200_000))


@pytest.fixture(autouse=True)
def through_tensorflow_io(monkeypatch):
    monkeypatch.setenv("DSCLI_STORAGE", "tensorflow-io")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def web():
    with FileServer().running() as server:
        server.files["a.jsonl"] = DATA
        yield server


def test_the_command_reads_a_url_and_says_nothing_else(web):
    url = f"http://me:SECRET@{web.host}/a.jsonl?sig=SECRET"
    done = subprocess.run([sys.executable, "-m", "dscli", "concat", url], capture_output=True)
    assert (done.returncode, done.stderr, done.stdout) == (0, b"", DATA)
    assert not any("dscli" in request.headers.get("user-agent", "") for request in web.requests)


def test_a_dropped_connection_is_survived(web):
    dataset = dscli.read(f"{web.url}/a.jsonl")
    web.faults.append(Fault("GET", cut_after=100_000))
    assert dataset.count() == 200_000
    assert web.faults[0].times == 0


def test_a_changed_file_is_noticed(web):
    dataset = dscli.read(f"{web.url}/a.jsonl")
    web.files["a.jsonl"] += b"{}\n"
    with pytest.raises(StorageError, match="changed"):
        dataset.count()


def test_a_missing_file_is_named_without_credentials(web):
    with pytest.raises(StorageError, match=r"absent\.jsonl") as raised:
        dscli.read(f"http://me:SECRET@{web.host}/absent.jsonl?sig=SECRET")
    assert "SECRET" not in str(raised.value)


def test_shards_are_written_listed_and_kept_through_a_failure(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(DATA)
    (tmp_path / "bad.jsonl").write_bytes(DATA + b"{]\n")
    output = f"file://{tmp_path}/through/t.tfrecord"
    dscli.read(tmp_path / "a.jsonl").write(tmp_path / "local" / "t.tfrecord", shards=3)
    dscli.read(tmp_path / "a.jsonl").write(output, shards=3)
    with pytest.raises(DataError):
        dscli.read(tmp_path / "bad.jsonl").write(output, shard_records=1000, force=True)
    names = sorted(os.listdir(tmp_path / "local"))
    assert sorted(os.listdir(tmp_path / "through")) == names
    for name in names:
        assert (tmp_path / "through" / name).read_bytes() == (
            tmp_path / "local" / name
        ).read_bytes()
    assert dscli.read(f"{output}@3").count() == dscli.read(f"{output}*").count() == 200_000
