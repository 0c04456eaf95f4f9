"""Runs the installed command in a folder of its own."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support import wire

DSCLI = os.environ.get("DSCLI") or str(Path(sys.executable).with_name("dscli"))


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
    def __init__(self, path):
        self.path = path

    def __truediv__(self, name):
        return self.path / name

    def __call__(self, line, *more, stdin=b"", code=0, **popen):
        """Runs `dscli LINE MORE...` and asserts its exit code, unless that is None."""
        return self._run([DSCLI, *shlex.split(line), *map(str, more)], stdin, code, **popen)

    def shell(self, script, code=0, **popen):
        """Runs a bash script in which `dscli` is the command under test."""
        env = {**os.environ, "PATH": f"{Path(DSCLI).parent}{os.pathsep}{os.environ['PATH']}"}
        return self._run(["bash", "-c", script], b"", code, env=env, **popen)

    def _run(self, words, stdin, code, **popen):
        stdin = stdin.encode() if isinstance(stdin, str) else stdin
        done = subprocess.run(
            words, input=stdin, capture_output=True, cwd=self.path, timeout=300, **popen
        )
        result = Result(done.returncode, done.stdout, done.stderr.decode())
        assert code in (None, result.code), f"exit {result.code}: {result.stderr}"
        assert "Traceback" not in result.stderr, result.stderr
        return result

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
        return wire.write_examples(self._new(name), records)

    def names(self, folder="."):
        return sorted(os.listdir(self.path / folder))
