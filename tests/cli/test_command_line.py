import os
import pty
import subprocess

import pytest

import dscli

from support.workdir import DSCLI


def on_terminal(cli, script, stream):
    """What a shell script shows when `stream` is a terminal."""
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm"}
    words = ["bash", "-c", script.replace("dscli", DSCLI)]
    process = subprocess.Popen(words, cwd=cli.path, env=env, **{stream: theirs})
    os.close(theirs)
    shown = b""
    try:
        while chunk := os.read(ours, 4096):
            shown += chunk
    except OSError:  # the other end has closed
        pass
    os.close(ours)
    return process.wait(), shown.decode()


def test_version(cli):
    assert cli("--version").text == f"dscli {dscli.__version__}\n"


@pytest.mark.mostly_slow(every=4)
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cuont a.jsonl", "did you mean 'count'"),
        ("concat a.jsonl --forse", "--force"),
        ("concat a.jsonl then", "then needs a command"),
        ("count a.jsonl then concat", "must be the last stage"),
        ("concat a.jsonl -o x.jsonl then count", "belong on the last stage"),
        ("concat a.jsonl then batch --size 0 -o x.jsonl", "--size"),
        ("concat a.jsonl then batch -o x.jsonl", "--size"),
        ("concat a.jsonl then concat --shuffle-files", "their own stage"),
        ("concat a.jsonl -o x.dat", "--to"),
        ("concat a.jsonl --memory lots", "64MB"),
        ("concat a.jsonl --repeat-filenames -o x.jsonl", "endless"),
    ],
)
def test_wrong_usage_is_exit_2_before_anything_runs(cli, line, message):
    cli.jsonl("a.jsonl", [1])
    result = cli(line, code=2)
    assert message in result.stderr and not result.stdout
    assert cli.names() == ["a.jsonl"]


def test_then_can_be_a_value(cli):
    cli.jsonl("a.jsonl", [{"then": 1}, {"then": 1}])
    assert cli("group a.jsonl --by then then count").text == "1\n"


def test_records_come_out_while_a_pipe_stays_open():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([DSCLI, "batch", "--size", "2"], bufsize=0, **pipes) as process:
        for pair in (b"1\n2\n", b"3\n4\n"):
            process.stdin.write(pair)
            assert process.stdout.readline() == b"[%c,%c]\n" % (pair[0], pair[2])


def test_a_terminal_gets_no_binary_and_no_control_characters(cli):
    cli.jsonl("a.jsonl", ["x"])
    assert on_terminal(cli, "dscli concat a.jsonl --to npy", "stdout") == (2, "")
    (cli / "a.jsonl").write_text('"\x9b31m"\n')
    assert on_terminal(cli, "dscli concat a.jsonl", "stdout") == (0, '"\\u009b31m"\r\n')
    assert "\\x1b" in cli("concat", "\x1b[2J.npy", code=5).stderr


@pytest.mark.slow
def test_long_work_draws_progress_only_on_a_terminal(cli):
    slow = "(for i in 1 2 3 4 5 6 7 8; do echo 1; sleep 0.4; done) | dscli count >out"
    assert "reading" in on_terminal(cli, slow, "stderr")[1]
    assert (cli / "out").read_text() == "8\n"
    assert cli.shell(slow).stderr == ""
