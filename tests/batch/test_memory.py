"""--memory holds for joins, large records and many inputs, and tiny epochs are cheap."""

import subprocess
import sys

import pytest

from dscli.formats.jsonl import Jsonl

from support.workdir import DSCLI

# A process inherits its parent's peak, so a small one starts the command.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 // 10**6)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB on Linux")


def peak_mb(cli, line):
    words = [sys.executable, "-c", PEAK, DSCLI, *line.split()]
    return int(subprocess.check_output(words, cwd=cli.path))


def write(path, field, count, size):
    with open(path, "w") as file:
        file.writelines(
            f'{{"id":{n * 7919 % count},"{field}":"{"a" * size}"}}\n' for n in range(count)
        )


@pytest.mark.slow
@on_linux
def test_a_spilled_join_stays_within_twice_its_memory(cli):
    line = "join l.jsonl r.jsonl --on id --memory 16MB --threads 4"
    peaks = []
    for count in (2, 80_000):
        write(cli / "l.jsonl", "x", count, 1000)
        write(cli / "r.jsonl", "y", count, 1000)
        peaks.append(peak_mb(cli, line))
    assert peaks[1] <= peaks[0] + 2 * 16


@pytest.mark.slow
@on_linux
def test_a_merge_does_not_hold_a_large_record_of_every_run(cli):
    write(cli / "a.jsonl", "x", 100, 1_000_000)
    assert peak_mb(cli, "dedup a.jsonl --memory 4MB") < 100


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize("stage", ["mix", "concat --cycle-length 200"])
def test_many_inputs_share_the_memory(cli, stage):
    write(cli / "a.jsonl", "x", 2000, 500)
    for number in range(200):
        (cli / f"{number}.jsonl").hardlink_to(cli / "a.jsonl")
    inputs = " ".join(f"{number}.jsonl" for number in range(200))
    assert peak_mb(cli, f"{stage} {inputs} --memory 16MB") < 100


@pytest.mark.parametrize(
    "line",
    [
        "repeat a.jsonl --times 10000",
        "concat a.jsonl --repeat 10000",
        "mix a.jsonl --count 30000",
        "concat a.jsonl --repeat 10000 --shuffle-files",
    ],
)
def test_a_tiny_file_is_read_once_for_all_its_epochs(inline, monkeypatch, line):
    reads, read = [], Jsonl.read
    monkeypatch.setattr(Jsonl, "read", lambda *given: reads.append(1) or read(*given))
    inline.jsonl("a.jsonl", [1, 2, 3])
    assert inline(line).text == "1\n2\n3\n" * 10_000
    assert len(reads) == 1
