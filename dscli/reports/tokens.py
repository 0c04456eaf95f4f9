"""Token lists as text, in which the labelled part is marked."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple, TypeAlias

from dscli import kernel
from dscli.kernel import Rows
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.text import printable
from dscli.schema.features import IGNORED, tokenizer_of
from dscli.schema.paths import join_path, nested_fields
from dscli.schema.types import BARE_NAME, Type

_USUAL_NAME = re.compile(r"(.*[_/])?(tokens|input_ids|token_ids)|value")
_NO_LOSS_MASKS = ("attention_mask", "special_tokens_mask", "labels_mask")
_MARKS = {ord(mark): ascii(mark)[1:-1] for mark in "⟦⟧⟨⟩↵"}
_LONG_RUN = 4


class Piece(NamedTuple):
    text: str
    is_labelled: bool
    is_remark: bool = False


Passage: TypeAlias = list[Piece]
"""One document: a whole list, or a segment of a packed one."""


class TokenText(NamedTuple):
    path: str
    passages: list[Passage]
    is_single: bool
    """It is neither packed nor batched."""
    tokens: int
    labelled: int | None
    """None if nothing tells."""
    sources: tuple[str, ...]
    """The fields that it stands for."""


def bracketed(passage: Passage) -> Iterator[Piece]:
    for is_labelled, pieces in groupby(passage, lambda piece: piece.is_labelled):
        own = list(pieces)
        yield from [Piece("⟦", True), *own, Piece("⟧", True)] if is_labelled else own


def as_text(passage: Passage) -> str:
    return "".join(piece.text for piece in bracketed(passage))


@dataclass(frozen=True)
class TokenReader:
    decode: Callable[[list[int]], str]
    largest_id: int
    special_ids: Collection[int | None]
    own_paths: Collection[str]
    """The fields that record this tokenizer."""

    def texts(self, values: Rows) -> list[list[TokenText]]:
        """For each record."""
        found = []
        for record in kernel.to_python(values):
            lists = dict(_lists(record if isinstance(record, dict) else {BARE_NAME: record}))
            texts: list[TokenText] = []
            for path in sorted(lists, key=lambda path: path.endswith("labels")):
                is_named = _USUAL_NAME.fullmatch(path) or f"{path}_labels" in lists
                is_shown = any(path in text.sources for text in texts)
                if (path in self.own_paths or is_named) and not is_shown:
                    texts.append(self._text(path, lists))
            found.append(texts)
        return found

    def _text(self, path: str, lists: Mapping[str, list[Any]]) -> TokenText:
        rows = _rows(lists[path])
        shape, stem = list(map(len, rows)), re.sub("(tokens|input_ids|token_ids)$", "", path)
        alike = {
            name: other
            for name, value in lists.items()
            if name != path and list(map(len, other := _rows(value))) == shape
        }

        def first(*names: str) -> str:
            return next((name for name in names if name in alike), "")

        labels = first(f"{path}_labels", f"{stem}labels")
        positions = first(f"{path}_positions", f"{stem}position_ids")
        of_padding = [f"{path}_mask", f"{labels}_mask", *(stem + name for name in _NO_LOSS_MASKS)]
        masks = (n for n in alike if n.startswith(stem) and kernel.names_a_mask(n))
        mask = "" if labels else first(*(name for name in masks if name not in of_padding))
        passages, labelled = [], 0
        for at, ids in enumerate(rows):
            targets = alike[labels][at] if labels else [IGNORED] * len(ids)
            if mask:
                targets = [i if on else IGNORED for i, on in zip(ids, alike[mask][at], strict=True)]
            labelled += len(targets) - targets.count(IGNORED)
            cuts = _starts(alike[positions][at]) if positions else []
            for start, end in pairwise([0, *cuts, len(ids)]):
                passages.append(self._passage(ids[start:end], targets[start:end]))
        used = (labels, positions, mask, f"{path}_segment_ids", *of_padding)
        return TokenText(
            path,
            passages,
            rows == [lists[path]] and not positions,
            sum(shape),
            labelled if labels or mask else None,
            (path, *(name for name in used if name in alike)),
        )

    def _passage(self, ids: list[int], labels: list[int]) -> Passage:
        """Labels that are not their tokens are shown too, since they may be off by one."""
        kinds = (
            (label != IGNORED, label not in (IGNORED, id))
            for id, label in zip(ids, labels, strict=True)
        )
        passage, end, before = [], 0, list[int]()
        for (is_labelled, differs), members in groupby(kinds):
            start, end = end, end + len(list(members))
            for part, is_run in self._parts(ids[start:end], start == 0, end == len(ids)):
                if is_run:
                    name = self._after([], part[:1]) if self._is_id(part[0]) else part[0]
                    times = f", {len(part)} times" * (len(part) > 1)
                    passage.append(Piece(f"⟨{name}{times}⟩", is_labelled, True))
                else:
                    passage.append(Piece(self._after(before, part), is_labelled))
                before = part if self._is_id(part[0]) else []
            if differs:
                text = as_text(self._passage(labels[start:end], [IGNORED] * (end - start)))
                passage.append(Piece(f"⟨labels: {text}⟩", True, True))
        return passage

    def _is_id(self, number: int) -> bool:
        return 0 <= number <= self.largest_id

    def _parts(self, ids: list[int], first: bool, last: bool) -> Iterator[tuple[list[int], bool]]:
        """Sets apart what looks like padding, and numbers that are no ids."""
        done = end = 0
        for id, members in groupby(ids):
            start, end = end, end + len(list(members))
            is_outer = (first and start == 0) or (last and end == len(ids))
            pads = end - start >= _LONG_RUN and (is_outer or id in self.special_ids)
            if pads or not self._is_id(id):
                if done < start:
                    yield ids[done:start], False
                yield ids[start:end], True
                done = end
        if done < end:
            yield ids[done:], False

    def _after(self, before: list[int], ids: list[int]) -> str:
        """A token's text may depend on those before it, as a leading space does."""
        whole = self.decode(before + ids)
        text = whole[len(os.path.commonprefix([self.decode(before), whole])) :]  # noqa: RUF071
        return "\n".join(map(printable, text.translate(_MARKS).split("\n")))


def paths_made_by(schema: Type, digest: str, name: str) -> list[str]:
    """Raises for the ids of another tokenizer, which would read as plausible nonsense."""
    made = {path: tokenizer_of(field) for path, field in nested_fields(schema.as_record())}
    for path, stored in made.items():
        if stored not in (None, digest):
            raise TypeConflictError(f"another tokenizer than {name} made its ids", field=path)
    return [path for path, stored in made.items() if stored]


def no_tokens() -> TypeConflictError:
    return TypeConflictError(
        "--tokenizer shows lists of ids, and the first records have none named tokens or "
        "input_ids; name one so with select --rename F=tokens"
    )


def _lists(record: Mapping[str, Any], parent: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Those of integers or bools, at any depth."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _lists(value, join_path(parent, name))
        elif isinstance(value, list) and all(
            isinstance(x, int) for row in _rows(value) for x in row
        ):
            yield join_path(parent, name), value


def _rows(value: list[Any]) -> list[list[Any]]:
    if value and all(isinstance(item, list) for item in value):
        return [row for item in value for row in _rows(item)]
    return [value]


def _starts(positions: Sequence[int]) -> list[int]:
    """Of the segments after the first. Padding may have the position 0 throughout."""
    last = max((at for at, position in enumerate(positions) if position), default=0)
    return [at for at, position in enumerate(positions[: last + 2]) if at and not position]
