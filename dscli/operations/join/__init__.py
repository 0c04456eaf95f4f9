"""`join`: each record gains the fields of the one in a second input that has its key."""

import json
import math
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

from dscli import kernel
from dscli.kernel import Rows
from dscli.operations.base import Input, Operation, Scope
from dscli.operations.zip import merged_type
from dscli.runtime.dataclasses import dataclass, replace
from dscli.runtime.errors import DscliError, ExpectationError, UsageError
from dscli.runtime.origins import error_at
from dscli.runtime.text import counted, shortened
from dscli.schema.comparable import comparable
from dscli.schema.paths import choose, type_at
from dscli.schema.types import BARE_NAME, Type
from dscli.stream.codec import VALUES
from dscli.stream.columns import Columns, ColumnStep, as_rows, in_place_of_rows
from dscli.stream.fields import requiring_keys
from dscli.stream.holding import HeldColumns, KeyedColumns, keying, keys_in
from dscli.stream.shares import cluster_of, whole_by_shares
from dscli.stream.sorting import map_positioned
from dscli.stream.stream import Batches, Epoch, Step, Stream, giving_columns, merged
from dscli.stream.words import note_short_texts, require_ngrams, require_text, with_words

if TYPE_CHECKING:
    from dscli.operations.join.matching import Blocks, Matcher, Table

KeyPairs = tuple[tuple[str, str], ...]
"""Each field of the key: its name on the left, and on the right."""
HOWS = ("strict", "inner", "left", "semi", "anti")
_KINDS = {bool: "a bool", int: "a number", float: "a number", str: "text", bytes: "text"}


def key_pairs(names: Iterable[str]) -> KeyPairs:
    """Reads `id` and `left=right`."""
    pairs = tuple((name.partition("=")[0], name.rpartition("=")[2]) for name in names)
    if not pairs or not all(map(all, pairs)):
        raise UsageError("--on is written A,B or left=right")
    return pairs


@dataclass(frozen=True)
class Join(Operation):
    on: KeyPairs
    how: str = "strict"
    many: bool = False
    ngrams: int | None = None

    scope = Scope.EXCHANGE

    @property
    def merges(self) -> bool:
        return self.how not in ("semi", "anti")

    def divided(self, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
        return inputs[:1]

    def build(self, left: Stream, right: Stream) -> Stream:
        if self.how not in HOWS:
            raise UsageError(f"--how is {', '.join(HOWS[:-1])} or {HOWS[-1]}, not '{self.how}'")
        right.require_finite("the second input of join")
        if self.many and not self.merges:
            left.settings.warn(f"--many has no effect with --how {self.how}")
        sides = (_Sides if self.ngrams is None else _NgramSides)(
            self, left.with_json_opened(), right.with_json_opened()
        )
        is_each_once = self.how in ("strict", "left") and not self.many
        shared = sides.on_cluster() if left.shares else None
        joined = merged(
            [sides.left, right],
            shared.batches if shared else sides.source,
            share_counts=shared and shared.share_counts,
            count=left.count if is_each_once else None,
            ordered=left.ordered,
        )
        if not self.merges:
            return replace(joined, schema=left.schema)
        added = choose(sides.right.schema, sides.left_out, keep=False)
        if self.how == "left":
            optional = {name: replace(field, optional=True) for name, field in added.children}
            added = added.with_fields(optional)
        both = [replace(sides.left, label=BARE_NAME), replace(right, schema=added)]
        schema = merged_type(both, [sides.left_name, sides.right_name])
        merge = kernel.merge_records([BARE_NAME] * 2)
        step = ColumnStep(merge, in_place_of_rows) if joined.has_columns else merge
        return joined.map(step, codec=VALUES, schema=schema, provenance=None)


def _name_of(stream: Stream, otherwise: str) -> str:
    paths = [file.path for file in stream.files]
    return paths[0] + " and the rest" * (len(paths) > 1) if paths else otherwise


def _inside_name(stream: Stream, path: str) -> str:
    """NAME=INPUT moves a key into a field, where --on need not follow it."""
    fields = stream.schema.fields
    if len(fields) == 1 and not type_at(stream.schema, path):
        name, field = next(iter(fields.items()))
        return name if path == BARE_NAME and field.is_bare else f"{name}/{path}"
    return path


def _with_emptied_parents(schema: Type, paths: list[str]) -> list[str]:
    """An object that is declared to hold nothing but the key goes with it."""
    rest = choose(schema, paths, keep=False)
    for parent in (path.rpartition("/")[0] for path in paths if "/" in path):
        node = type_at(rest, parent)
        if node and node.kind == "struct" and not node.children and not node.open:
            return _with_emptied_parents(schema, [*paths, parent])
    return paths


class _Sides:
    def __init__(self, join: Join, left: Stream, right: Stream) -> None:
        self._join = join
        self.left_name = _name_of(left, "the first input")
        self.right_name = _name_of(right, "the second input")
        self._left_paths = [_inside_name(left, path) for path, _ in join.on]
        self.right_paths = [_inside_name(right, path) for _, path in join.on]
        left = requiring_keys(left, self._left_paths)
        self.left = left.values() if join.merges else left
        self.right = requiring_keys(right, self.right_paths)
        self.left_out = _with_emptied_parents(right.schema, self.right_paths)
        schemas, names = [left.schema, right.schema], [self.left_name, self.right_name]
        pairs = zip(self._left_paths, self.right_paths, strict=True)
        self._comparable = [comparable(schemas, [pair], names) for pair in pairs]
        self._example: list[object] = []
        """The first key of the right side."""
        self._examples: dict[bytes, list[object]] = {}
        """Until that is known, the first of each batch. The pool finishes them in any order."""
        self._added = list(choose(self.right.schema, self.left_out, keep=False).fields)
        self._has_columns = (
            join.merges
            and join.ngrams is None
            and bool(self._added)
            and self.left.has_columns
            and self.right.has_columns
            and not (left.shares or "/" in "".join(self.right.schema.fields))
        )

    @property
    def source(self) -> Callable[[Epoch], Batches]:
        return giving_columns(self.batches) if self._has_columns else self.batches

    def _key(self, side: int, paths: Sequence[str]) -> kernel.Converter:
        fields = zip(self._comparable, paths, strict=True)
        return kernel.complete_key(
            [both[side].then(kernel.record_key([path])) for both, path in fields]
        )

    def _add_key(self, side: int, stream: Stream, paths: Sequence[str]) -> Step:
        return kernel.with_key(stream.codec.decoder(paths).then(self._key(side, paths)))

    def _table(self) -> "Table":
        from dscli.operations.join.matching import Table

        return Table()

    def _blocks(self) -> "Blocks":
        from dscli.operations.join.matching import SortedBlocks

        return SortedBlocks(self.left.settings)

    def _whole_keys(self, keyed: Rows) -> Rows:
        whole = kernel.drop_missing_keys(keyed)
        if whole and not self._example:
            values = _key_values(kernel.strip_keys(whole[:1]), self.right_paths)
            self._examples[kernel.key_at(whole, 0)] = values
        return whole

    def _noting_example(self, right: Batches) -> Batches:
        with closing(right):
            for batch in right:
                if batch and not self._example:
                    self._example = self._examples.get(kernel.key_at(keys_in(batch), 0), [])
                yield batch

    def _less_key_fields(self, keyed: Rows) -> Rows:
        chosen = kernel.IDENTITY if self._join.merges else kernel.keep_fields(self.right_paths)
        return kernel.under_keys(keyed, chosen.then(kernel.drop_fields(self.left_out)))

    def _whole_columns(self, batch: Any) -> Rows:
        whole = self._whole_keys(batch.keyed)
        if isinstance(kept := batch.columns.chosen(whole), Columns):
            return in_place_of_rows(KeyedColumns(kept, whole, batch.add_keys))
        return cast(Rows, batch.add_keys(kept))

    @cached_property
    def _keyed_right(self) -> Stream:
        """If it may be columns, its records still have the fields of the key."""
        paths = self.right_paths
        values = self.right.values(() if self._join.merges else paths)
        add_key = self._add_key(1, values, paths)
        if self._has_columns:
            whole = ColumnStep(self._whole_keys, self._whole_columns)
            return values.map(keying(add_key, paths)).map(whole, count=None)
        return values.map(add_key).map(self._whole_keys, count=None).map(self._less_key_fields)

    @cached_property
    def _keyed_left(self) -> Stream:
        add_key = self._add_key(0, self.left, self._left_paths)
        return self.left.map(keying(add_key, self._left_paths) if self._has_columns else add_key)

    def _right_rows(self, epoch: Epoch) -> Batches:
        # Every epoch of the left meets the same right.
        right = self._keyed_right.batches(Epoch(replay=epoch.replay), columns=self._has_columns)
        return self._noting_example(right)

    def _matcher(self) -> "Matcher":
        from dscli.operations.join.matching import Matcher

        join = self._join
        return Matcher(
            join.merges,
            keeps_matched=join.how != "anti",
            keeps_unmatched=join.how in ("left", "anti"),
            allowed=(join.how == "strict", math.inf if join.many or not join.merges else 1),
            refusal=self._refusal,
        )

    def _matched(self, matcher: "Matcher", left: Batches, right: Batches) -> Batches:
        table, settings = self._table(), self.left.settings
        with closing(right), closing(left):
            for keyed in right:
                table.add(keyed)
                if table.held > settings.memory:
                    self.left.require_finite("join, once its second input outgrows --memory,")
                    rest = _then(table.added, right)
                    del table
                    yield from matcher.beyond_memory(left, rest, self._blocks(), settings)
                    break
            else:
                yield from matcher.in_memory(left, table.seal())

    def batches(self, epoch: Epoch) -> Batches:
        first: list[Rows] = []

        def keyed_left(columns: bool = False) -> Batches:
            for batch in self._keyed_left.batches(epoch, columns=columns):
                if batch and not first:
                    first.append(kernel.strip_keys(keys_in(batch)[:1]).copy())
                yield batch

        matcher, right = self._matcher(), self._right_rows(epoch)
        if self._has_columns:
            yield from self._matched_as_columns(matcher, keyed_left, right)
        else:
            yield from self._matched(matcher, keyed_left(), right)
        self._conclude(first, matcher.matched, matcher.unmatched)

    def _matched_as_columns(
        self, matcher: "Matcher", left: Callable[[bool], Batches], right: Batches
    ) -> Batches:
        from dscli.operations.join.columns import ColumnTable

        def packed(batch: Rows, position: int) -> Rows:
            return self._less_key_fields(as_rows(batch))

        held, settings = HeldColumns(), self.left.settings
        with closing(right):
            if table := ColumnTable.of(held, right, self.right.count, self._added, settings.memory):
                with closing(left(True)) as batches:
                    yield from table.joined(matcher, batches, settings)
            else:
                rows = map_positioned(packed, held.released(right), settings)
                yield from self._matched(matcher, left(False), rows)

    def on_cluster(self) -> Stream:
        from dscli.operations.join.cluster import matched
        from dscli.stream.exchanges import stored

        left, right = self._keyed_left, whole_by_shares(self._keyed_right)

        def example() -> list[object]:
            any(map(len, self._noting_example(right.head(1))))
            return self._example

        cluster_of(left).agreed(example, then=partial(setattr, self, "_example"))
        self._keyed_right = stored(right)
        return matched(
            left,
            self._keyed_right,
            self._matcher,
            lambda matcher, epoch: self._matched(
                matcher, left.batches(epoch), self._right_rows(epoch)
            ),
            lambda *counts: self._conclude(whole_by_shares(self.left).head(1), *counts),
            by_equality=self._join.ngrams is None,
        )

    def _left_key(self, row: Rows) -> list[object]:
        return _key_values(self.left.codec.decoder()(row), self._left_paths)

    def _other_kinds(self, key: list[object]) -> str:
        """Why these keys can never be equal, if that is so."""
        fields = zip(self._join.on, key, self._example, self._comparable, strict=False)
        for (name, other), own, theirs, converters in fields:
            kinds = [_KINDS.get(type(value), "a list or an object") for value in (own, theirs)]
            is_converted = any(each is not kernel.IDENTITY for each in converters)
            if own is not None and kinds[0] != kinds[1] and not is_converted:
                from dscli.stream.expressions.syntax import spelling

                function = {"text": "str", "a number": "int"}.get(kinds[1])
                if isinstance(own, str) and not re.fullmatch(r"\s*[-+]?\d+\s*", own):
                    function = None
                assignment = shlex.quote(f"{name}={function}({spelling(name)})")
                advice = f"; convert it first, with select --set {assignment}"
                return (
                    f"{_shown(own)} is {kinds[0]}, but each {other} of {self.right_name} seems to "
                    f"be {kinds[1]}, such as {_shown(theirs)}{advice if function else ''}"
                )
        return ""

    def _refusal(self, row: Rows, matches: int) -> DscliError:
        key = self._left_key(row)
        names = (name for name, _ in self._join.on)
        shown = ", ".join(f"{name} {_shown(value)}" for name, value in zip(names, key, strict=True))
        if matches:
            advice = "--many gives one record for each"
        else:
            missing = "a missing key matches nothing; " * (None in key)
            usual = f"{missing}--how inner drops such records, and --how left keeps them"
            advice = self._other_kinds(key) or usual
        found = counted(matches, "record") if matches else "no record"
        cause = f"{shown} matches {found} of {self.right_name}; {advice}"
        return error_at(ExpectationError, row.origin(0), cause)

    def _conclude(self, first: Iterable[Rows], matched: int, unmatched: int) -> None:
        how, settings = self._join.how, self.left.settings
        row = None if matched else next(filter(None, first), None)
        if row and (why := self._other_kinds(self._left_key(row))):
            settings.warn(f"no record of {self.left_name} has a match: {why}")
        elif unmatched and how in ("inner", "left"):
            total = counted(matched + unmatched, "record")
            fate = "dropped" if how == "inner" else "kept without its fields"
            settings.note(f"{unmatched} of {total} had no match in {self.right_name}: {fate}")


class _NgramSides(_Sides):
    """Keys are the words of texts, which match if they share a run."""

    def __init__(self, join: Join, left: Stream, right: Stream) -> None:
        self._length = join.ngrams or 0
        require_ngrams(self._length, len(join.on), "--on")
        super().__init__(join, left, right)
        require_text(self.left, self._left_paths[0])
        require_text(self.right, self.right_paths[0])

    def _add_key(self, side: int, stream: Stream, paths: Sequence[str]) -> Step:
        return with_words(stream, paths[0], kernel.key_by_rows)

    def _right_rows(self, epoch: Epoch) -> Batches:
        short = 0
        with closing(super()._right_rows(epoch)) as batches:
            for keyed in batches:
                short += self._count_short(keyed)
                yield keyed
        self._note_short([short])

    def _count_short(self, keyed: Rows) -> int:
        return kernel.count_short_texts(kernel.keys_of(keyed, 0), self._length)

    def _note_short(self, counts: list[int]) -> None:
        note_short_texts(sum(counts), self.right_name, self.left.settings)

    def on_cluster(self) -> Stream:
        matched, right = super().on_cluster(), self._keyed_right
        cluster_of(right).survey(
            right,
            lambda epoch: sum(right.reduce_batches(self._count_short, epoch)),
            self._note_short,
        )
        return matched

    def _table(self) -> "Table":
        from dscli.operations.join.ngrams import NgramTable

        return NgramTable(self._length, self._join.merges)

    def _blocks(self) -> "Blocks":
        from dscli.operations.join.ngrams import NgramBlocks

        return NgramBlocks(self._length, self._join.merges, self.left.settings)


def _then(held: list[Rows], rest: Batches) -> Batches:
    """Lets go of each held batch once it has been passed on."""
    held.reverse()
    while held:
        yield held.pop()
    yield from rest


def _key_values(value: Rows, paths: Sequence[str]) -> list[object]:
    terms = (kernel.Term("field", path, detail=path.encode()) for path in paths)
    found = [kernel.to_python(kernel.evaluator(term)(value))[0] for term in terms]
    return [each[0] if isinstance(each, list) and len(each) == 1 else each for each in found]


def _shown(value: object) -> str:
    return shortened(json.dumps(value, ensure_ascii=False, default=repr), 80)
