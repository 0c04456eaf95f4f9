"""Runs of batches, and the small generators that cut and join them."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from math import inf
from typing import Any, TypeAlias, TypeVar

from dscli.batch.columns import Batch, Columns, as_rows
from dscli.kernel import Fault, Rows, join_rows, rows_from_list
from dscli.runtime.errors import DscliError
from dscli.runtime.settings import BATCH_BYTES

Batches: TypeAlias = Generator[Rows, None, None]
MixedBatches: TypeAlias = Generator[Batch, None, None]
"""Each may be rows, or still columns."""
Item = TypeVar("Item")
Form = TypeVar("Form", Rows, Batch)

PAUSE = rows_from_list([])
"""An empty batch says that a pipe has gone quiet: stages pass on what they can, and the pause."""


def load_of(rows: Batch, room: int) -> float:
    """For `ordered_map`. After a pause, it hands over every result before it reads on."""
    return rows.footprint / max(1, room) if rows else inf


def rows_before_error(make: Callable[..., Rows], *arguments: Any) -> Batches:
    """Yields what a kernel call made, if anything, and only then raises its fault."""
    try:
        rows = make(*arguments)
    except Fault as fault:
        if fault.sound:
            yield fault.sound
        raise
    if rows:
        yield rows


def until_empty(take: Callable[[int], Rows], size: int = BATCH_BYTES) -> Batches:
    while rows := take(size):
        yield rows


def drained(held: list[Item]) -> Generator[Item, None, None]:
    """Lets go of each once it has been passed on."""
    while held:
        yield held.pop(0)


def limited(batches: Iterable[Form], count: int) -> Generator[Form, None, None]:
    """The first `count` rows. Nothing past them is asked for."""
    for rows in batches if count else ():
        yield rows[:count]
        count -= len(rows)
        if count <= 0:
            return


def skipping(batches: Iterable[Form], count: int) -> Generator[Form, None, None]:
    for rows in batches:
        if len(rows) > count or not rows:
            yield rows[count:]
        count = max(0, count - len(rows))


def strided(batches: Iterable[Form], start: int, step: int) -> Generator[Form, None, None]:
    """Rows start, start + step, and so on."""
    for rows in batches:
        if len(rows) > start or not rows:
            yield rows[start::step]
        start = start - len(rows) if start >= len(rows) else (start - len(rows)) % step


def coalesced(
    batches: Generator[Form, None, None], size: int = BATCH_BYTES // 2
) -> Generator[Form, None, None]:
    """Joins small batches, so that Python's work per batch stays negligible.

    The size doubles up to `size`, since a reader such as `head` may want only the first few.
    """
    held: list[Rows] = []
    footprint = wanted = 0
    with closing(batches):
        try:
            for rows in batches:
                if isinstance(rows, Columns):
                    ready, held, footprint = join_rows(held), [], 0
                    yield from [ready] if ready else ()
                    yield rows
                    continue
                if rows:
                    held.append(rows)
                    footprint += rows.footprint
                if held and (footprint >= wanted or not rows):
                    wanted = min(size, 2 * max(wanted, footprint))
                    ready, held, footprint = join_rows(held), [], 0
                    yield ready
                if not rows:
                    yield PAUSE
        except Exception:
            if held:
                yield join_rows(held)
            raise
    if held:
        yield join_rows(held)


def held_back(batches: Batches, is_enough: Callable[[Rows], object]) -> tuple[list[Rows], Batches]:
    """The first batches, up to one that `is_enough`; and then all, from the first.

    An error among the first waits for the sound records before it.
    """
    held: list[Rows] = []
    error = None
    try:
        for rows in batches:
            held.append(rows)
            if is_enough(rows):
                break
    except DscliError as raised:
        error = raised

    def again() -> Batches:
        yield from drained(held)
        if error:
            raise error
        yield from batches

    return held, again()


def packed(batches: MixedBatches) -> Batches:
    with closing(batches):
        yield from map(as_rows, batches)
