"""A failed run leaves no partial file under a final name, and an older output survives."""

import errno
import gzip
import itertools
import os
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from support.cases import FRAMES, GOOD, npy_header
from support.values import lines
from support.wire import frame, header
from support.workdir import ok, run, start

ROWS = b'{"id":1,"text":"some words to fill a batch"}\n' * 100_000
OLD = b'{"old":1}\n'


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def finish(process, stdin=None):
    out, err = process.communicate(stdin, timeout=120)
    assert b"Traceback" not in err
    return process.returncode, out, err.decode()


def limit(which, value):
    return lambda: resource.setrlimit(which, (value, value))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize(
    "output", [["out/t.tfrecord"], ["out/t.jsonl.gz", "--shard-records", "9000"]]
)
def test_a_signal_while_writing(number, output):
    ok("cat", "-o", *output, stdin=OLD)
    before = files_in("out")
    process = start("cat", "-o", *output, "--force")
    process.stdin.write(ROWS)
    process.stdin.flush()
    wait_until(lambda: any(path.stat().st_size for path in Path("out").glob(".*")))
    process.send_signal(number)
    process.wait(60)
    assert finish(process)[0] == (-number if number == signal.SIGKILL else 128 + number)
    after = files_in("out")
    if number == signal.SIGKILL:
        after = {name: data for name, data in after.items() if not name.startswith(".")}
    assert after == before
    assert ok("cat", "out").stdout == OLD


@pytest.mark.mostly_slow(every=6)
@pytest.mark.parametrize(
    "name", ["t.tfrecord", "t.jsonl", "t.npy", "t.npz", "t.parquet", "t.arrow"]
)
def test_a_full_disk(name):
    np.save("in.npy", np.random.default_rng(0).random((20_000, 8)))
    ok("cat", "-o", f"out/{name}", stdin=OLD)
    before = files_in("out")
    no_room = limit(resource.RLIMIT_FSIZE, 200_000)
    code, _, err = finish(
        start("cat", "in.npy", "-o", f"out/{name}", "--force", preexec_fn=no_room)
    )
    assert code == 5 and "File too large" in err
    assert files_in("out") == before


@pytest.mark.mostly_slow(every=4)
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(
    "command", [["count"], ["cat"], ["cat", "--to", "arrow"], ["cat", "--to", "npz"]]
)
def test_a_full_stdout(command):
    with open("/dev/full", "wb") as full:
        code, _, err = finish(start(*command, stdout=full), OLD)
    assert code == 5 and "No space left" in err


@pytest.mark.mostly_slow(every=5)
@pytest.mark.parametrize("to", ["jsonl", "tfrecord", "arrow", "npy", "parquet"])
def test_a_closed_pipe_is_a_silent_success(to):
    np.save("in.npy", np.random.default_rng(0).random((100_000, 8)))
    process = start("cat", "in.npy", "--to", to, "--float32")
    assert process.stdout.read(10)
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (0, b"")
    process.stdin.close()
    process.stderr.close()


def test_a_producer_killed_on_the_arrow_pipe():
    producer = start("cat", "--to", "arrow")
    consumer = start("cat", "-o", "out/t.jsonl", stdin=producer.stdout)
    producer.stdin.write(ROWS)
    producer.stdin.flush()
    producer.kill()
    code, _, err = finish(consumer)
    finish(producer)
    assert code == 3 and "<stdin>" in err and not Path("out").exists()


@pytest.mark.parametrize("data", [None, GOOD[:5], GOOD[:-3]], ids=["no file", "at once", "midway"])
def test_a_producer_that_fails_on_the_arrow_pipe(data):
    if data:
        Path("in.tfrecord").write_bytes(data)
    produced = run("cat", "in.tfrecord", "--to", "arrow")
    assert produced.code in (3, 5)
    assert run("count", stdin=produced.stdout).code == 3


def test_every_cut_of_the_arrow_pipe():
    whole = ok("cat", "--to", "arrow", stdin=GOOD).stdout
    # The last eight bytes are Arrow's own optional end, which follows our mark.
    for size in range(1, len(whole) - 8, 4):
        assert run("count", stdin=whole[:size]).code == 3, size


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("pair", [("data.jsonl", "link.jsonl"), ("link.jsonl", "data.jsonl")])
def test_an_output_that_is_an_input_through_a_link(link, pair):
    Path("data.jsonl").write_bytes(OLD)
    link("data.jsonl", "link.jsonl")
    result = run("take", "-n", 0, pair[0], "-o", pair[1], "--force")
    assert result.code == 2 and "input" in result.stderr
    assert files_in(".") == {"data.jsonl": OLD, "link.jsonl": OLD}


def test_an_input_is_safe_as_a_shard_a_linked_folder_stdin_or_stdout():
    ok("cat", "-o", "d/t.jsonl", "--shards", 2, stdin=OLD * 2)
    os.symlink("d", "e")
    before, shard = files_in("d"), "d/t-00001-of-00002.jsonl"
    assert run("cat", shard, "-o", "e/t.jsonl", "--shards", 2, "--force").code == 2
    assert run("cat", shard, "-o", "e/t.jsonl", "--shards", 3, "--force").code == 2
    with open(shard, "rb") as file:
        assert finish(start("take", "-n", 0, "-o", shard, "--force", stdin=file))[0] == 2
    with open(shard, "ab") as file:
        assert finish(start("cat", shard, stdout=file))[0] == 2
    assert files_in("d") == before


@pytest.mark.parametrize("shards", [2, 3])
@pytest.mark.parametrize("failing", [1, 2, 3])
def test_a_failed_rename_brings_the_older_shards_back(shards, failing, monkeypatch):
    ok("cat", "-o", "out/t.tfrecord", "--shards", 3, stdin=OLD * 3)
    before, calls, replace = files_in("out"), itertools.count(1), os.replace

    def unreliable(source, target):
        if next(calls) == failing:
            raise OSError(errno.EIO, "Input/output error")
        replace(source, target)

    monkeypatch.setattr(os, "replace", unreliable)
    assert run("cat", "-o", "out/t.tfrecord", "--shards", shards, "--force", stdin=GOOD).code == 5
    assert files_in("out") == before


def test_a_sidecar_whose_name_is_too_long_leaves_no_data_behind():
    assert run("cat", "-o", f"out/{'n' * 240}.tfrecord", stdin=OLD).code == 5
    assert not Path("out").exists()


@pytest.mark.skipif(not os.path.exists("/proc/self/oom_score"), reason="needs /proc")
def test_a_file_whose_size_is_not_reported_does_not_pass_for_empty():
    assert run("count", "/proc/self/oom_score").code == 5


CHANGES = {
    "cut between records": lambda data: data[: len(data) // 2],
    "emptied": lambda data: b"",
    "appended": lambda data: data + data,
    "replaced": lambda data: GOOD[: 2 * len(FRAMES[0])],
    "later record replaced": lambda data: data[: len(data) // 2] + FRAMES[0],
    "another format": lambda data: OLD * 2,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_file_that_no_longer_fits_its_sidecar(change):
    ok("cat", "-o", "t.tfrecord", stdin=lines([{"a": True}, {"a": False}]))
    Path("t.tfrecord").write_bytes(CHANGES[change](Path("t.tfrecord").read_bytes()))
    result = run("cat", "t.tfrecord")
    assert (
        result.code == 1
        and "_t~tfrecord.dscli.json" in result.stderr
        and "--no-sidecar" in result.stderr
    )
    assert run("cat", "t.tfrecord", "--no-sidecar").code == 0


def test_a_replaced_output_loses_its_stale_sidecar():
    ok("cat", "-o", "t.tfrecord", stdin=OLD)
    ok("cat", "-o", "t.tfrecord", "--force", "--no-sidecar", stdin=GOOD)
    assert ok("count", "t.tfrecord").records == [5]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "newer"),
        (lambda text: text[:-20], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace("int64", "int65"), "damaged"),
        (lambda text: text.replace('"records": 1', '"records": -1'), "damaged"),
        (lambda text: text.replace('"records": 1', '"records": Infinity'), "damaged"),
    ],
)
def test_a_sidecar_that_cannot_be_read(edit, cause):
    ok("cat", "-o", "t.tfrecord", stdin=OLD)
    sidecar = Path("_t~tfrecord.dscli.json")
    sidecar.write_text(edit(sidecar.read_text()))
    result = run("cat", "t.tfrecord")
    assert result.code == 3 and cause in result.stderr and "--no-sidecar" in result.stderr


def endless(start_bytes):
    """A small gzip file of 1 GiB of letters."""
    return gzip.compress(start_bytes) + gzip.compress(b"a" * 2**22) * 256


PAST_A_LIMIT = {
    "declared length": (lambda: header(2**31 - 1) + b"x", [], "truncated"),
    "declared length, compressed": (
        lambda: gzip.compress(header(2**31 - 1) + b"x"),
        [],
        "truncated",
    ),
    "record": (lambda: endless(header(2**31 + 1)), [], "--max-record-size"),
    "record, lower limit": (
        lambda: frame(bytes(1001)),
        ["--max-record-size", "1kB"],
        "--max-record-size",
    ),
    "record beyond memory": (lambda: endless(header(2**30)), [], "memory"),
    "line": (lambda: endless(b'"'), ["--max-record-size", "8MB"], "--max-record-size"),
    "line beyond memory": (lambda: endless(b'["'), [], "memory"),
    "nesting": (lambda: b"[" * 10**7, [], "256"),
    "fields": (lambda: lines({f"{n:064}": 1} for n in range(100_001)), [], "100,000"),
    "rows": (lambda: npy_header((2**50, 3)) + bytes(24), [], "truncated"),
    "row": (lambda: npy_header((1, 2**40)), [], "--max-record-size"),
    "declared row": (lambda: npy_header((1, 2**28)) + bytes(24), [], "truncated"),
    "empty rows": (lambda: npy_header((2**60, 0)), [], "limit"),
    "header": (lambda: b"\x93NUMPY\x02\0\xff\xff\xff\xff{", [], "limit"),
}


@pytest.mark.mostly_slow(every=14)
@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_under_a_memory_cap(name):
    make, options, cause = PAST_A_LIMIT[name]
    Path("in").write_bytes(make())
    capped = limit(resource.RLIMIT_DATA, 400 << 20)
    code, _, err = finish(
        start("cat", "in", "-o", "out/t.tfrecord", "--threads", 2, *options, preexec_fn=capped)
    )
    assert code == 3 and cause in err and "in: " in err and not Path("out").exists(), err


@pytest.mark.mostly_slow(every=2)
@pytest.mark.parametrize("opening", ["[", '{"a":'])
def test_nesting_at_the_limit_is_kept(opening, cli):
    line = '{"a":' + opening * 255 + "1" + ("]" if opening == "[" else "}") * 255 + "}\n"
    cli("cat -o t.tfrecord", stdin=line)
    assert cli("cat t.tfrecord").text == line
    assert "--cast" in cli("cat -o t.parquet", stdin=line, code=4).stderr


@pytest.mark.slow
def test_ten_thousand_shards_with_256_descriptors():
    Path("in.jsonl").write_bytes(lines({"id": n} for n in range(20_000)))

    def limited(*arguments):
        code, out, err = finish(start(*arguments, preexec_fn=limit(resource.RLIMIT_NOFILE, 256)))
        assert code == 0, err
        return out

    limited("cat", "in.jsonl", "-o", "out/t.tfrecord", "--shards", 10_000)
    assert len(os.listdir("out")) == 10_001
    mixed = limited("cat", "out/t.tfrecord@10000", "--cycle-length", 10_000, "--block-length", 1)
    assert mixed == lines({"id": n} for n in [*range(0, 20_000, 2), *range(1, 20_000, 2)])
