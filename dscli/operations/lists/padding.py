"""The --pad options of `batch` and `group`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from dscli import kernel
from dscli.batch.batches import Batches, rows_before_error
from dscli.batch.codec import VALUES
from dscli.kernel import Converter, Rows
from dscli.nodes.fields import requiring_fields
from dscli.nodes.profiling import profile_rows
from dscli.nodes.stream import Stream
from dscli.nodes.watch import with_first_rows
from dscli.operations.base import flat_mapped
from dscli.operations.lists.pad_marks import (
    LENGTH_SUFFIX,
    MASK_SUFFIX,
    PadMark,
    marks_of,
    with_marks,
)
from dscli.runtime.errors import DscliError, TypeConflictError, UsageError
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.text import first_field
from dscli.schema.conversions import without_null_type
from dscli.schema.features import IGNORED
from dscli.schema.literals import packed_literal
from dscli.schema.nodes import rounding
from dscli.schema.paths import join_path, lies_within, nested_fields, type_at
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.schema.types import BARE_NAME, LOOSE, NUMERIC, TEXT, VARIES, Type, list_of

_TAKEN = "--pad would overwrite this field; first rename or drop it with select"


@dataclass
class _Rule:
    path: str
    skip: bool = False
    named: bool = False
    length: int = VARIES
    shape: tuple[int, ...] = ()
    filler: bytes = b""
    sample: bytes = b""


class Padder:
    """Pads what `batch` or `group` makes of `stream`, which they should read as `records`."""

    def __init__(
        self,
        stream: Stream,
        lengths: Mapping[str, int],
        values: dict[Any, Any],
        truncate: bool,
        single: Sequence[str],
        left: bool,
        masks: bool,
    ) -> None:
        """The value at None is for the fields of its kind (numbers, text, bools) that have none."""
        if None in values.values():
            raise UsageError("--pad-value cannot be null")
        self._common = values.pop(None, None)
        self._lengths, self._values, self._truncate = lengths, values, truncate
        self._left, self._masks, self._with_ignored = left, masks, list(values)
        if truncate and not lengths:
            raise UsageError("--truncate needs --pad-to")
        for path, length in lengths.items():
            if not 0 < length < 2**31:
                raise UsageError(f"--pad-to {path} must be from 1 to 2^31-1, not {length}")
        if not isinstance(self._common, int | float | str | bytes | None):
            raise UsageError("--pad-value must be a number, text, true or false")
        named = list({**lengths, **values})
        self.records = with_first_rows(requiring_fields(stream, named), self._learn)
        self._rules = {path: _Rule(path, skip=True) for path in single}
        self._seen = _first_record(stream)
        if keys := [path for path in named if path in single]:
            raise UsageError(f"'{keys[0]}' is a key, which stays single and is not padded")
        for path, declared in nested_fields(stream.schema.as_record()):
            is_column = declared.kind != "struct" and declared.element.kind != "loose"
            if is_column and not lies_within(path, single):
                self._add_declared(path, declared, path in named)
        for path in named:
            if path not in self._rules:
                self._add_loose(path)

    def _add_declared(self, path: str, declared: Type, named: bool) -> None:
        shape = declared.shape
        if not shape and named:
            raise UsageError(f"only lists can be padded, and '{path}' is {declared}")
        length = self._lengths.get(path, shape[0] if shape else VARIES)
        if VARIES in shape or (shape and length != shape[0]):
            filler = self._filler(path, declared.element)
            self._rules[path] = _Rule(path, False, named, length, shape, filler)
        elif shape or declared.kind == "json":
            self._rules[path] = _Rule(path, skip=True)

    def _filler(self, path: str, element: Type) -> bytes:
        value, common = self._values.get(path), self._common
        if value is None:
            kind = "int64" if element.logical else element.kind
            value = common if kind in _dtypes_for(common) else _blank(element)
        wanted = rounding(element, self.records.settings.float32)
        return packed_literal(value, wanted, f"--pad-value for '{path}'")

    def _add_loose(self, path: str) -> None:
        declared = type_at(self.records.schema, path) or LOOSE
        if declared.element.kind != "loose":
            raise UsageError(f"'{path}' is no list of its own, so it cannot be padded")
        length, filler = self._lengths.get(path, VARIES), _loose_literal(self._values.get(path))
        self._rules[path] = _Rule(path, named=True, length=length, filler=filler)

    def _pad_as_labels(self, labels: Sequence[str], others: Sequence[str]) -> None:
        self._with_ignored = [*self._values, *labels, *others]
        for path in labels:
            rule = self._rules.setdefault(path, _Rule(path))
            if not rule.skip and path not in self._values:
                declared = type_at(self.records.schema.as_record(), path) if rule.shape else None
                rule.filler = packed_literal(IGNORED, (declared or LOOSE).element, path)

    def _learn(self, first: Rows) -> None:
        """Loose lists show what an empty one is filled with, and whether they nest unevenly."""
        self._pad_as_labels(*kernel.find_labels(first))
        seen = profile_rows([first], VALUES)
        if problem := _unused_value(self._common, seen):
            raise UsageError(problem)
        uneven = []
        for path, leaf in (seen.fields if seen.times("object") else {BARE_NAME: seen}).items():
            rule = self._rules.get(path)
            if rule and (rule.skip or rule.shape):
                continue
            is_uneven = False
            while leaf.item:
                leaf = leaf.item
                is_uneven |= bool(leaf.lengths and leaf.lengths.least != leaf.lengths.most)
            if is_uneven:
                uneven.append(path)
            if rule:
                samples = (
                    _blank(Type(kind)) for kind in leaf.observations if kind in (*TEXT, "bool")
                )
                rule.sample = _loose_literal(next(samples, None))
        if uneven:
            self.records.settings.note(_inner_padding(uneven))

    def pad(self, listed: Stream) -> Stream:
        schema = self._padded_type(listed.schema)
        if uneven := [rule.path for rule in self._rules.values() if VARIES in rule.shape[1:]]:
            listed.settings.note(_inner_padding(uneven))
        before = self.records.schema
        mark = PadMark(
            {rule.path: "" for rule in self._rules.values() if rule.skip},
            bare=before.is_bare or (before.kind == "loose" and not self._seen.times("object")),
            left=self._left,
            masks=self._masks,
        )
        common = _loose_literal(self._common)

        @cache
        def step() -> Converter:
            """It is made once records have come, and so after the first look at them."""
            options = self._truncate, self._left, self._masks, self._with_ignored
            return kernel.pad_lists(self._rules.values(), common, *options)

        if self._lengths:
            padded = _in_portions(listed, step)
        else:
            padded = listed.map(lambda rows: rows and step()(rows))
        return replace(padded, schema=with_marks(schema, [*marks_of(before), mark]))

    def _padded_type(self, listed: Type) -> Type:
        if listed.kind == "loose":
            return listed
        padded = self._padded_fields(listed.as_record(), "")
        return listed if listed.is_bare and len(padded.fields) == 1 and not padded.open else padded

    def _padded_fields(self, node: Type, parent: str) -> Type:
        fields, is_open = {}, node.open
        for name, column in node.children:
            path = join_path(parent, name)
            rule = self._rules.get(path)
            fields[name] = column
            if rule and rule.skip:
                continue
            if column.kind == "struct":
                fields[name] = self._padded_fields(column, path)
            elif column.element.kind == "loose":
                fields[name], is_open = LOOSE, True  # only the values tell if it gains a length
            elif rule and rule.shape:
                row = without_null_type(_evened(replace(column.item, length=rule.length)))
                fields[name] = column.with_item(row)
                added = {LENGTH_SUFFIX: Type("int64")}
                if self._masks:
                    added[MASK_SUFFIX] = _evened(list_of(Type("bool"), rule.length))
                for suffix, item in added.items():
                    if name + suffix in node.fields:
                        raise TypeConflictError(_TAKEN, field=path + suffix)
                    listed = list_of(item, column.length)
                    fields[name + suffix] = replace(listed, optional=column.optional)
        return replace(node, open=is_open).with_fields(fields)


def _inner_padding(paths: Sequence[str]) -> str:
    return (
        f"{first_field(paths)} is padded on every axis, but {paths[0]}{LENGTH_SUFFIX} "
        "measures only the first, so unbatch leaves the inner padding on"
    )


def _in_portions(stream: Stream, step: Callable[[], Converter]) -> Stream:
    """As `stream.map`, for a step whose results may be many times as large as its input."""

    def portions(rows: Rows) -> Batches:
        done = 0
        while done < len(rows):
            for made in rows_before_error(kernel.convert_portion, step(), rows, done, BATCH_BYTES):
                done += len(made)
                yield made

    return flat_mapped(stream, portions, one_to_one=True)


def _first_record(stream: Stream) -> Profile:
    """It tells whether loose records are bare."""
    if stream.runs is not None and not stream.schema.is_declared:
        with suppress(DscliError):  # damage is for the real pass to report
            return profile_rows(stream.head(1), stream.codec)
    return EMPTY_PROFILE


def _unused_value(value: Any, seen: Profile) -> str | None:
    kinds = set(_kinds_in_lists(seen, False)) & {*NUMERIC, *TEXT, "bool", "number"}
    dtypes = _dtypes_for(value)
    if not (kinds and dtypes) or kinds & {*dtypes} or ("number" in kinds and "float64" in dtypes):
        return None
    kind = "text" if "string" in dtypes else "bools" if "bool" in dtypes else "numbers"
    advice = "; write NaN, Infinity, -Infinity, true and false just so" if kind == "text" else ""
    advice += "; --pad-value F=V names a field"
    return f"--pad-value {value!r} pads lists of {kind}, but the first records have none{advice}"


def _kinds_in_lists(seen: Profile, is_inside: bool) -> Iterator[str]:
    if is_inside:
        yield from seen.observations
    if seen.item:
        yield from _kinds_in_lists(seen.item, True)
    for child in seen.fields.values():
        yield from _kinds_in_lists(child, is_inside)


def _evened(row: Type) -> Type:
    if row.kind != "list":
        return row
    return replace(row, even=row.length < 0, optional=False).with_item(_evened(row.item))


def _dtypes_for(value: Any) -> Sequence[str]:
    if isinstance(value, bool):
        return ("bool",)
    if isinstance(value, int | float):
        return [dtype for dtype in NUMERIC if dtype != "bool"]
    return TEXT if isinstance(value, str | bytes) else ()


def _blank(element: Type) -> Any:
    if element.kind == "struct":
        return {name: _blank(child) for name, child in element.children}
    if element.kind == "list":
        return [_blank(element.item)] * max(element.length, 0)
    blanks = {"bool": False, "string": "", "bytes": b"", "json": None, "loose": None}
    return 0 if element.logical else blanks.get(element.kind, 0)


def _loose_literal(value: Any) -> bytes:
    return b"" if value is None else packed_literal(value, LOOSE, "--pad-value")
