"""The errors that dscli raises, one class for each exit code."""

from collections.abc import Iterable
from typing import ClassVar

from dscli.runtime.urls import hide_credentials, shown

MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
"""What taking stored JSON apart raises, if it has another shape than it should."""


class DscliError(Exception):
    """The base of the errors. It has a `cause`, and a `file`, `place` and `field` if known."""

    exit_code: ClassVar[int] = 1
    traceback = ""
    """Of a user's own code, where that is what failed."""

    def __init__(
        self,
        cause: str,
        *,
        file: str | None = None,
        place: str | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(hide_credentials(cause))
        self.cause = hide_credentials(cause)
        self.file = file and shown(file)
        self.place = place
        self.field = field

    def __str__(self) -> str:
        field = f"field '{self.field}'" if self.field else None
        return ": ".join(part for part in (self.file, self.place, field, self.cause) if part)


class ExpectationError(DscliError):
    """A count, lock, sidecar, length or comparison did not hold."""

    exit_code = 1


class UsageError(DscliError):
    """The request is wrong, or the ordering guard refuses it."""

    exit_code = 2


class DataError(DscliError):
    """The data is damaged, unreadable or past a limit."""

    exit_code = 3
    garbled = False
    """Decompression went wrong, so what it gave before may be altered."""


class TypeConflictError(DscliError):
    """Types conflict, or a value would be lost."""

    exit_code = 4
    is_of_input = False
    """A reader raised it, so it is about what a file holds, and not about what a step made."""


class StorageError(DscliError):
    """The system failed: a missing file, a permission, a full disk, the network."""

    exit_code = 5


class DscliWarning(UserWarning):
    """The run goes on, but its result may not be what was meant."""


def storage_error(error: OSError, file: str | None = None) -> StorageError:
    name = file or error.filename
    return StorageError(error.strerror or str(error), file=None if name is None else str(name))


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest real one, or all of them."""
    import difflib

    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1, cutoff=0.5):
        return f"; did you mean '{nearest[0]}'?"
    if not names:
        return ""
    return f"; there are: {', '.join(names)}"


def require_utf8(what: str, text: str) -> None:
    """Python reads other bytes in an argument as lone surrogates, which no record can hold."""
    try:
        text.encode()
    except UnicodeError:
        raise UsageError(f"{what} is not UTF-8: {text!a}") from None


def require_positive(option: str, *values: int | None) -> None:
    for value in values:
        if value is not None and not 0 < value < 2**63:
            raise UsageError(f"{option} must be from 1 to 2^63-1, not {value}")


def require_count(option: str, value: int | None) -> None:
    if value is not None and not 0 <= value < 2**63:
        raise UsageError(f"{option} must be from 0 to 2^63-1, not {value}")


def require_share(option: str, share: tuple[int, int] | None) -> None:
    if share and not 0 <= share[0] < share[1] < 2**63:
        raise UsageError(f"{option} I/N needs I from 0 to N-1, not {share[0]}/{share[1]}")
