"""The two inputs of a `join`: their keys, how they meet, and what is said when they do not."""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from dscli import kernel
from dscli.batch.batches import Batches, Step
from dscli.batch.holding import HeldColumns
from dscli.batch.keyed import keying
from dscli.kernel import Rows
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
from dscli.nodes.shares import cluster_of, whole_by_shares
from dscli.nodes.stream import Epoch, Stream, giving_columns
from dscli.nodes.words import note_short_texts, require_ngrams, require_text, with_words
from dscli.runtime.errors import DscliError, ExpectationError, TypeConflictError
from dscli.runtime.origins import error_at
from dscli.runtime.text import counted, shortened
from dscli.schema.comparable import comparable
from dscli.schema.conversions import as_iso_text
from dscli.schema.paths import choose, type_at
from dscli.schema.types import BARE_NAME, Type

if TYPE_CHECKING:
    from dscli.operations.join.columns import ColumnTable
    from dscli.operations.join.matching import Blocks, Matcher, Table

KeyPairs = tuple[tuple[str, str], ...]
"""Each field of the key: its name on the left, and on the right."""
_TEXTS_AT_ONCE = 256
"""All their matches are listed, and one text may match every record of the second input."""


class Terms(NamedTuple):
    """The arguments of `Join`."""

    on: KeyPairs
    how: str
    many: bool
    ngrams: int | None

    @property
    def merges(self) -> bool:
        return self.how not in ("semi", "anti")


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


class Sides:
    def __init__(self, join: Terms, left: Stream, right: Stream) -> None:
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
        self._meanings = {path: m for each in self._comparable for path, m in each.meanings.items()}
        # An Example without a type cannot tell a value from a list of one.
        self._unwraps = any(
            each.codec.wraps_scalars and each.schema.is_loose for each in (left, right)
        )

    @property
    def source(self) -> Callable[[Epoch], Batches]:
        return self.batches

    def _key(self, side: int, paths: Sequence[str]) -> kernel.Converter:
        fields = zip(self._comparable, paths, strict=True)
        return kernel.complete_key(
            [
                each.converters[side].then(kernel.record_key([path], unwrap_lists=self._unwraps))
                for each, path in fields
            ]
        )

    def _add_key(self, side: int, stream: Stream, paths: Sequence[str]) -> Step:
        return kernel.with_key(stream.codec.decoder(paths).then(self._key(side, paths)))

    def _table(self) -> "Table":
        from dscli.operations.join.matching import Table

        return Table()

    def _blocks(self) -> "Blocks":
        from dscli.operations.join.matching import SortedBlocks

        return SortedBlocks(self.left.settings)

    @cached_property
    def _right_kinds(self) -> KindWatch:
        return KindWatch(self.right, self._left_paths, fields=self.right_paths)

    @cached_property
    def _left_kinds(self) -> KindWatch:
        """The right side has been read by the time that the left flows."""
        return KindWatch(self.left, self._left_paths, self._judge, self._require_comparable)

    def _judge(self, new: Sighting, earlier: Sightings) -> None:
        right = self._right_kinds.found()
        require_no_lookalike(new, right, self._meanings)
        is_certain = new.path in self._left_paths and not may_vary(self.left.schema, new.path)
        if is_certain and new.path not in self._meanings:
            own = Kinds({(new.path, new.kind): new}, frozenset(), 1)
            require_common_kind(new.path, own, right, self._meanings)

    def _require_comparable(self, left: Kinds) -> None:
        require_comparable(left, self._right_kinds.found(), self._meanings)

    def _watched(self, side: int, keyed: Stream) -> Stream:
        return (self._right_kinds if side else self._left_kinds).watching(keyed)

    def _keyed(self, right: Stream) -> Stream:
        paths, merges = self.right_paths, self._join.merges
        values = right.values(() if merges else paths)
        chosen = kernel.IDENTITY if merges else kernel.keep_fields(paths)
        rest = chosen.then(kernel.drop_fields(self.left_out))
        keyed = values.map(self._add_key(1, values, paths))
        whole = keyed.map(
            lambda rows: kernel.under_keys(kernel.drop_missing_keys(rows), rest), count=None
        )
        return self._watched(1, whole)

    @cached_property
    def _keyed_right(self) -> Stream:
        return self._keyed(self.right)

    @cached_property
    def _keyed_left(self) -> Stream:
        return self._watched(0, self.left.map(self._add_key(0, self.left, self._left_paths)))

    def _right_rows(self, epoch: Epoch) -> Batches:
        # Every epoch of the left meets the same right.
        return self._keyed_right.batches(Epoch(replay=epoch.replay))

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
        yield from self._results(matcher := self._matcher(), epoch)
        self._conclude(matcher.matched, matcher.unmatched)

    def _results(self, matcher: "Matcher", epoch: Epoch) -> Batches:
        return self._matched(matcher, self._keyed_left.batches(epoch), self._right_rows(epoch))

    def on_cluster(self) -> Stream:
        from dscli.nodes.exchanges import stored
        from dscli.operations.join.cluster import matched

        self._keyed_right = stored(whole_by_shares(self._keyed_right))
        return matched(
            self._keyed_left,
            self._keyed_right,
            self._matcher,
            self._results,
            self._conclude,
            by_equality=self._join.ngrams is None,
        )

    def _refusal(self, row: Rows, matches: int) -> DscliError:
        if not matches and self._join.ngrams is None:
            keyed = self._add_key(0, self.left, self._left_paths)(row)
            try:
                self._require_comparable(self._left_kinds.kinds_in(keyed))
            except TypeConflictError as error:
                return error
        show = self.left.codec.decoder().then(as_iso_text(self.left.schema))
        key = _key_values(show(row), self._left_paths)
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

    def _conclude(self, matched: int, unmatched: int) -> None:
        how, settings = self._join.how, self.left.settings
        if unmatched and how in ("inner", "left"):
            total = counted(matched + unmatched, "record")
            fate = "dropped" if how == "inner" else "kept without its fields"
            say = settings.note if matched else settings.warn
            say(f"{unmatched} of {total} had no match in {self.right_name}: {fate}")


class ColumnSides(Sides):
    """Where both inputs may be columns, so may the results."""

    @cached_property
    def _added(self) -> list[str]:
        """The fields that the right side adds, if it can add them as columns."""
        left, right = self.left, self.right
        is_plain = self._join.merges and "/" not in "".join(right.schema.fields)
        if not (is_plain and left.has_columns and right.has_columns) or left.shares:
            return []
        return list(choose(right.schema, self.left_out, keep=False).fields)

    @property
    def source(self) -> Callable[[Epoch], Batches]:
        return giving_columns(self.batches) if self._added else self.batches

    def _results(self, matcher: "Matcher", epoch: Epoch) -> Batches:
        if not self._added:
            yield from super()._results(matcher, epoch)
            return
        settings = self.left.settings
        held = HeldColumns(settings)
        with closing(self.right.batches(Epoch(replay=epoch.replay), columns=True)) as right:
            if held.fill(right) and (table := self._column_table(held)):
                paths = self._left_paths
                keyed = self.left.map(keying(self._add_key(0, self.left, paths), paths))
                left = self._left_kinds.over(keyed.batches(epoch, columns=True), epoch)
                with closing(left):
                    yield from table.joined(matcher, left, settings)
            else:
                again = self._keyed(self.right.derive(lambda _: held.released(right)))
                yield from self._matched(
                    matcher, self._keyed_left.batches(epoch), again.batches(Epoch())
                )

    def _column_table(self, held: HeldColumns) -> "ColumnTable | None":
        from dscli.operations.join.columns import ColumnTable

        add_key = self._add_key(1, self.right, self.right_paths)
        keyed = held.keyed(lambda rows: kernel.drop_missing_keys(add_key(rows)), self.right_paths)
        with closing(self._right_kinds.over(keyed, Epoch())) as batches:
            return ColumnTable.of(held, batches, self._added, self.left.settings.memory)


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

    def _watched(self, side: int, keyed: Stream) -> Stream:
        return keyed

    def _matched(self, matcher: "Matcher", left: Batches, right: Batches) -> Batches:
        def portions() -> Batches:
            with closing(left):
                for rows in left:
                    starts = range(0, len(rows) or 1, _TEXTS_AT_ONCE)
                    yield from (rows[start : start + _TEXTS_AT_ONCE] for start in starts)

        return super()._matched(matcher, portions() if matcher.merges else left, right)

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
