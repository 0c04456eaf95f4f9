import json
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from support.servers import Fault
from support.workdir import DSCLI

pytestmark = pytest.mark.usefixtures("no_new_processes")


def lines(count, seed=0):
    draw = random.Random(seed)
    return b"".join(
        b'{"id":%d,"text":"%s"}\n' % (n, draw.randbytes(40).hex().encode()) for n in range(count)
    )


@pytest.mark.mostly_slow(every=4)
@pytest.mark.parametrize("name", ["t.tfrecord.gz", "t.npy", "t.npz", "t.parquet"])
def test_a_bucket_gets_the_bytes_of_a_local_run_and_reads_them_back(cli, s3, name):
    records = [{"id": n, "x": [n, -n]} for n in range(100)]
    cli.jsonl("in.jsonl", records)
    cli(f"concat in.jsonl --shards 3 -o out/{name}")
    cli(f"concat in.jsonl --shards 3 -o {s3.url}/out/{name}")
    assert s3.contents() == {
        f"out/{each}": (cli / "out" / each).read_bytes() for each in cli.names("out")
    }
    assert cli(f"concat {s3.url}/out/{name}@3").records == records


@pytest.mark.slow
def test_a_folder_of_more_than_a_thousand_keys_costs_one_request_a_file(cli, s3):
    for number in range(1010):
        s3.put(f"many/part{number}.jsonl", b'{"id":%d}\n' % number if number % 101 == 100 else b"")
    assert [record["id"] for record in cli(f"concat {s3.url}/many").records] == list(
        range(100, 1010, 101)
    )
    s3.proxy.requests.clear()
    assert len(json.loads(cli(f"count --json {s3.url}/m*/part*").text)["files"]) == 1010
    assert len(s3.proxy.requests) <= 10 + 6


@pytest.mark.slow
def test_a_read_resumes_after_dropped_connections_and_server_errors(cli, s3):
    s3.put("a.jsonl", data := lines(20_000))
    s3.proxy.faults += [Fault("GET", 2, status=503), Fault("GET", 3, cut_after=400_000)]
    assert cli(f"concat {s3.url}/a.jsonl").stdout == data
    assert [fault.times for fault in s3.proxy.faults] == [0, 0]


def test_an_object_replaced_during_a_read_is_noticed(cli, s3):
    s3.put("a.jsonl", lines(20_000))
    s3.proxy.faults.append(
        Fault("GET", cut_after=400_000, then=lambda: s3.put("a.jsonl", lines(20_000, 1)))
    )
    assert "changed while" in cli(f"concat {s3.url}/a.jsonl -o b.jsonl", code=5).stderr
    assert cli.names() == []


@pytest.mark.parametrize("failing", ["PUT .*00002-of", "PUT .*dscli.json"])
def test_a_failed_write_leaves_no_object(cli, s3, failing):
    cli.npy("a.npy", np.arange(30))
    s3.proxy.faults.append(Fault(failing, status=403))
    assert "403" in cli(f"concat a.npy --shards 3 -o {s3.url}/t.tfrecord", code=5).stderr
    assert s3.contents() == {}


@pytest.mark.slow
def test_an_older_output_survives_a_failure_and_is_replaced_by_a_success(cli, s3):
    cli.tfrecord("good.tfrecord", [{"id": [n]} for n in range(30)])
    (cli / "bad.tfrecord").write_bytes((cli / "good.tfrecord").read_bytes()[:-3])
    cli(f"concat good.tfrecord --shard-records 10 -o {s3.url}/t.tfrecord")
    before = s3.contents()
    assert len(before) == 4
    cli(f"concat good.tfrecord --shards 3 -o {s3.url}/t.tfrecord", code=2)
    cli(f"concat {s3.url}/t.tfrecord@3 --shards 3 --force -o {s3.url}/t.tfrecord", code=2)
    cli(f"concat bad.tfrecord --shard-records 10 --force -o {s3.url}/t.tfrecord", code=3)
    assert s3.contents() == before
    cli(f"concat good.tfrecord good.tfrecord --shards 2 --force -o {s3.url}/t.tfrecord")
    assert list(s3.contents()) == [
        "_t~tfrecord@2.dscli.json",
        "t.tfrecord-00000-of-00002",
        "t.tfrecord-00001-of-00002",
    ]
    assert cli(f"count {s3.url}").text == "60\n"


@pytest.mark.slow
def test_an_interrupted_upload_is_cancelled(s3):
    words = [DSCLI, "concat", "-o", f"{s3.url}/t.jsonl"]
    with subprocess.Popen(words, stdin=subprocess.PIPE) as process:
        while not s3.unfinished_uploads():
            process.stdin.write(b'"%s"\n' % (b"x" * (4 << 20)))
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 143
    assert (s3.contents(), s3.unfinished_uploads()) == ({}, [])


def test_what_is_missing_is_named(cli, s3):
    s3.put("train.jsonl", b"1\n")
    assert "did you mean 'train.jsonl'" in cli(f"count {s3.url}/trian.jsonl", code=5).stderr
    assert "no such bucket" in cli("count s3://absent/a.jsonl", code=5).stderr
    assert "not a known scheme" in cli("count s4://a/b", code=2).stderr
    assert "write s3://" in cli("count s3a://a/b", code=2).stderr
    assert "write az://" in cli("count abfss://box@account.invalid/b", code=2).stderr


def test_errors_hold_no_credentials(cli, s3):
    s3.put("a.jsonl", b"1\n")
    document = (
        f"<Error><Code>InvalidAccessKeyId</Code><AWSAccessKeyId>{s3.key}</AWSAccessKeyId></Error>"
    )
    s3.proxy.faults.append(Fault("GET", 9, status=403, body=document.encode()))
    refused = cli(f"count {s3.url}/a.jsonl", code=5).stderr
    assert "InvalidAccessKeyId" in refused
    in_url = cli(f"count s3://{s3.key}:{s3.secret}@{s3.name}/a.jsonl", code=2).stderr
    assert f"{s3.url}/a.jsonl" in in_url
    assert s3.key not in refused + in_url and s3.secret not in refused + in_url


def test_a_profile_gives_the_keys_and_region(cli, s3, monkeypatch):
    s3.put("a.jsonl", b"1\n")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
        monkeypatch.delenv(name)
    (cli / "aws-credentials").write_text(
        "[lab]\naws_access_key_id=DUMMYLAB\naws_secret_access_key=dummy\n"
    )
    (cli / "aws-config").write_text("[profile lab]\nregion=eu-west-1\n")
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert cli(f"count {s3.url}/a.jsonl").text == "1\n"
    signed = s3.proxy.requests[-1].headers["authorization"]
    assert "Credential=DUMMYLAB/" in signed and "/eu-west-1/" in signed


@pytest.mark.parametrize(
    ("module", "words", "extra"),
    [
        ("obstore", "count s3://bucket/a", "remote"),
        ("tensorflow_io", "count hdfs://127.0.0.1/a", "tensorflow"),
    ],
)
def test_a_missing_extra_gives_the_install_command(module, words, extra):
    script = f"import sys; sys.modules['{module}'] = None; from dscli.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *words.split()], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert f'pip install ".[{extra}]"' in done.stderr


@pytest.mark.slow
def test_a_tfds_folder_is_written_joined_and_read(cli, s3):
    cli.jsonl("a.jsonl", [{"id": number} for number in range(10)])
    for split in ("train", "test"):
        for folder in ("ds", f"{s3.url}/ds"):
            cli(f"concat a.jsonl --tfds demo --as-split {split} --shards 2 -o {folder}")
    assert s3.contents() == {
        f"ds/{name}": (cli / "ds" / name).read_bytes() for name in cli.names("ds")
    }
    assert cli(f"concat {s3.url}/ds --split test[4:6]").records == [{"id": 4}, {"id": 5}]
    cli(f"check {s3.url}/ds --write-lock {s3.url}/ds.lock")
    cli(f"check {s3.url}/ds --lock {s3.url}/ds.lock")
