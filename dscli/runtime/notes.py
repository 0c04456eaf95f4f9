"""Notes from what belongs to the whole process, such as a store, and so has no Settings."""

from collections.abc import Iterator
from contextlib import contextmanager

from dscli.runtime.settings import Reporter

_reporters = [Reporter()]


def note(message: str) -> None:
    _reporters[-1].note(message)


@contextmanager
def notes_to(reporter: Reporter) -> Iterator[None]:
    _reporters.append(reporter)
    try:
        yield
    finally:
        _reporters.remove(reporter)
