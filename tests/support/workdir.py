"""Runs command lines in a folder: as the installed command, or inside the test's process.

The reference tests import this too, in an environment without crc32c or dscli's dependencies.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np

_NAMED = os.environ.get("DSCLI") or str(Path(sys.executable).with_name("dscli"))
DSCLI = os.path.abspath(shutil.which(_NAMED) or _NAMED)


@dataclass
class Result:
    code: int
    stdout: bytes
    stderr: str

    @property
    def text(self):
        return self.stdout.decode()

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.split(b"\n") if line]


class Workdir:
    """`in_process` is for tables of many cases, which cannot each pay for a start-up."""

    def __init__(self, path, in_process=False):
        self.path, self.in_process = path, in_process

    def __truediv__(self, name):
        return self.path / name

    def __call__(self, line, *more, stdin=b"", code=0, **popen):
        """Runs `dscli LINE MORE...` and asserts its exit code, unless that is None."""
        words = [*shlex.split(line), *map(str, more)]
        stdin = stdin.encode() if isinstance(stdin, str) else stdin
        if self.in_process and not popen:
            return _checked(_in_this_process(words, self.path, stdin), words, code)
        return _checked(_in_new_process([DSCLI, *words], self.path, stdin, **popen), words, code)

    def shell(self, script, code=0, **popen):
        """Runs a bash script in which `dscli` is the command under test."""
        env = {**os.environ, "PATH": f"{Path(DSCLI).parent}{os.pathsep}{os.environ['PATH']}"}
        result = _in_new_process(["bash", "-c", script], self.path, b"", env=env, **popen)
        return _checked(result, script, code)

    def _new(self, name):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        return self.path / name

    def jsonl(self, name, records):
        self._new(name).write_text("".join(json.dumps(record) + "\n" for record in records))
        return self.path / name

    def npy(self, name, array):
        np.save(self._new(name), array)
        return self.path / name

    def tfrecord(self, name, records):
        from support import wire

        return wire.write_examples(self._new(name), records)

    def names(self, folder="."):
        return sorted(os.listdir(self.path / folder))


def run(*words, stdin=b"", code=None):
    """Runs these words in this process and the current folder, whatever their exit code."""
    return Workdir(Path.cwd(), in_process=True)("", *words, stdin=stdin, code=code)


def ok(*words, stdin=b""):
    return run(*words, stdin=stdin, code=0)


def start(*words, **popen):
    """The installed command, for tests that need its pipes, limits or signals."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([DSCLI, *map(str, words)], **{**pipes, **popen})


def _checked(result, command, code):
    assert code in (None, result.code), f"{command}: exit {result.code}: {result.stderr}"
    assert "Traceback" not in result.stderr or "the function " in result.stderr, result.stderr
    return result


def _in_new_process(words, folder, stdin, **popen):
    done = subprocess.run(words, input=stdin, capture_output=True, cwd=folder, timeout=300, **popen)
    return Result(done.returncode, done.stdout, done.stderr.decode())


def _in_this_process(words, folder, stdin):
    from dscli.cli import main
    from dscli.storage import pipes
    from dscli.writing.stdout import StandardOutput

    with ExitStack() as stack:
        stack.callback(os.chdir, Path.cwd())
        os.chdir(folder)
        stdout = stack.enter_context(_captured(1, redirect_stdout, errors="strict"))
        stderr = stack.enter_context(_captured(2, redirect_stderr, errors="backslashreplace"))
        stack.enter_context(patch.object(pipes, "STDIN_DESCRIPTOR", _descriptor_of(stdin)))
        stack.enter_context(patch.object(StandardOutput, "_sent_ahead", 0))
        code = main.run(words)
        stdout.seek(0)
        stderr.seek(0)
        return Result(code, stdout.buffer.read(), stderr.buffer.read().decode())


@contextmanager
def _captured(descriptor, redirect, errors):
    """A file that takes what is written to the descriptor, and to Python's stream for it."""
    saved = os.dup(descriptor)
    with tempfile.TemporaryFile("w+", 1, "utf-8", errors=errors) as file, redirect(file):
        os.dup2(file.fileno(), descriptor)
        try:
            yield file
        finally:
            os.dup2(saved, descriptor)
            os.close(saved)


# A reader that a failed run left behind must not find its descriptor reused by a later run.
_recent_inputs = deque()


def _descriptor_of(data):
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    _recent_inputs.append(file)
    if len(_recent_inputs) > 32:
        _recent_inputs.popleft().close()
    return file.fileno()
