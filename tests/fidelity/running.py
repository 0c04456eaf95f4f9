"""Runs dscli in the current folder, and reads what it printed."""

import io
import json
import math
import os
import struct
import subprocess
import tempfile
from collections import deque
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

from dscli.cli import main
from dscli.storage import pipes
from dscli.writing.stdout import StandardOutput

from support.workdir import DSCLI


@dataclass
class Result:
    code: int
    out: bytes
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.split(b"\n") if line]


# A reader that a failed run left behind must not find its descriptor reused by a later run.
_recent_inputs = deque()


def run(*words, stdin=b""):
    """The command line, in this process: thousands of cases cannot each pay for a start-up."""
    source = tempfile.TemporaryFile()  # noqa: SIM115
    source.write(stdin)
    source.seek(0)
    _recent_inputs.append(source)
    if len(_recent_inputs) > 32:
        _recent_inputs.popleft().close()
    with ExitStack() as stack:
        out = stack.enter_context(tempfile.TemporaryFile("w+"))
        saved = os.dup(1)
        stack.callback(os.close, saved)
        stack.callback(os.dup2, saved, 1)
        os.dup2(out.fileno(), 1)
        stack.enter_context(redirect_stdout(out))
        err = stack.enter_context(redirect_stderr(io.StringIO()))
        stack.enter_context(patch.object(pipes, "STDIN_DESCRIPTOR", source.fileno()))
        stack.enter_context(patch.object(StandardOutput, "_sent_ahead", 0))
        code = main.run(list(map(str, words)))
        out.seek(0)
        return Result(code, out.buffer.read(), err.getvalue())


def ok(*words, stdin=b""):
    result = run(*words, stdin=stdin)
    assert result.code == 0, (words, result.err)
    return result


def start(*words, **popen):
    """The installed command, for tests that need its pipes, limits or signals."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([DSCLI, *map(str, words)], **{**pipes, **popen})


def lines(records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()


def payloads_of(data):
    payloads, at = [], 0
    while at < len(data):
        (size,) = struct.unpack_from("<Q", data, at)
        payloads.append(data[at + 12 : at + 12 + size])
        at += size + 16
    return payloads


def by_value(value, drop_nulls=False):
    """Equal for equal values: 1 is 1.0 but not true, NaN is NaN, and -0.0 is not 0."""
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if item is not None or not drop_nulls}
        return {key: by_value(item, drop_nulls) for key, item in kept.items()}
    if isinstance(value, list):
        return [by_value(item, drop_nulls) for item in value]
    is_special = isinstance(value, float) and (math.isnan(value) or repr(value) == "-0.0")
    return (repr(value),) if is_special or isinstance(value, bool) else value
