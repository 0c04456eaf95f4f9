"""The two inputs of a `join`: their keys, how they meet, and what is said when they do not."""

import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property, partial
from itertools import chain
from typing import Any

from dscli import kernel
from dscli.batch.batches import Batches, MixedBatches, drained, packed
from dscli.batch.field_values import values_at
from dscli.batch.holding import HeldColumns
from dscli.batch.keyed import keying
from dscli.batch.steps import Step
from dscli.batch.tables import ColumnTable, Table
from dscli.kernel import Rows
from dscli.nodes.aggregate import Aggregate, total
from dscli.nodes.exchange import adaptive, broadcast, by, exchanged, run_here
from dscli.nodes.fields import requiring_keys
from dscli.nodes.key_kinds import (
    Kinds,
    KindWatch,
    Sighting,
    Sightings,
    may_vary,
    require_common_kind,
    require_comparable,
    require_no_lookalike,
)
from dscli.nodes.positions import positioned
from dscli.nodes.projection import projected
from dscli.nodes.store import rest_of
from dscli.nodes.stream import PASSED_ON, Paths, PerPartition, Stream, Task, merged
from dscli.nodes.words import note_short_texts, require_ngrams, require_text, with_words
from dscli.operations.join.matching import Blocks, Matcher, Terms
from dscli.operations.join.ngrams import NgramBlocks, NgramTable
from dscli.operations.zip import name_of
from dscli.runtime.errors import DscliError, ExpectationError, TypeConflictError
from dscli.runtime.origins import error_at
from dscli.runtime.text import counted, shortened
from dscli.schema.comparable import comparable
from dscli.schema.conversions import as_iso_text
from dscli.schema.paths import choose, type_at
from dscli.schema.types import BARE_NAME, Type

_Refusal = tuple[int, DscliError]
_Found = tuple[int, int, _Refusal | None]
"""The matched and the unmatched records of a partition, and the first that is refused."""
_TEXTS_AT_ONCE = 256
"""All their matches are listed, and one text may match every record of the second input."""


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


class Sides:
    def __init__(self, join: Terms, left: Stream, right: Stream) -> None:
        self._join = join
        self.left_name = name_of(left, "the first input")
        self.right_name = name_of(right, "the second input")
        self._left_paths = [_inside_name(left, path) for path, _ in join.on]
        self.right_paths = [_inside_name(right, path) for _, path in join.on]
        left = requiring_keys(left, self._left_paths)
        self.left = left.values() if join.merges else left
        self.right = requiring_keys(right, self.right_paths)
        self.left_out = _with_emptied_parents(right.schema, self.right_paths)
        schemas, names = [left.schema, right.schema], [self.left_name, self.right_name]
        pairs = zip(self._left_paths, self.right_paths, strict=True)
        self._comparable = [comparable(schemas, [pair], names) for pair in pairs]
        self._meanings = {path: m for each in self._comparable for path, m in each.meanings.items()}
        # An Example without a type cannot tell a value from a list of one.
        self._unwraps = any(
            each.codec.wraps_scalars and each.schema.is_loose for each in (left, right)
        )

    def _add_key(self, side: int, stream: Stream, paths: Sequence[str]) -> Step:
        keys = [
            each.converters[side].then(kernel.record_key([path], unwrap_lists=self._unwraps))
            for each, path in zip(self._comparable, paths, strict=True)
        ]
        return kernel.with_key(stream.codec.decoder(paths).then(kernel.complete_key(keys)))

    def _blocks(self) -> Blocks:
        return Blocks(self.left.settings)

    @cached_property
    def _right_kinds(self) -> KindWatch:
        return KindWatch(self.right, self._left_paths, fields=self.right_paths)

    @cached_property
    def _left_kinds(self) -> KindWatch:
        """The right side has been read by the time that the left flows."""
        return KindWatch(self.left, self._left_paths, self._judge, self._require_comparable)

    def _judge(self, new: Sighting, earlier: Sightings) -> None:
        right = self._right_kinds.kinds.value()
        require_no_lookalike(new, right, self._meanings)
        is_certain = new.path in self._left_paths and not may_vary(self.left.schema, new.path)
        if is_certain and new.path not in self._meanings:
            own = Kinds({(new.path, new.kind): new}, frozenset(), 1)
            require_common_kind(new.path, own, right, self._meanings)

    def _require_comparable(self, left: Kinds) -> None:
        require_comparable(left, self._right_kinds.kinds.value(), self._meanings)

    def _keyed(self, right: Stream) -> Stream:
        """The values of the second input that can match, under their keys and without them."""
        drop, right = kernel.drop_fields(self.left_out), right.values()
        return right.map(self._add_key(1, right, self.right_paths)).map(
            lambda rows: kernel.under_keys(kernel.drop_missing_keys(rows), drop), count=None
        )

    def _inputs(self) -> tuple[Stream, Stream]:
        """The first with its keys, and the second without."""
        paths, right = self._left_paths, broadcast(self._needed_of_right())
        self._right_kinds.surveying(self._keyed(right))
        keyed = self.left.map(keying(self._add_key(0, self.left, paths), paths), Paths(paths, True))
        return self._left_kinds.watching(keyed, self._right_kinds.kinds), right

    def _needed_of_right(self) -> Stream:
        paths = self.right_paths
        return self.right if self._join.merges else projected(self.right.values(paths), paths)

    def joined(self, **changes: Any) -> Stream:
        left, right = self._inputs()
        counts, fields = total(left, self._add_up), Paths() if self._join.merges else PASSED_ON

        def exchanges(left: Stream, right: Stream) -> Stream:
            return self._by_sorting(left, self._keyed(right), self._add_up)

        in_memory = partial(self._in_memory, counts)
        if self._join.ngrams is not None:  # runs of words give no one key to exchange by
            node = PerPartition((left, right), in_memory, fields=fields, needs=(counts,))
            return merged([left, right], node, **changes)
        return adaptive([left, right], exchanges, in_memory, fields, [counts], **changes)

    def _in_memory(
        self, counts: Aggregate[Any], task: Task, left: Stream, right: Stream
    ) -> MixedBatches:
        matcher = Matcher(self._join, self.right_name, self._refusal)
        with (
            closing(right.mixed_batches(Task(replay=task.replay))) as rights,
            closing(self._portions(left.mixed_batches(task))) as lefts,
        ):
            table = self._table_of(right, rights)
            if isinstance(table, Stream):
                left.require_finite("join, once its second input outgrows --memory,")
                rest = self._by_sorting(rest_of(left, lefts), table, _earliest, matcher)
                yield from run_here(rest, Task(drop=task.drop))
            else:
                yield from matcher.in_memory(task, left, lefts, table)
        counts.offer(task, (matcher.matched, matcher.unmatched, None))

    def _portions(self, left: MixedBatches) -> MixedBatches:
        return left

    def _table_of(self, right: Stream, batches: MixedBatches) -> Table | Stream:
        """If that does not fit in memory, the keyed rows instead."""
        settings, paths, watch = right.settings, self.right_paths, self._right_kinds
        held, names = HeldColumns(settings), choose(right.schema, self.left_out, keep=False).fields
        is_whole_columns = "/" not in "".join([*right.schema.fields, *self.left_out])
        if names and is_whole_columns and held.fill(batches):
            add_key = self._add_key(1, right, paths)
            keyed = held.keyed(lambda rows: kernel.drop_missing_keys(add_key(rows)), paths)
            with closing(packed(watch.over(Task(), keyed))) as keys:
                if table := ColumnTable.of(held, keys, list(names), settings.memory):
                    return table
        keyed = self._keyed(rest_of(right, held.released(batches))).batches()
        return _filled(Table(), right, packed(watch.over(Task(), keyed)))

    def _by_sorting(
        self,
        left: Stream,
        right: Stream,
        conclude: Callable[[list[_Found]], _Refusal | None],
        begun: Matcher | None = None,
    ) -> Stream:
        """Matches keyed rows block by block, and sorts the results back into the left's order."""
        sides = [
            positioned(side, None, lambda task, rows, at: kernel.number_rows(rows, 0, at))
            for side in (left, right)
        ]
        if self._join.ngrams is None:
            hashed = by("hash", *sides)
            sides = [exchanged(side, hashed, sorts_at_once=3) for side in sides]
        outcome = total(left, conclude)

        def match(task: Task, lefts: Stream, rights: Stream) -> Batches:
            matcher = begun or Matcher(self._join, self.right_name, self._refusal)
            with closing(self._blocks()) as blocks, lefts.open(task) as batches:
                blocks.store(rights.batches(task))
                kernel.release_freed_memory()
                yield from matcher.by_position(task, blocks.arranged(batches), blocks)
            outcome.offer(task, (matcher.matched, matcher.unmatched, matcher.refused))

        def until_refused(task: Task, results: Stream) -> Batches:
            """As in memory, what lies before the first refused row comes first."""
            with results.open(task) as batches:
                for keyed in batches:
                    end = (outcome.value(task) or [2**63])[0].to_bytes(8, "big")
                    count = bisect_left(range(len(keyed)), end, key=partial(kernel.key_at, keyed))
                    yield from filter(None, [kernel.strip_keys(keyed[:count])])
                    if count < len(keyed):
                        break
            if refused := outcome.value(task):
                raise refused[1]

        fields = Paths() if self._join.merges else PASSED_ON
        results = sides[0].per_partition(match, sides[1], fields=fields, needs=[outcome])
        home = exchanged(results, by("home", left), sorts_at_once=3)
        return home.per_partition(until_refused, fields=PASSED_ON)

    def _refusal(self, row: Rows, matches: int) -> DscliError:
        if not matches and self._join.ngrams is None:
            keyed = self._add_key(0, self.left, self._left_paths)(row)
            try:
                self._require_comparable(self._left_kinds.kinds_in([keyed]))
            except TypeConflictError as error:
                return error
        show = self.left.codec.decoder().then(as_iso_text(self.left.schema))
        key = [values_at(show(row), path)[0] for path in self._left_paths]
        names = (name for name, _ in self._join.on)
        shown = ", ".join(f"{name} {_shown(value)}" for name, value in zip(names, key, strict=True))
        if matches:
            advice = "--many gives one record for each"
        else:
            is_missing = any(value is None or value != value for value in key)
            missing = "a missing key matches nothing; " * is_missing
            advice = f"{missing}--how inner drops such records, and --how left keeps them"
        found = counted(matches, "record") if matches else "no record"
        cause = f"{shown} matches {found} of {self.right_name}; {advice}"
        return error_at(ExpectationError, row.origin(0), cause)

    def _add_up(self, found: list[_Found]) -> _Refusal | None:
        how, settings, refused = self._join.how, self.left.settings, _earliest(found)
        matched, unmatched = sum(each[0] for each in found), sum(each[1] for each in found)
        if not refused and unmatched and how in ("inner", "left"):
            every = counted(matched + unmatched, "record")
            fate = "dropped" if how == "inner" else "kept without its fields"
            say = settings.note if matched else settings.warn
            say(f"{unmatched} of {every} had no match in {self.right_name}: {fate}")
        return refused


class NgramSides(Sides):
    """Keys are the words of texts, which match if they share a run."""

    def __init__(self, join: Terms, left: Stream, right: Stream) -> None:
        self._length = join.ngrams or 0
        require_ngrams(self._length, len(join.on), "--on")
        super().__init__(join, left, right)
        require_text(self.left, self._left_paths[0])
        require_text(self.right, self.right_paths[0])

    def _add_key(self, side: int, stream: Stream, paths: Sequence[str]) -> Step:
        return with_words(stream, paths[0], kernel.key_by_rows)

    def _inputs(self) -> tuple[Stream, Stream]:
        """Both with their keys."""
        keyed = self._keyed(self._needed_of_right())
        short = total(keyed, partial(note_short_texts, self.right_name, keyed.settings))

        def counting(task: Task, keyed: Stream) -> Batches:
            count = 0
            for rows in keyed.batches(task):
                count += kernel.count_short_texts(kernel.keys_of(rows, 0), self._length)
                yield rows
            short.offer(task, count)

        add_words, fields = self._add_key(0, self.left, self._left_paths), self._left_paths
        right = broadcast(keyed.per_partition(counting, needs=[short]))
        return self.left.map(add_words, Paths(fields, passes_on=True)), right

    def _portions(self, left: MixedBatches) -> MixedBatches:
        with closing(left):
            for rows in left:
                size = _TEXTS_AT_ONCE if self._join.merges else len(rows) or 1
                yield from (rows[start : start + size] for start in range(0, len(rows) or 1, size))

    def _table_of(self, right: Stream, batches: MixedBatches) -> Table | Stream:
        return _filled(NgramTable(self._length, self._join.merges), right, packed(batches))

    def _blocks(self) -> Blocks:
        return NgramBlocks(self._length, self._join.merges, self.left.settings)


def _earliest(found: list[_Found]) -> _Refusal | None:
    return min((each[2] for each in found if each[2]), key=lambda one: one[0], default=None)


def _filled(table: Table, right: Stream, keyed: Batches) -> Table | Stream:
    for rows in keyed:
        table.add(rows)
        if table.held > right.settings.memory:
            return rest_of(right, chain(drained(table.added), keyed))
    return table.seal()


def _shown(value: object) -> str:
    return shortened(json.dumps(value, ensure_ascii=False, default=repr), 80)
