"""The batches of `Dataset.batch` as Python objects, in one form.

A stream cannot look far ahead as a Loader does, so a later batch that needs a wider form gets it.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from dscli import kernel
from dscli.batch.batches import Batches, held_back
from dscli.batch.python_values import records_in
from dscli.kernel import Fault, Rows
from dscli.loading.forms import as_column, dtypes_only, settled
from dscli.nodes.stream import Stream
from dscli.operations.lists.pad_marks import LENGTH_SUFFIX, MASK_SUFFIX
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.settings import BATCH_BYTES
from dscli.schema.nodes import conformer
from dscli.schema.profile import Profile
from dscli.schema.types import LOOSE, Type


class Shaper:
    """Each of its rows is a batch."""

    def __init__(self, declared: Type, first: Iterable[Rows]) -> None:
        self._declared, self._observer = declared, kernel.Observer()
        self._form, self._conform = LOOSE, kernel.IDENTITY
        with suppress(Fault, TypeConflictError):
            self.widen(first)

    def widen(self, more: Iterable[Rows]) -> None:
        for rows in more:
            self._observer.observe(rows, kernel.IDENTITY)
        self._form = settled(self._declared, Profile.from_report(self._observer.report()))
        self._conform = conformer(dtypes_only(self._form, whole=LOOSE), "adopt")

    def __call__(self, rows: Rows, may_widen: bool = False) -> list[Any]:
        with suppress(Fault, TypeConflictError):
            batches = records_in(self._conform(rows))
            return [_shaped(batch, self._form, _size(batch)) for batch in batches]
        with suppress(Fault, TypeConflictError):
            if may_widen:
                self.widen([rows])
                return self(rows)
        return records_in(rows)  # they fit no one form


def batches_of(stream: Stream) -> Iterator[Any]:
    """The first megabyte gives the first form, unless a user's function would have to make it."""
    with stream.values().open() as batches:
        size = 0 if stream.from_python and stream.recordings else BATCH_BYTES
        held, batches = first_of(batches, size)
        shaper, known = Shaper(stream.schema, held), len(held)
        del held
        for number, rows in enumerate(filter(None, batches)):
            yield from shaper(rows, may_widen=number >= known)


def first_of(batches: Batches, size: int = BATCH_BYTES) -> tuple[list[Rows], Batches]:
    """Those that are not empty, and then all. A pipe is not waited for."""
    seen = 0

    def is_enough(rows: Rows) -> bool:
        nonlocal seen
        seen += rows.footprint * bool(rows)
        return seen > size or (seen > 0 and not rows)

    held, batches = held_back(batches, is_enough)
    return list(filter(None, held)), batches


def _size(batch: Any) -> int:
    return max(map(_size, batch.values()), default=0) if isinstance(batch, dict) else len(batch)


def _is_padded(name: str, form: Type) -> bool:
    return any(
        each + LENGTH_SUFFIX in form.fields for each in (name, name.removesuffix(MASK_SUFFIX))
    )


def _shaped(batch: Any, form: Type, size: int, is_padded: bool = False) -> Any:
    if form.kind == "struct":
        if not isinstance(batch, dict) or batch.keys() - form.fields.keys():
            raise TypeConflictError("it has other fields")
        return {
            name: _shaped(batch.get(name), child, size, _is_padded(name, form))
            for name, child in form.children
        }
    if isinstance(batch, dict) or form.kind == "loose":
        return batch
    item = form.item if form.kind == "list" and not form.optional else LOOSE
    return as_column(batch, item, size, "", is_padded)
