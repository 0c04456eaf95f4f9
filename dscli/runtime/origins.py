"""Turns the origin that every row carries back into a file and a place."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Literal, NamedTuple, Protocol, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from dscli.kernel import Fault, Origin
from dscli.runtime.errors import (
    DataError,
    DscliError,
    ExpectationError,
    TypeConflictError,
    UsageError,
    storage_error,
)

Unit: TypeAlias = Literal["byte", "line", "record"]
Error = TypeVar("Error", bound=DscliError)

_MISFIT = 6
_UNTRANSLATED = "_dscli_untranslated"
_ERRORS = (ExpectationError, UsageError, DataError, TypeConflictError)


class SourceName(NamedTuple):
    file: str
    unit: Unit
    sidecar: str | None = None


class NamedRecords(Protocol):
    def name_of(self, index: int) -> str | None: ...


_names = {0: SourceName("", "record")}
_upcoming = count(1 + (int.from_bytes(os.urandom(4), "little") >> 1))
"""It starts at random, so that a cluster's worker can adopt the numbers of all its clients."""
_numbers: dict[SourceName, int] = {}
_named: WeakValueDictionary[int, NamedRecords] = WeakValueDictionary()
_lock = threading.Lock()


def source_number(name: SourceName) -> int:
    with _lock:
        if name not in _numbers:
            _numbers[name] = next(_upcoming)
            _names[_numbers[name]] = name
        return _numbers[name]


def adopt_source(source: int, name: SourceName) -> None:
    _names[source] = name


def source_name(source: int) -> SourceName:
    return _names[source]


def name_records(source: int, records: NamedRecords) -> None:
    """For a source whose records are files, which messages then name."""
    _named[source] = records


def record_name(origin: Origin) -> str | None:
    return records.name_of(origin[1]) if (records := _named.get(origin[0])) else None


def file_of(source: int) -> str:
    return _names[source].file


def place_of(origin: Origin) -> str:
    source, index, position = origin
    unit = _names[source].unit
    if name := record_name(origin):
        return f"record {index} ({name})"
    if unit == "line":
        return f"line {position}"
    return f"record {index}, byte {position}" if unit == "byte" else f"record {index}"


def origin_json(origin: Origin) -> dict[str, str | int]:
    """The file, the record's number in it from 0, and its line or byte where it has one."""
    name = _names[origin[0]]
    place = {} if name.unit == "record" else {str(name.unit): origin[2]}
    return {"file": name.file, "record": origin[1], **place}


def describe_origin(origin: Origin) -> str:
    return " ".join(filter(None, (file_of(origin[0]), place_of(origin))))


def error_at(kind: type[Error], origin: Origin, cause: str, field: str | None = None) -> Error:
    return kind(cause, file=file_of(origin[0]), place=place_of(origin), field=field)


def sidecar_advice(sidecar: str) -> str:
    return f"the file does not fit its sidecar {sidecar}; --no-sidecar reads it without"


def explain(fault: Fault) -> DscliError:
    error = _error_of(fault)
    if isinstance(error, TypeConflictError):
        error.is_of_input = getattr(fault, "is_of_input", False)
    return error


def _error_of(fault: Fault) -> DscliError:
    if fault.code != _MISFIT:
        return error_at(_ERRORS[fault.code - 1], fault.origin, fault.message, fault.field)
    if sidecar := _names[fault.origin[0]].sidecar:
        cause = f"{fault.message}: {sidecar_advice(sidecar)}"
        return error_at(ExpectationError, fault.origin, cause, fault.field)
    cause = f"{fault.message}: the record does not fit its declared features"
    return error_at(TypeConflictError, fault.origin, cause, fault.field)


@contextmanager
def translate_errors() -> Iterator[None]:
    """Turns the kernel's faults and the system's errors into dscli's own."""
    try:
        yield
    except Fault as fault:
        raise explain(fault) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        if hasattr(error, _UNTRANSLATED):
            raise
        raise storage_error(error) from error


@contextmanager
def reading_input() -> Iterator[None]:
    """Marks a conflict as a reader's."""
    try:
        yield
    except (TypeConflictError, Fault) as error:
        vars(error)["is_of_input"] = True
        raise


@contextmanager
def pass_untranslated() -> Iterator[None]:
    """For a user's own code, whose errors must reach its caller as they are."""
    try:
        yield
    except OSError as error:
        setattr(error, _UNTRANSLATED, True)
        raise
