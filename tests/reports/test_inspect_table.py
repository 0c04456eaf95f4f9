"""What `inspect` draws on a terminal."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
import unicodedata
from contextlib import suppress

import numpy as np
import pytest

import dscli
from dscli.reports.inspect.drawing import drawn

from support.workdir import DSCLI

STYLE = re.compile(r"\x1b\[[0-9;]*m")
NASTY = "\x1b]0;owned\x07\x1b[2J\x9b31m\u202e[bold red]x[/]\r\n"


def on_terminal(cli, *words, columns=80, **env):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    inherited = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "COLUMNS", "LINES")}
    process = subprocess.Popen(
        [DSCLI, "inspect", *words],
        cwd=cli.path,
        env={**inherited, "TERM": "xterm", **env},
        stdin=theirs,
        stdout=theirs,
        stderr=subprocess.DEVNULL,
    )
    os.close(theirs)
    output = b""
    with suppress(OSError):
        while chunk := os.read(ours, 1 << 16):
            output += chunk
    os.close(ours)
    assert process.wait() == 0
    return output.decode().replace("\r\n", "\n")


def widest(text):
    lines = STYLE.sub("", text).splitlines()
    return max(sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in line) for line in lines)


def test_the_table_tells_what_each_field_holds(cli):
    jpeg = b"\xff\xd8\xff\xe0" + bytes(48_000)
    records = [{"id": i, "image": jpeg, "pet": "cat" if i % 4 else "dog"} for i in range(20)]
    records[0]["rare"] = float("nan")
    cli.tfrecord("d.tfrecord", records)
    text = cli("inspect d.tfrecord").text
    assert "20 records · 4 fields · tfrecord" in text and "Read every record." in text
    assert re.search(r"^id +int64\[1\] +100% +0 … 19 · mean 9.5 .*▇{10}$", text, re.M)
    assert re.search(r"^image +bytes\[1\] +100% +JPEG, 48 kB$", text, re.M)
    assert re.search(r'^pet .* "cat" \(75%\) · "dog" \(25%\)$', text, re.M)
    assert re.search(r"^rare +float32\[1\] +5% +1 NaN", text, re.M)
    assert '{id: [1], image: [<JPEG, 48 kB>], pet: ["cat"]}' in text


def test_it_says_what_is_sampled(cli):
    cli.npy("d.npy", np.arange(20_000))
    first, whole = (" ".join(cli(f"inspect d.npy {more}").text.split()) for more in ("", "--all"))
    assert "20,000 records" in first and "Read the first 1,000 records" in first
    assert "Read every record" in whole and "random sample of 5,000 records" in whole


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize("columns", [40, 80, 110])
def test_it_fits_the_terminal(cli, columns):
    record = {"长" * 70: "漢字" * 200, "deep": {"er" * 20: [[[[[[[[1.5] * 9]]]]]]]}, "n": 2**63 - 1}
    for shard in range(2):
        cli.jsonl(f"{'folder' * 20}/{shard}{'name' * 30}.jsonl", [record, {"n": -(2**63)}])
    assert widest(on_terminal(cli, "folder" * 20, columns=columns)) == columns


def test_data_cannot_command_the_terminal(cli):
    for shard in "ab":
        cli.jsonl(
            f"d/{shard}\x1b[2J.jsonl", [{NASTY: NASTY, "a": {NASTY: [NASTY]}, "b": "[red]x"}] * 3
        )
    text = STYLE.sub("", on_terminal(cli, "d"))
    assert text.replace("\n", "").isprintable()
    assert r"\x1b]0;owned\x07" in text and '"[red]x"' in text
    assert cli("inspect d --json").text.replace("\n", "").isprintable()


def test_colour_is_for_terminals_that_want_it(cli):
    cli.jsonl("d.jsonl", [{"a": 1}, {"a": 2}])
    coloured, plain = on_terminal(cli, "d.jsonl"), on_terminal(cli, "d.jsonl", NO_COLOR="1")
    assert "\x1b[" in coloured and STYLE.sub("", coloured) == plain
    assert "\x1b" not in cli("inspect d.jsonl").text


@pytest.mark.slow
def test_5000_fields(cli):
    cli.jsonl("d.jsonl", [{f"f{i}": i + row for i in range(5000)} for row in range(30)])
    piped = cli("inspect d.jsonl", env={**os.environ, "COLUMNS": "80"}).text
    assert len(re.findall(r"^f\d+ ", piped, re.M)) == 5000 and widest(piped) <= 80
    assert len(piped.splitlines()) < 5030
    assert "and 4,800 more fields" in on_terminal(cli, "d.jsonl")


def test_uneven_shards_stand_out(cli):
    for shard in range(12):
        cli.jsonl(f"d/s{shard}.jsonl", [{"a": 1}] * (40 if shard == 7 else 10))
    text = cli("inspect d").text
    assert "10 … 40 records each · uneven: the largest is 4.0 times the smallest" in text
    assert re.search(r"s7\.jsonl +40 ", text)


def test_zipped_inputs_are_not_taken_for_shards(cli):
    cli.npy("x.npy", np.zeros((4, 900)))
    cli.npy("y.npy", np.zeros(4))
    text = cli("zip x.npy y.npy then inspect").text
    assert "2 files" in text and "uneven" not in text


def test_an_empty_input(cli):
    assert "0 records" in cli("inspect").text


@pytest.mark.slow
def test_every_readable_file_of_the_corpus(cli, shared, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shown = 0
    for path in sorted(path for path in (shared / "data" / "corpus").rglob("*") if path.is_file()):
        try:
            dscli.read(path).write(cli / "copy.jsonl", force=True)
        except dscli.DscliError:
            continue
        count = (cli / "copy.jsonl").read_bytes().count(b"\n")
        found = dscli.read(path).inspect(all=True)
        assert found.records == count and widest(drawn(found)) <= 80, path
        assert f"{count:,} record" in found.to_html()
        shown += 1
    assert shown >= 30
