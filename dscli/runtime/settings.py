"""The settings that hold for a whole run, and where its remarks go."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from dscli.runtime.errors import DscliWarning, ExpectationError, UsageError, require_positive
from dscli.runtime.options import option, parse_size

if TYPE_CHECKING:
    from distributed import Client

BATCH_BYTES = 1 << 20
_LARGEST_RECORD = 2**32 - 1024  # a row's size, with its frame or key, is 32 bits

run_option = partial(option, panel="Whole run (on any stage)")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def format_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.1f} {unit}" if size < 9.95 and unit != "B" else f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


class Reporter:
    """Receives a run's remarks and progress. The command line replaces it with one that draws."""

    def warn(self, message: str) -> None:
        warnings.warn(message, DscliWarning, stacklevel=2)

    def note(self, message: str) -> None:
        import logging

        logging.getLogger("dscli").info(message)

    def left_out(self, message: str) -> None:
        """A note of what a stage leaves out by design. In Python a log line would go unseen."""
        self.warn(message)

    def expect(self, size: int | None) -> None:
        """That many more bytes are about to be read; None if it is not known."""

    def advance(self, size: int) -> None:
        """That many bytes were read. Any thread may call this."""


@dataclass(frozen=True)
class Settings:
    """What holds for every stage of a run. Sizes are in bytes."""

    threads: Annotated[int, run_option("--threads N", "Default: the usable cores.")] = field(
        default_factory=usable_cores
    )
    memory: Annotated[
        int,
        run_option(
            "--memory SIZE",
            "What a stage holds before it spills to --tmp. Default: 1GiB.",
            parse=parse_size,
        ),
    ] = 2**30
    tmp: Annotated[str | None, run_option("--tmp DIR", "The folder for temporary files.")] = None
    strict: Annotated[
        bool, run_option("--strict", "A warning is exit 1, with no output kept.", rank=2)
    ] = False
    sidecar: Annotated[
        bool,
        run_option(
            "--no-sidecar",
            "Neither read nor write sidecars.",
            rank=1,
            parse=lambda flag, on: not on,
        ),
    ] = True
    max_record_size: Annotated[
        int,
        run_option(
            "--max-record-size SIZE",
            "Refuse a larger record or line. Default: 2GiB.",
            parse=parse_size,
        ),
    ] = 2**31
    reporter: Reporter = field(default_factory=Reporter, compare=False, repr=False)
    float32: bool = field(default=False, repr=False)
    """The output will be rounded to float32, so a float that misfits one may be rounded early."""
    cluster: Annotated[
        "str | Client | None",
        run_option(
            "--cluster ADDRESS",
            "Run on this Dask scheduler, or on one started here: local.",
            rank=3,
        ),
    ] = None
    """An address, "local", or a `distributed.Client`, which is left open."""

    def __getstate__(self) -> dict[str, Any]:
        """A reporter and a client belong to their process."""
        scheduler = getattr(self.cluster, "scheduler", None)
        cluster = scheduler.address if scheduler else self.cluster
        return {**vars(self), "reporter": Reporter(), "cluster": cluster}

    def __post_init__(self) -> None:
        if not (isinstance(self.cluster, str | None) or hasattr(self.cluster, "submit")):
            kind = type(self.cluster).__name__
            raise UsageError(f"cluster is an address or a distributed.Client, not a {kind}")
        require_positive("--threads", self.threads)
        require_positive("--memory", self.memory)
        if not 0 < self.max_record_size <= _LARGEST_RECORD:
            raise UsageError("--max-record-size must be at least 1 byte and below 4GiB")

    def in_flight(self, streams: int = 1) -> int:
        """The bytes that each of so many open streams may have read ahead, or on the pool."""
        return max(self.memory // 4, 8 << 20) // streams

    def batch_bytes(self, streams: int = 1) -> int:
        return min(BATCH_BYTES, max(1 << 14, self.in_flight(streams) // 16))

    def warn(self, message: str) -> None:
        if self.strict:
            raise ExpectationError(f"{message} (an error because of --strict)")
        self._announce("warn", message)
        self.reporter.warn(message)

    def note(self, message: str) -> None:
        self._announce("note", message)
        self.reporter.note(message)

    def _announce(self, kind: str, message: str) -> None:
        for hear in list(_listeners):
            hear(self, kind, message)


_listeners: list[Callable[[Settings, str, str], None]] = []


@contextmanager
def listening(hear: Callable[[Settings, str, str], None]) -> Iterator[None]:
    """It hears each warning and note of this process, whatever its run or its thread."""
    _listeners.append(hear)
    try:
        yield
    finally:
        _listeners.remove(hear)
