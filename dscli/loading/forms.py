"""One form for all of a dataset's batches: the same fields, each always a list or always an array.

A *form* is a settled type. A batch on its own cannot tell it: a field may be absent there, its
floats whole, or its lists of one length by chance.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dscli import kernel
from dscli.batch.python_values import records_in, stacked_runs
from dscli.kernel import Fault, Rows
from dscli.loading.lookups import function_of
from dscli.nodes.stream import Stream
from dscli.operations.lists.pad_marks import LENGTH_SUFFIX, MASK_SUFFIX
from dscli.operations.lists.padded import Padded
from dscli.operations.lists.transpose import transposed
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.origins import error_at, translate_errors
from dscli.schema.logical import NULL
from dscli.schema.nodes import conformer
from dscli.schema.paths import join_path
from dscli.schema.profile import Profile
from dscli.schema.settling import FormatLimits, settle
from dscli.schema.types import BARE_NAME, LOOSE, NUMERIC, TEXT, UNSETTLED, VARIES, Type

_LIMITS = FormatLimits("a batch", lenient=True)
_OBSERVED = "observed"
"""A hint on a list: no length was declared for it."""
_NO_OBJECTS = (*NUMERIC, *TEXT, "number", "null", "list")
_WHOLE = Type("json", optional=True)
_HELD = (
    "; all batches have one form, which a sample of the records gave: declare the field with "
    "cast= or fill=, pad it, or let map's function give every record the same fields and types"
)


def settled(declared: Type, seen: Profile) -> Type:
    """A list that may vary has one length if it was seen with no other."""

    def unsettled(node: Type) -> Type:
        return replace(node, length=UNSETTLED) if node.kind == "list" and node.length < 0 else node

    return settle(declared.map(unsettled), seen, _LIMITS)


def form_of(declared: Type, seen: Profile, first: Rows) -> Type:
    """`first` is one of the records that were seen."""

    def laid_out(node: Type, known: Type, batch: Any) -> Type:
        """An object becomes one of lists only if it is never missing, and its fields are fixed."""
        if node.kind == "list":
            is_fixed = known.kind == "list" and known.length >= 0
            item = laid_out(node.item, known.item if known.kind == "list" else LOOSE, None)
            return node.with_item(item).with_hints(**{_OBSERVED: None if is_fixed else "yes"})
        if node.kind != "struct" or batch is None:
            return node
        if node.optional or not isinstance(batch, dict):
            return _WHOLE
        fields = {
            name: laid_out(child, known.fields.get(name, LOOSE), batch.get(name, ()))
            for name, child in node.children
        }
        return node.with_fields(fields)

    if 0 < seen.times("object") < seen.count:
        other = next(each for kind, each in seen.observations.items() if kind in _NO_OBJECTS)
        cause = f"other records are objects, so no batch holds {other.example} too; filter it out"
        raise error_at(TypeConflictError, other.origin, cause)
    (alone,) = kernel.to_python(kernel.transpose(())(kernel.bundle_runs(first, 1)))
    return laid_out(settled(declared, seen), declared, alone)


def may_change(declared: Type, form: Type | None = None) -> bool:
    """Whether records that were not seen for the `form` could call for another."""
    form = form or declared.map(lambda node: replace(node, optional=False, length=0))
    if form.kind == "json":
        return False
    if not declared.is_declared:
        return True
    if declared.kind == "struct":
        children = declared.children
        return declared.optional or any(may_change(each, form.fields[n]) for n, each in children)
    may_be_uneven = any(each.optional or each.length < 0 for each in declared.lists)
    may_be_null = declared.element.optional or declared.element.stores_nat
    return _is_numeric(form) and (may_be_null or (may_be_uneven and _stacks(form)))


def _is_numeric(form: Type) -> bool:
    element = form.element
    return element.kind in NUMERIC and not element.optional and element.logical != NULL


def _stacks(form: Type) -> bool:
    return _is_numeric(form) and not any(each.optional or each.length < 0 for each in form.lists)


def _columns(form: Type, path: str = "") -> Iterator[tuple[str, Type]]:
    if form.kind != "struct":
        yield path or BARE_NAME, form
    for name, child in form.fields.items():
        yield from _columns(child, join_path(path, name))


def dtypes_only(form: Type, whole: Type = _WHOLE) -> Type:
    """What values are conformed to. Anything may be missing, and lists may have any length."""
    if form.kind == "json":
        return whole
    if form.kind == "struct":
        fields = {name: dtypes_only(child, whole) for name, child in form.children}
        return replace(form, open=True, optional=True).with_fields(fields)
    if form.element.kind not in (*NUMERIC, *TEXT) or form.element.logical == NULL:
        return LOOSE
    return form.map(lambda node: replace(node, optional=True, length=VARIES))


def _as_declared(node: Type) -> Type:
    return replace(node, length=VARIES) if node.hint(_OBSERVED) else node


class Batcher:
    """Makes batches of any records of a stream of values, in its `form` if it has one."""

    def __init__(self, stream: Stream, form: Type | None, padding: Padded) -> None:
        self._form = form
        self._prepare: Callable[[Rows], Rows] = kernel.IDENTITY
        self.schema = form.map(_as_declared) if form else stream.schema
        is_padded, self._only_stacks = padding != Padded(), False
        if form:
            columns = dict(_columns(form))
            is_plain = form == stream.schema and all(map(_stacks, columns.values()))
            prepare = kernel.IDENTITY if is_plain else conformer(dtypes_only(form), "adopt")
            null = bytes(kernel.from_python([None]).joined())
            for path, column in columns.items():
                if is_padded and column.lists and column.optional:  # or it might be left out
                    prepare = prepare.then(kernel.fill_field(path, null, null))
            self._prepare = prepare

        def as_lists(records: Stream) -> Stream:
            self._only_stacks = records.node is stream.node and not is_padded
            bundles = records.values().map(lambda rows: kernel.bundle_runs(rows, len(rows) or 1))
            return transposed(bundles, UNSETTLED)

        # What it learns of the first records must not depend on which are read first.
        batches = padding.padded(replace(stream, schema=self.schema), as_lists)
        self._batch = function_of(batches, stream)

    def __call__(self, rows: Rows, size: int) -> list[Any]:
        """Every `size` of these rows as one record."""
        with translate_errors():
            return self._made(rows, size)

    def _made(self, rows: Rows, size: int) -> list[Any]:
        try:
            rows = self._prepare(rows)
        except Fault as fault:
            fault.message += _HELD
            raise
        stacked = stacked_runs(rows, size) if self._only_stacks else None
        if not (batches := stacked):
            runs = (rows[start : start + size] for start in range(0, len(rows), size))
            batches = [records_in(self._batch(run))[0] for run in runs]
        if not (form := self._form):
            return batches
        if form.is_bare and not isinstance(batches[0], dict):
            return [as_column(batch, form, size, BARE_NAME, False) for batch in batches]
        if stacked:  # they are alike, so if the first has the form as it is, all have
            first = _fields(batches[0], form.as_record(), size, "")
            if [*map(id, first.values())] == [*map(id, batches[0].values())]:
                return batches
        return [_fields(batch, form.as_record(), size, "") for batch in batches]


def _fields(batch: Any, form: Type, size: int, parent: str) -> dict[str, Any]:
    if not isinstance(batch, Mapping):
        raise TypeConflictError(f"an object is missing{_HELD}", field=parent)
    fields = {}
    for name, child in form.children:
        path, lengths = join_path(parent, name), name + LENGTH_SUFFIX
        if child.kind == "struct":
            fields[name] = _fields(batch.get(name), child, size, path)
            continue
        is_padded = child.kind == "list" and lengths in batch and lengths not in form.fields
        fields[name] = as_column(batch.get(name), child, size, path, is_padded)
        if is_padded:
            fields[lengths] = batch[lengths]
            if (mask := name + MASK_SUFFIX) in batch and mask not in form.fields:
                fields[mask] = batch[mask]
    for name in batch.keys() - fields.keys():
        raise TypeConflictError(f"this field is not expected{_HELD}", field=join_path(parent, name))
    return fields


def as_column(values: Any, form: Type, size: int, path: str, is_padded: bool) -> Any:
    """`form` is that of one record's value."""
    if not (_is_numeric(form) if is_padded else _stacks(form)):
        return [None] * size if values is None else list(values)
    if not isinstance(values, np.ndarray) or not (is_padded or values.shape[1:] == form.shape):
        raise TypeConflictError(f"a value is missing, or is no {form}{_HELD}", field=path)
    return values
