"""How `unbatch` learns of padding: a hint on the record's type, which sidecars store.

The hint lists one mark for each leading axis that batching added, the outermost last; an axis
that was added without padding has null. It stands on the record and not on the padded fields,
because those may be loose.
"""

import json
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import NamedTuple

from dscli.runtime.errors import MALFORMED, DataError, UsageError
from dscli.schema.editing import moved_path
from dscli.schema.paths import join_path
from dscli.schema.types import Type

LENGTH_SUFFIX, MASK_SUFFIX = "_length", "_mask"


def is_left(side: str | None) -> bool:
    if side not in (None, "left", "right"):
        raise UsageError(f"--pad-side is left or right, not '{side}'")
    return side == "left"


class PadMark(NamedTuple):
    """Every list of lists F was padded, and F_length holds its true lengths."""

    exceptions: dict[str, str]
    """The fields whose lengths are at another path, or at "" because they were not padded."""
    bare: bool
    """The records were bare values."""
    left: bool | None = False
    """None if records that were padded on different sides now stand side by side."""
    masks: bool = False
    """An F_mask stands beside each F_length."""

    def length_path(self, path: str) -> str:
        return self.exceptions.get(path, path + LENGTH_SUFFIX)


def marks_of(schema: Type) -> list[PadMark | None]:
    """NAME=INPUT moves a record, and its marks with it, into a field."""
    nested = [
        [mark and _nested(mark, name) for mark in marks]
        for name, child in schema.fields.items()
        if child.kind == "struct" and (marks := marks_of(child))
    ]
    return joined_marks([_own_marks(schema), *nested]) if nested else _own_marks(schema)


def joined_marks(sides: Iterable[list[PadMark | None]]) -> list[PadMark | None]:
    """The marks of records that stand side by side, whose outermost axes are split together."""
    joined: list[PadMark | None] = []
    for axis in zip_longest(*map(reversed, sides)):
        exceptions = {path: at for mark in axis if mark for path, at in mark.exceptions.items()}
        sides_used = {mark.left for mark in axis if mark}
        left = sides_used.pop() if len(sides_used) == 1 else None
        masks = any(mark.masks for mark in axis if mark)
        joined.insert(0, PadMark(exceptions, False, left, masks) if any(axis) else None)
    return joined


def _nested(mark: PadMark, name: str) -> PadMark:
    exceptions = {
        join_path(name, path): lengths and join_path(name, lengths)
        for path, lengths in mark.exceptions.items()
    }
    return mark._replace(exceptions=exceptions, bare=False)


def _unmarked(node: Type) -> Type:
    if node.kind == "struct":
        node = node.with_fields({name: _unmarked(child) for name, child in node.children})
    return node.with_hints(padding=None) if node.hints else node


def _own_marks(schema: Type) -> list[PadMark | None]:
    if not schema.hints:
        return []
    try:
        return [
            None if mark is None else _parsed(**mark)
            for mark in json.loads(schema.hint("padding") or "[]")
        ]
    except MALFORMED:
        cause = "the stored note of padding is damaged; --no-sidecar reads the data without it"
        raise DataError(cause) from None


def _parsed(
    exceptions: Mapping[str, object], bare: object, left: object = False, masks: object = False
) -> PadMark:
    paths = {path: str(lengths) for path, lengths in exceptions.items()}
    return PadMark(paths, bool(bare), None if left is None else bool(left), bool(masks))


def _plain(mark: PadMark) -> dict[str, object]:
    """Without the defaults, so that equal padding has the hint that it has in older files."""
    usual = PadMark._field_defaults
    return {
        key: value for key, value in mark._asdict().items() if (key, value) not in usual.items()
    }


def with_marks(schema: Type, marks: list[PadMark | None]) -> Type:
    schema = _unmarked(schema)
    if schema.is_bare or not any(marks):
        return schema
    plain = [mark and _plain(mark) for mark in marks]
    return schema.as_record().with_hints(padding=json.dumps(plain, separators=(",", ":")))


def with_renamed_marks(schema: Type, rename: Mapping[str, str]) -> Type:
    def renamed(mark: PadMark) -> PadMark:
        measured = [old.removesuffix(LENGTH_SUFFIX) for old in rename]
        exceptions = {
            moved_path(path, rename): moved_path(mark.length_path(path), rename)
            for path in (*measured, *mark.exceptions, *rename)
        }
        return mark._replace(exceptions=exceptions)

    return with_marks(schema, [mark and renamed(mark) for mark in marks_of(schema)])
