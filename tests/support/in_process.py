"""Runs command lines inside the test's process, for tables of many cases."""

import shlex

import pytest

from dscli.cli.main import run

from support.workdir import Result


@pytest.fixture
def inline(cli, capfdbinary, monkeypatch):
    """Like `cli`, and in its folder, but with no stdin."""
    monkeypatch.chdir(cli.path)

    def call(line, *more, code=0):
        found = run([*shlex.split(line), *map(str, more)])
        stdout, stderr = capfdbinary.readouterr()
        assert code in (None, found), f"exit {found}: {stderr.decode()}"
        return Result(found, stdout, stderr.decode())

    return call
