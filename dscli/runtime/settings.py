"""The settings that hold for a whole run, and where its remarks go."""

import os
import re
import warnings
from dataclasses import dataclass, field

from dscli.runtime.errors import DscliWarning, ExpectationError, UsageError, require_positive

BATCH_BYTES = 1 << 20
_LARGEST_RECORD = 2**32 - 1024  # a row's size, with its frame or key, is 32 bits


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def parse_size(text: str) -> int:
    """Reads 64MB as 64 * 10^6, and 64MiB as 64 * 2^20."""
    match = re.fullmatch(r"(\d+)(?:\.(\d+))?\s*(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match:
        raise UsageError(f"'{text}' is not a size; write it as 64MB or 64MiB")
    whole, fraction, prefix, binary = match.groups("")
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return int(int(whole + fraction) * (1024 if binary else 1000) ** power // 10 ** len(fraction))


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

    def expect(self, size: int | None) -> None:
        """That many more bytes are about to be read; None if it is not known."""

    def advance(self, size: int) -> None:
        """That many bytes were read. Any thread may call this."""


@dataclass(frozen=True)
class Settings:
    """What holds for every stage of a run. Sizes are in bytes."""

    threads: int = field(default_factory=usable_cores)
    memory: int = 2**30
    tmp: str | None = None
    strict: bool = False
    sidecar: bool = True
    max_record_size: int = 2**31
    reporter: Reporter = field(default_factory=Reporter, compare=False, repr=False)

    def __post_init__(self) -> None:
        require_positive("--threads", self.threads)
        require_positive("--memory", self.memory)
        if not 0 < self.max_record_size <= _LARGEST_RECORD:
            raise UsageError("--max-record-size must be at least 1 byte and below 4GiB")

    def warn(self, message: str) -> None:
        if self.strict:
            raise ExpectationError(f"{message} (an error because of --strict)")
        self.reporter.warn(message)

    def note(self, message: str) -> None:
        self.reporter.note(message)
