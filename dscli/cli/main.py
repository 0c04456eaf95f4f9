"""The entry point: signals and errors become messages and exit codes."""

import gc
import os
import signal
import sys
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from dscli.cli.terminal import TerminalReporter
from dscli.kernel import keep_freed_memory
from dscli.runtime.errors import DataError, DscliError, StorageError, UsageError
from dscli.runtime.notes import notes_to
from dscli.runtime.origins import translate_errors
from dscli.runtime.signals import INTERRUPTS

_INTERNAL_ERROR = 70


def _interrupt(number: int, frame: FrameType | None) -> None:
    for other in INTERRUPTS:  # a second signal must not cut the clean-up short
        signal.signal(other, signal.SIG_IGN)
    raise SystemExit(128 + number)


def run(words: list[str]) -> int:
    """Runs one command line, and returns its exit code."""
    reporter = TerminalReporter()
    try:
        try:
            if sys.stdout is None:  # any file that we opened would take its place
                raise StorageError("stdout is closed")
            _dispatch(words, reporter)
            sys.stdout.flush()
        finally:
            reporter.stop_drawing()
    except SystemExit as end:
        return int(end.code or 0)
    except BrokenPipeError:
        return 0
    except Exception as error:
        if os.environ.get("DSCLI_DEBUG") == "1":
            sys.excepthook(type(error), error, error.__traceback__)
        known = _as_known(error)
        unknown = f"a bug in dscli: {error!r}; DSCLI_DEBUG=1 shows where"
        reporter.say("error", str(known or unknown), known.traceback if known else "")
        return known.exit_code if known else _INTERNAL_ERROR
    return 0


def _dispatch(words: list[str], reporter: TerminalReporter) -> None:
    if (
        not words
        or words[0].startswith("-")
        or words[0] == "help"
        or "_DSCLI_COMPLETE" in os.environ
    ):
        from dscli.cli.about import answer

        answer(words)
        return
    from dscli.cli.command_line import run_command_line
    from dscli.storage.revisions import holding

    with translate_errors(), notes_to(reporter), holding({}):
        run_command_line(words, reporter)


def _as_known(error: Exception) -> DscliError | None:
    if isinstance(error, MemoryError):
        return StorageError("out of memory; lower --memory, --threads or --max-record-size")
    if isinstance(error, RecursionError):
        return DataError(
            "the records' type is nested too deeply; store it whole with --cast FIELD=json"
        )
    if isinstance(error, ImportError) and str(error).startswith("pyarrow requires NumPy"):
        # Its metadata does not say so, and pip installs it beside NumPy 1.
        return UsageError(f'{error}; run pip install "numpy>=2", or pip install "pyarrow<26"')
    return error if isinstance(error, DscliError) else None


def _choose_arrows_heap() -> None:
    """Its own keeps a heap for each thread, and hands pages back that are then cleared anew.

    Not every build has jemalloc, so `formats/arrow/batching.py` turns to it once Arrow is loaded.
    """
    if sys.platform == "linux" and "ARROW_DEFAULT_MEMORY_POOL" not in os.environ:
        one_heap = "narenas:1,thp:always,dirty_decay_ms:10000,background_thread:false"
        os.environ.setdefault("JE_ARROW_MALLOC_CONF", one_heap)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def main() -> NoReturn:
    for number in INTERRUPTS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, _interrupt)
    # dscli does no linear algebra, and these threads slow numpy's import down.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _choose_arrows_heap()
    sys.setrecursionlimit(4000)  # types are walked recursively, and may nest 256 deep
    keep_freed_memory()
    gc.set_threshold(50_000)  # importing makes many objects and no garbage
    code = run(sys.argv[1:])
    with suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()
    # Python's own shutdown would wait on, or crash in, threads that are blocked on a pipe.
    os._exit(code)
