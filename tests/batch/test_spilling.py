"""Stages that outgrow --memory give the same bytes, and leave no temporary file."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dscli
from dscli.batch.spool import ByteSpool

from support.workdir import DSCLI

STAGES = [
    "shuffle --seed 1",
    "sort --by hot,name",
    "sort --by k --reverse",
    "group --by k",
    "group --by name",
    "group --by hot",
    "group --by hot --window 7",
    "dedup --by k",
    "dedup --by name,hot",
    "split --into out=7,rest=3 --stratify k",
    "split --into out=7,rest=3 --stratify hot --consecutive",
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Half of the records share one `hot` key."""
    path = tmp_path_factory.mktemp("spilling") / "in.jsonl"
    keys = np.random.default_rng(0).integers(0, 20_000, 50_000).tolist()
    path.write_text(
        "".join(
            f'{{"id":{n},"k":{k},"hot":{k if n % 2 else 5},"name":"a long prefix {k % 9000}"}}\n'
            for n, k in enumerate(keys)
        )
    )
    return path


@pytest.fixture
def spools(monkeypatch):
    opened = []
    start = ByteSpool.__init__

    def watched(spool, settings):
        start(spool, settings)
        opened.append(spool.file)

    monkeypatch.setattr(ByteSpool, "__init__", watched)
    return opened


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize("stage", STAGES)
def test_memory_has_no_say_in_the_output(cli, inline, data, spools, stage):
    (cli / "tmp").mkdir()
    output = "{split}.jsonl" if "split" in stage else "out.jsonl"
    line = f"{stage} {data} --tmp tmp -o {output} --force"
    inline(line)
    expected = (cli / "out.jsonl").read_bytes()
    assert expected
    assert not spools
    # Small reads make many runs, which take several rounds of merging.
    for options in ("--memory 400kB --threads 3", "--memory 1 --override-buffer-size 20kB"):
        inline(f"{line} {options}")
        assert (cli / "out.jsonl").read_bytes() == expected
        assert spools
        assert all(file.closed for file in spools)
        spools.clear()
    assert cli.names("tmp") == []


def test_more_runs_than_are_merged_at_once():
    from dscli.batch.sorting import sorted_by_key
    from dscli.kernel import add_shuffle_keys, rows_from_list

    def shuffled(memory):
        keyed = (add_shuffle_keys(rows_from_list([b"%d" % n]), 0, 0, n) for n in range(600))
        found = sorted_by_key(keyed, dscli.Settings(memory=memory))
        return [row for rows in found for row in rows.to_list()]

    assert shuffled(1) == shuffled(2**30)


@pytest.mark.parametrize("stage", ["shuffle", "sort --by k", "group --by k", "dedup"])
def test_damage_after_a_spill_leaves_nothing(cli, data, stage):
    (cli / "tmp").mkdir()
    line = f"{stage} --memory 100kB --tmp tmp -o out.jsonl"
    assert "line 50001" in cli(line, stdin=data.read_bytes() + b'{"k":', code=3).stderr
    assert (cli.names(), cli.names("tmp")) == (["tmp"], [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_after_a_spill_leaves_nothing(cli, data, number):
    (cli / "tmp").mkdir()
    words = [
        DSCLI,
        *["shuffle", "--memory", "100kB", "--threads", "1", "--tmp", "tmp", "-o", "out.jsonl"],
    ]
    with subprocess.Popen(words, stdin=subprocess.PIPE, cwd=cli.path) as process:
        process.stdin.write(data.read_bytes() * 5)  # more than a pipe and the read-ahead hold
        process.stdin.flush()
        if (descriptors := Path(f"/proc/{process.pid}/fd")).exists():
            assert any(str(cli / "tmp") in os.readlink(each) for each in descriptors.iterdir())
        process.send_signal(number)
        assert process.wait(60) == 128 + number
    assert (cli.names(), cli.names("tmp")) == (["tmp"], [])


def test_dedup_of_an_endless_stream_stops_at_the_limit(inline, data):
    line = f"repeat {data} then dedup --memory 100kB"
    assert len(inline(f"{line} then head").records) == 10
    assert "--memory" in inline(line, code=2).stderr


# A process inherits its parent's peak, so a small one starts the command.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB on Linux")
@pytest.mark.parametrize("stage", ["shuffle", "sort --by k", "group --by k", "dedup"])
def test_the_peak_stays_far_below_the_size_of_the_data(cli, stage):
    """A million records take 300 MB once decoded. They all share one `k`."""
    rows = np.zeros(1_000_000, [("k", "i1"), ("a long name " * 20, "i4")])
    rows[rows.dtype.names[1]] = np.arange(len(rows))
    cli.npy("in.npy", rows)
    words = [
        sys.executable,
        "-c",
        PEAK,
        DSCLI,
        "cat",
        "in.npy",
        "--fields",
        ",".join(rows.dtype.names),
    ]
    words += f"--override-buffer-size 20kB then {stage} --memory 16MB --threads 1".split()
    assert int(subprocess.check_output(words, cwd=cli.path)) < 150
