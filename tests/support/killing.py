"""Runs a command line in a fork that is killed before its Nth change to the file system."""

import itertools
import os
import shutil
import signal
import sys
import warnings
from pathlib import Path

from support.workdir import run

_CHANGES = {"os.rename", "os.remove", "os.link", "os.truncate", "os.mkdir", "os.chmod"}


def killed_at(step, line):
    """False if the run ended before it came to that step."""
    steps = itertools.count(1)

    def maybe_die():
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, arguments):
        if event in _CHANGES or (event == "open" and "_commit.lock" in str(arguments[0])):
            maybe_die()

    def torn_write(descriptor, data, write=os.write):
        """Staged files are seen by no one, so only writes to others are steps."""
        name = os.path.basename(os.readlink(f"/proc/self/fd/{descriptor}"))
        if name.startswith(".dscli-") or len(data) < 2 or descriptor < 3:
            return write(descriptor, data)
        half = write(descriptor, data[: len(data) // 2])
        maybe_die()
        return half + write(descriptor, data[half:])

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about forking with threads
        child = os.fork()
    if not child:
        code = 70
        try:
            from dscli.cli import main

            if os.path.isdir("/proc/self/fd"):
                os.write = torn_write
            sys.addaudithook(audit)
            code = main.run([*line.split(), "--quiet"])
        finally:
            os._exit(code)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), line
    return bool(status)


def every_kill(line, folder="out"):
    """Yields after a kill at each step, each time from the folder as it is now, and after none."""
    Path(folder).mkdir(exist_ok=True)
    shutil.copytree(folder, "pristine", symlinks=True)
    for step in itertools.count(1):
        was_killed = killed_at(step, line)
        yield step
        if not was_killed:
            shutil.rmtree("pristine")
            return
        shutil.rmtree(folder)
        shutil.copytree("pristine", folder, symlinks=True)


def view(*words):
    """What a reader gets: records, None for no such data, or the command that it is told to run."""
    result = run("cat", *words)
    if "dscli recover" in result.stderr:
        assert (result.code, result.stdout) == (5, b"")
        return result.stderr.rpartition("dscli ")[2].strip()
    assert result.code in (0, 2, 5) and "warning" not in result.stderr, result.stderr
    return None if result.code else result.records


def survives_kills(line, *readers):
    """All readers agree on the old state or the new, if need be after doing as they are told."""

    def views():
        return [view(*reader.split()) for reader in readers]

    old, seen, refusals = views(), [], 0
    for _ in every_kill(line):
        before = views()
        advice = [each for each in before if isinstance(each, str)]
        for command in advice:
            run(*command.split(), code=0)
        refusals += bool(advice)
        seen.append((before, views() if advice else before))
    new = seen[-1][1]
    assert new != old
    for before, after in seen:
        assert after in (old, new)
        for got, *whole in zip(before, old, new, strict=True):
            assert isinstance(got, str) or got in whole
    assert not [path for path in Path("out").rglob("*") if path.name.startswith((".", "_commit"))]
    return new, refusals
