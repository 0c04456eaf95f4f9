"""Tells what a function did to each declared field of a record.

A function sees a time as its count and a class as its id, so only a comparison shows whether a
result still is one. Each result travels with a *note* of that, as {RESULT: ..., NOTE: ...}.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dscli.batch.python_times import is_time
from dscli.schema.features import class_names, is_image, tokenizer_of
from dscli.schema.logical import NULL, Logical
from dscli.schema.paths import join_path
from dscli.schema.types import BARE_NAME, LOOSE, SIGNED, Type

RESULT, NOTE = "r", "n"
CHANGED = -1
Verdict = int | Logical
"""The position of the watched field that a value came from, CHANGED, or a returned time's type."""
_SAME, _DIFFERENT, _UNTOLD = "=x-"


class Watched(NamedTuple):
    names: tuple[str, ...]
    """The way to it through objects, and any lists of them."""
    type: Type
    meaning: str | None

    @property
    def path(self) -> str:
        return "/".join(self.names)


class Note(NamedTuple):
    kind: str
    """The result is a "record", a "bare" value or "none"."""
    verdicts: tuple[tuple[str, Verdict], ...]
    """By the path in the result. What is null or absent there tells nothing."""


def _meaning(node: Type) -> str | None:
    leaf = node.element
    if leaf.logical not in (None, NULL):
        return str(leaf.logical)
    if is_image(leaf):
        return "an image"
    return "class ids" if class_names(leaf) else "token ids" if tokenizer_of(leaf) else None


def watched_fields(schema: Type, but: Sequence[str]) -> list[Watched]:
    """The declared fields, and whatever has a meaning inside them."""

    def below(names: tuple[str, ...], node: Type) -> Iterator[Watched]:
        if (meaning := _meaning(node)) or (len(names) == 1 and node != LOOSE):
            yield Watched(names, node, meaning)
        for name, child in node.element.children:
            yield from below((*names, name), child)

    fields = schema.as_record().children
    return [each for name, node in fields if name not in but for each in below((name,), node)]


def _at(value: Any, names: Sequence[str]) -> Any:
    if type(value) is dict and len(names) == 1 and names[0] in value:  # as nearly always
        return value[names[0]]
    for depth, name in enumerate(names):
        if isinstance(value, list | tuple):
            return [_at(item, names[depth:]) for item in value]
        if not isinstance(value, Mapping):
            return None
        is_path = name not in value and "/" in name
        value = _at(value, name.split("/")) if is_path else value.get(name)
    return value


def _copy(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_copy, value))
    if isinstance(value, dict):
        return {name: _copy(each) for name, each in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else value


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _is_same(old: Any, new: Any) -> bool:
    """In dtype too."""
    if old is new:
        return True
    if isinstance(old, np.ndarray | np.generic):
        try:
            array = np.asarray(new)
        except ValueError:  # it is ragged
            return False
        is_alike = (array.dtype, array.shape) == (old.dtype, old.shape)
        return is_alike and not np.ma.is_masked(new) and array.tobytes() == old.tobytes()
    if isinstance(old, list):
        return _is_list(new) and len(old) == len(new) and all(map(_is_same, old, new))
    if isinstance(old, dict):
        is_alike = isinstance(new, Mapping) and old.keys() == new.keys()
        return is_alike and all(_is_same(each, new[name]) for name, each in old.items())
    return isinstance(new, type(old)) and bool(old == new)


def _cells(column: Any) -> list[Any]:
    """Of a batch's field, in a form that can be hashed."""
    if not _is_list(column):
        return []
    return [
        (cell.dtype.str, cell.shape, cell.tobytes())
        if isinstance(cell, np.ndarray | np.generic)
        else repr(cell)
        for cell in column
    ]


def _is_selection(old: Any, new: Any, old_key: Any, new_key: Any) -> bool:
    """Whether each cell of a batch's field is the one that stood beside the same key."""
    pairs = set(zip(_cells(old_key), _cells(old), strict=False))
    keys, cells = _cells(new_key), _cells(new)
    is_key = len(dict(pairs)) == len(pairs) and len(keys) == len(cells) > 0
    return is_key and pairs.issuperset(zip(keys, cells, strict=True))


class Comparison:
    """Of one input, before the function can alter it, with each of its results."""

    def __init__(self, watched: Sequence[Watched], given: Any, is_batched: bool) -> None:
        self._watched, self._is_batched = watched, is_batched
        record = given if isinstance(given, dict) else {BARE_NAME: given}
        handed = [_at(record, field.names) for field in watched]
        self._old = list(map(_copy, handed))
        # The very object under another name is that field, renamed.
        self._handed = {
            id(value): (value, at)
            for at, (field, value) in enumerate(zip(watched, handed, strict=True))
            if field.meaning and value is not None
        }

    def note(self, result: Any, times: Sequence[tuple[str, Logical]]) -> str:
        """`times` are those that the result holds."""
        is_list = self._is_batched and isinstance(result, list)
        is_record = isinstance(result[0] if is_list and result else result, dict)
        kind = "record" if is_record else "none" if result is None else "bare"
        record = result if is_record else {BARE_NAME: result}
        new = [_at(record, field.names) for field in self._watched]
        letters = "".join(
            [
                _SAME
                if each is self._old[at] and each is not None
                else self._letter(at, new, record)
                for at, each in enumerate(new)
            ]
        )
        others: list[tuple[str, Verdict]] = [
            (path if is_record else join_path(BARE_NAME, path).rstrip("/"), logical)
            for path, logical in times
        ]
        if self._handed and isinstance(record, dict):
            known = {field.names[0] for field in self._watched}.union(path for path, _ in others)
            others += [
                (name, self._source_of(value))
                for name, value in record.items()
                if name not in known and value is not None
            ]
        return _written(kind, letters, tuple(others))

    def _source_of(self, value: Any) -> int:
        _, at = self._handed.get(id(value), (None, CHANGED))
        return at if at != CHANGED and _is_same(self._old[at], value) else CHANGED

    def _letter(self, at: int, news: Sequence[Any], record: Any) -> str:
        field, old, new = self._watched[at], self._old[at], news[at]
        if new is None:  # a field of nulls keeps its type too, if it is still there
            is_there = isinstance(record, dict) and field.names[0] in record
            return _SAME if old is None and is_there else _UNTOLD
        if _is_same(old, new):
            return _SAME
        if not field.meaning:
            return _DIFFERENT
        is_filled = old is None and isinstance(new, int | np.integer) and not isinstance(new, bool)
        if is_time(new) or (is_filled and field.type.kind in SIGNED):
            return _UNTOLD
        # A batch may lose records. Renumbered classes look like that, so they need a witness.
        keys = [each for each in range(len(news)) if (each != at) == (field.meaning == "class ids")]
        is_chosen = self._is_batched and any(
            _is_selection(old, new, self._old[key], news[key]) for key in keys
        )
        return _SAME if is_chosen else _DIFFERENT


@lru_cache(maxsize=256)
def _written(kind: str, letters: str, others: tuple[tuple[str, Verdict], ...]) -> str:
    return json.dumps([kind, letters, others], separators=(",", ":"))


def read_note(text: str, watched: Sequence[Watched]) -> Note:
    kind, letters, others = json.loads(text)
    verdicts: list[tuple[str, Verdict]] = [
        (watched[at].path, at if letter == _SAME else CHANGED)
        for at, letter in enumerate(letters)
        if letter != _UNTOLD
    ]
    verdicts += [(path, each if isinstance(each, int) else Logical(*each)) for path, each in others]
    return Note(kind, tuple(verdicts))
