"""Finds the form of a source's batches, from as few of its records as can be sure to show it."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from dscli import kernel
from dscli.kernel import Observer, Rows
from dscli.loading.contents import BUDGET
from dscli.loading.forms import form_of, may_change
from dscli.operations.base import Scope
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.runtime.errors import StorageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.threads import ordered_map
from dscli.schema.nodes import conformer
from dscli.schema.profile import Profile
from dscli.schema.types import Type, struct
from dscli.storage.spans import Array

_SAMPLE = 100
_MOST_FAILURES = 100
_MOST_WITNESSES = 256
_PART, _MOST_THREADS = 1 << 14, 8
"""A thread surveys so many records at a time."""


class Records(NamedTuple):
    schema: Type
    number: int
    read: Callable[[Array], Rows]
    is_in_place: bool
    """Its files need no pass, and may be huge, so only their start gets one."""
    threads: int


class _Seen:
    """Records, and the form that they call for."""

    def __init__(self, declared: Type, decode: kernel.Converter = kernel.IDENTITY) -> None:
        self._declared, self._decode, self._observer = declared, decode, Observer()
        self._first: Rows | None = None

    def add(self, rows: Rows) -> "_Seen":
        self._first = self._first or rows[:1].copy()
        with translate_errors():
            self._observer.observe(rows, self._decode)
        return self

    def merge(self, later: "_Seen") -> "_Seen":
        self._observer.merge(later._observer)
        self._first = self._first or later._first
        return self

    def copy(self) -> "_Seen":
        return _Seen(self._declared, self._decode).merge(self)

    def form(self) -> Type | None:
        if not self._first:
            return None
        return form_of(self._declared, Profile.from_report(self._observer.report()), self._first)

    def afresh(self) -> "_Seen":
        """It does not look into objects that are listed whole, whose keys may be countless."""
        fields = form.fields if (form := self.form()) else {}
        whole = {name: field for name, field in fields.items() if field.kind == "json"}
        if not whole:
            return _Seen(self._declared)
        record = self._declared.as_record()
        declared = record.with_fields({**record.fields, **whole})
        return _Seen(declared, conformer(struct(whole, open=True), "cast", json_as_text=True))


def surveyed(records: Records) -> Type | None:
    """From all the records, unless a few leave nothing open."""
    sample = _sample(records, ())
    if not (form := sample.form()) or not may_change(records.schema, form):
        return form
    blank, every = sample.afresh(), range(records.number)
    size = len(every) if records.is_in_place else _PART

    def seen_in(start: int) -> _Seen:
        portions = (rows for _, rows in _portions(records, every[start : start + size]))
        return reduce(_Seen.add, portions, blank.copy())

    parts = ordered_map(seen_in, every[::size], min(records.threads, _MOST_THREADS), purpose="load")
    return reduce(_Seen.merge, parts).form()


def sampled(records: Records, witnesses: Iterable[int]) -> Type | None:
    return _sample(records, witnesses).form()


def witnesses_of(records: Records) -> list[int]:
    """The positions of a few records that call for the same form as all do."""
    sample = _sample(records, ())
    if not may_change(records.schema, sample.form()):
        return []

    def found() -> Iterator[int]:
        seen, form = sample.afresh(), None
        for positions, rows in _portions(records, range(records.number)):
            while (whole := seen.copy().add(rows)).form() != form:
                least, most = 0, len(rows)
                while most - least > 1:
                    middle = (least + most) // 2
                    is_alike = seen.copy().add(rows[:middle]).form() == form
                    least, most = (middle, most) if is_alike else (least, middle)
                yield int(positions[least])
                form = seen.add(rows[:most]).form()
                positions, rows = positions[most:], rows[most:]
            seen = whole

    return list(islice(found(), _MOST_WITNESSES))


def without_costly_steps(plan: Plan) -> Plan:
    """Its records stand where the plan's do, as they are before `map`, `tokenize` or `resize`."""
    operation = plan.operation
    is_concat = isinstance(operation, Read) and (len(plan.inputs) > 1 or plan.read is not None)
    if not (operation.scope is Scope.ONE_TO_ONE or operation.fields == ()):
        return plan
    inputs = tuple(map(without_costly_steps, plan.inputs))
    is_step = operation.scope is Scope.ONE_TO_ONE and len(inputs) == 1 and not is_concat
    if is_step and (operation.is_costly or inputs != plan.inputs):
        return inputs[0]
    if isinstance(operation, Read) and inputs != plan.inputs:
        operation = operation.with_options(union=True)
    return Plan(operation, inputs)


def _spread(records: Records) -> set[int]:
    return {(records.number - 1) * at // (_SAMPLE - 1) for at in range(_SAMPLE)}


def _sample(records: Records, more: Iterable[int]) -> _Seen:
    seen = _Seen(records.schema)
    for position in sorted({*_spread(records), *more}):
        if rows := _sound(records, np.array([position])):
            seen.add(rows)
    return seen


def _portions(records: Records, part: range) -> Iterator[tuple[Array, Rows]]:
    start, size, failures, total = part.start, 1, 0, 0
    while start < part.stop and failures < _MOST_FAILURES:
        positions = np.arange(start, min(start + size, part.stop))
        if rows := _sound(records, positions):
            yield positions, rows
            start, total = start + len(rows), total + rows.footprint
            size = max(1, min(8 * size, size * BATCH_BYTES // rows.footprint))
        elif size > 1:
            size //= 2
        else:
            start, failures = start + 1, failures + 1
        if records.is_in_place and total > BUDGET:
            break
    for position in sorted(each for each in _spread(records) if start <= each < part.stop):
        if rows := _sound(records, positions := np.array([position])):
            yield positions, rows


def _sound(records: Records, positions: Array) -> Rows | None:
    """A record's error waits for the batch that holds it."""
    try:
        return records.read(positions)
    except StorageError:
        raise
    except Exception:  # a user's function may raise any
        return None
