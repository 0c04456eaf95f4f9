"""Everything that the command line says on stderr, and text on stdout."""

import os
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from dscli.runtime.settings import Reporter
from dscli.runtime.text import printable
from dscli.runtime.urls import hide_credentials
from dscli.writing.stdout import StandardOutput

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_PROGRESS_AFTER_SECONDS = 1.0
_COLOURS = {"error": 31, "warning": 33, "note": 36}


def print_line(text: str, *, is_styled: bool = False) -> None:
    """Writes a line of a report to stdout, in UTF-8 whatever the locale."""
    StandardOutput(is_styled=is_styled).write(text.encode(errors="backslashreplace") + b"\n")


class TerminalReporter(Reporter):
    def __init__(self) -> None:
        self.quiet = False
        self.draws = os.isatty(2)
        self._said: set[str] = set()
        self._lock = threading.RLock()
        self._started = time.monotonic()
        self._total: int | None = 0
        self._done = 0
        self._bar: tuple[Progress, TaskID] | None = None

    def say(self, kind: str, message: str, more: str = "") -> None:
        label = kind
        if os.isatty(2) and not os.environ.get("NO_COLOR") and kind in _COLOURS:
            label = f"\x1b[1;{_COLOURS[kind]}m{kind}\x1b[0m"
        with self._lock, suppress(OSError, AttributeError):
            self.clear()
            sys.stderr.write(f"dscli: {label}: {printable(hide_credentials(message))}\n")
            sys.stderr.writelines(f"{printable(line)}\n" for line in more.splitlines())
            sys.stderr.flush()

    @property
    def is_watched(self) -> bool:
        return os.isatty(2) and not self.quiet

    def show(self, lines: list[str]) -> None:
        with self._lock, suppress(OSError, AttributeError):
            self.stop_drawing()
            sys.stderr.writelines(f"{line}\n" for line in lines)
            sys.stderr.flush()

    def _say_once(self, kind: str, message: str) -> None:
        """A stream that is read twice would repeat itself."""
        if not self.quiet and message not in self._said:
            self._said.add(message)
            self.say(kind, message)

    def warn(self, message: str) -> None:
        self._say_once("warning", message)

    def note(self, message: str) -> None:
        self._say_once("note", message)

    left_out = note

    def tell(self, message: str) -> None:
        """For what a run cannot be repeated without, so --quiet does not hide it."""
        self.say("using", message)

    def expect(self, size: int | None) -> None:
        with self._lock:
            self._total = None if size is None or self._total is None else self._total + size

    def advance(self, size: int) -> None:
        if not self.draws or self.quiet:
            return
        with self._lock:
            self._done += size
            is_long = time.monotonic() - self._started > _PROGRESS_AFTER_SECONDS
            if self.draws and is_long and not self._bar:
                self._bar = _start_bar()
            if self._bar:
                self._bar[0].update(self._bar[1], completed=self._done, total=self._total or None)

    def clear(self) -> None:
        with self._lock:
            if self._bar:
                self._bar[0].stop()
                self._bar = None

    def stop_drawing(self) -> None:
        with self._lock:
            self.draws = False
            self.clear()


def _start_bar() -> "tuple[Progress, TaskID]":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("reading"),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.start()
    return bar, bar.add_task("reading", total=None)
