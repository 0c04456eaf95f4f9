"""`pack`: lists of any length fill rows of one."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain
from typing import Annotated, NamedTuple

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches, drained, rows_before_error
from dscli.batch.sorting import sorted_by_key
from dscli.batch.spool import RowSpool
from dscli.kernel import Rows
from dscli.nodes.aggregate import Aggregate, aggregate, total
from dscli.nodes.fields import requiring_fields
from dscli.nodes.positions import Positions, before, following
from dscli.nodes.stream import WHOLE_STREAM, Stream, Task
from dscli.operations.base import Operation, Scope
from dscli.operations.lists.model_inputs import for_transformers, require_fit_for_trainer
from dscli.operations.lists.padded import PadValues, parse_pad_values
from dscli.runtime.errors import TypeConflictError, UsageError, require_positive
from dscli.runtime.options import option, parse_names
from dscli.runtime.settings import Settings
from dscli.runtime.text import counted
from dscli.schema.features import tokenizer_of, with_tokenizer
from dscli.schema.literals import packed_literal
from dscli.schema.paths import type_at
from dscli.schema.types import LOOSE, TEXT, Type, list_of, struct

_METHODS = ("best-fit", "concat")
_POLICIES = ("cut", "error", "truncate", "drop")
_WINDOW = 10_000


@dataclass(frozen=True)
class Pack(Operation):
    """Fills rows of one length from lists of tokens, and marks segments.

    For the first field F it adds F_segment_ids (from 1; 0 is padding) and F_positions. Other fields
    are left out. Labels that use -100 are padded with it, and a mask with 0.

    A list counts as labels if it uses -100 and no other negative number, or if it is called labels
    or F_labels and repeats the tokens. A mask is a list whose name ends in mask. With best-fit,
    each row comes out where its longest list stood. concat cuts through labels too.

    Example:
        dscli pack tokens.tfrecord --length 2048 -o packed.tfrecord
        dscli pack chats.parquet --length 2048 --field tokens,labels --for transformers

    Memory: best-fit holds one window, and spills past --memory. concat streams.
    """

    length: Annotated[int, option("--length N", "Of every row.")]
    field: Annotated[
        tuple[str, ...],
        option(
            "--field A[,B]",
            "The list, or lists of equal length to pack side by side. Default: tokens.",
            parse=parse_names,
        ),
    ] = ("tokens",)
    method: Annotated[
        str,
        option(
            "--method M",
            "best-fit cuts no list that fits. concat keeps the order, and cuts every N. "
            "Default: best-fit.",
        ),
    ] = "best-fit"
    window: Annotated[
        int | None, option("--window N", "best-fit chooses among N lists. Default: 10000.")
    ] = None
    too_long: Annotated[
        str | None,
        option(
            "--too-long WHAT",
            "For a list past N: cut, error, truncate or drop. "
            "Default: cut, but error where labels or a mask leave tokens out.",
        ),
    ] = None
    pad_value: Annotated[
        PadValues,
        option(
            "--pad-value [F=]V",
            "Pad with V instead of 0. Labels that use -100, and masks, take only F=V.",
            parse=parse_pad_values,
            repeats=True,
        ),
    ] = ()
    segments: Annotated[
        bool,
        option("--no-segments", "Add no segment ids or positions.", parse=lambda flag, on: not on),
    ] = True
    drop_remainder: Annotated[
        bool, option("--drop-remainder", "With concat, drop a last row that is not full.")
    ] = False
    trainer: Annotated[
        str | None,
        option(
            "--for TRAINER",
            "transformers: write input_ids, labels and position_ids, for model(**batch).",
        ),
    ] = None

    scope = Scope.EXCHANGE

    @property
    def reorders(self) -> bool:
        return self.method == "best-fit"

    def build(self, stream: Stream) -> Stream:
        self._require_sound(stream.settings)
        values = requiring_fields(stream, self.field).with_json_opened().values()
        packed = self._packed(values)
        return for_transformers(packed, self.field) if self.trainer else packed

    def _packed(self, values: Stream) -> Stream:
        items = {path: _item_type(values.schema, path) for path in self.field}
        fillers = kernel.rows_from_list(self._filler(*each) for each in items.items())
        fillers = kernel.validate_values()(fillers)
        names = [f"{self.field[0]}_{what}" for what in ("segment_ids", "positions")] * self.segments
        if taken := [name for name in names if name in items]:
            raise TypeConflictError("pack adds this field; use --no-segments", field=taken[0])
        items |= dict.fromkeys(names, Type("int32"))
        schema = struct({path: list_of(item, self.length) for path, item in items.items()})

        def start(end_to_end: bool = False) -> _Run:
            packer = kernel.RowPacker(self.length, fillers, names)
            return _Run(self, values.settings, packer, end_to_end)

        counts = total(values, partial(_report, self, values.settings))
        if not self.reorders:
            return replace(_end_to_end(values, self.length, start, counts), schema=schema)
        positions = Positions.of(values)

        def work(task: Task, values: Stream) -> Batches:
            run = start()
            with closing(positions.whole_runs(task, values, self.window or _WINDOW)) as batches:
                yield from run.best_fit(batches, values.live, task)
            counts.offer(task, run.counts())

        return values.per_partition(work, needs=[positions, counts], schema=schema)

    def _require_sound(self, settings: Settings) -> None:
        require_positive("--length", self.length)
        require_positive("--window", self.window)
        for flag, given, known in (
            ("--method", self.method, _METHODS),
            ("--too-long", "cut" if self.too_long is None else self.too_long, _POLICIES),
        ):
            if given not in known:
                raise UsageError(f"{flag} is {', '.join(known[:-1])} or {known[-1]}, not '{given}'")
        if self.drop_remainder and self.reorders:
            raise UsageError("--drop-remainder needs --method concat")
        if self.window is not None and not self.reorders:
            raise UsageError("--window needs --method best-fit")
        if (
            self.length * 9 * (3 if self.trainer else len(self.field) + self.segments)
            > settings.max_record_size
        ):
            raise UsageError(f"rows of --length {self.length} could pass --max-record-size")
        if self.trainer is not None:
            require_fit_for_trainer(self.trainer, self.field, self.segments, dict(self.pad_value))
        for path, value in self.pad_value:
            if path is not None and path not in self.field:
                raise UsageError(f"--pad-value names '{path}', which is not in --field")
            if value is None or isinstance(value, list | dict):
                raise UsageError("--pad-value must be one number, boolean or text")

    def _filler(self, path: str, item: Type) -> bytes:
        given = dict(self.pad_value)
        zero = "" if item.kind in TEXT and not item.logical else False if item.kind == "bool" else 0
        usual = zero if kernel.names_a_mask(path) else given.get(None, zero)
        return packed_literal(given.get(path, usual), item, f"--pad-value of {path}")


def _item_type(schema: Type, path: str) -> Type:
    field = type_at(schema, path) or LOOSE
    if field.kind in ("loose", "json"):
        return field if field.kind == "loose" else LOOSE
    if field.kind != "list" or field.item.children:
        raise TypeConflictError(f"pack needs a flat list, not {field}", field=path)
    if str(field.item) in ("null", "json"):
        return LOOSE
    return with_tokenizer(replace(field.item, hints=()), tokenizer_of(field))


class _Counts(NamedTuple):
    other_fields: list[str]
    labels: set[str]
    """The fields that use -100, and have no --pad-value of their own."""
    plainly_padded: set[str]
    """Those that were padded while they were not known as labels."""
    empty: int
    too_long: int
    lost: int
    tokens: int
    rows: int


class _Run:
    """One pass."""

    def __init__(
        self, pack: Pack, settings: Settings, packer: kernel.RowPacker, end_to_end: bool
    ) -> None:
        self._pack, self._settings, self._packer = pack, settings, packer
        policy = pack.too_long or "default"
        self._cutter = kernel.ListCutter(
            pack.field, pack.length, policy, end_to_end, bool(pack.trainer)
        )
        self._half_memory = max(1, settings.memory // 2)
        self._rows = self._tokens = 0
        self._plainly_padded: set[str] = set()
        self.labels_before: set[str] = set()

    @property
    def _labels(self) -> set[str]:
        if self._pack.trainer:  # the last step puts -100 on all padding
            return set()
        return {*self.labels_before, *self._cutter.labels} - dict(self._pack.pad_value).keys()

    def pad_as_labels(self, labels: set[str]) -> None:
        _require_padded_alike(labels, self._plainly_padded)
        for path in labels:
            self._packer.pad_with_ignored(self._pack.field.index(path))

    def pieces(
        self, batches: Iterable[Rows], after: int = 0, task: Task = WHOLE_STREAM
    ) -> Iterator[tuple[Rows, bytes]]:
        """With their lengths. End to end, they are cut as if they came `after` so many tokens."""
        self._cutter.start_at(after)
        for rows in batches:
            for pieces in rows_before_error(self._cutter.cut, rows) if rows else [PAUSE]:
                lengths = kernel.piece_lengths(pieces)
                self._tokens += sum(memoryview(lengths).cast("q"))
                yield pieces, lengths
            if rows and task.drop:
                self._tell_dropped(rows, task.drop)

    def _tell_dropped(self, rows: Rows, drop: Callable[[Rows, str], None]) -> None:
        field, length = self._pack.field[0], self._pack.length
        reasons = dict.fromkeys(self._cutter.empty_at, f"{field} is empty")
        reasons |= dict.fromkeys(self._cutter.dropped_at, f"{field} has more than {length} items")
        for at in sorted(reasons):
            drop(rows[at : at + 1], reasons[at])

    def _counted(self, rows: Rows) -> Batches:
        self._rows += len(rows)
        if rows:
            yield rows

    def end_to_end(self, cut: Iterable[tuple[Rows, bytes]]) -> Batches:
        for pieces, lengths in cut:
            if not pieces:
                yield PAUSE
            # One key will do, since each row ends when it is full.
            keyed = kernel.key_by_numbers(pieces, bytes(len(lengths)))
            yield from self._counted(self._packer.add(keyed))
        if not self._pack.drop_remainder:
            self.pad_as_labels(self._labels)
            yield from self._counted(self._packer.finish())

    def best_fit(self, batches: Batches, is_live: bool, task: Task) -> Batches:
        size, rest = self._pack.window or _WINDOW, PAUSE

        def window() -> Batches:
            nonlocal rest
            room = size
            while room and (rest or (rest := next(filter(None, batches), PAUSE))):
                taken, rest = rest[:room], rest[room:]
                room -= len(taken)
                yield taken

        while rest or (rest := next(filter(None, batches), PAUSE)):
            keyed = self._assigned(window(), task)
            with closing(sorted_by_key(keyed, self._settings, self._half_memory)) as in_order:
                for pieces in in_order:
                    self.pad_as_labels(self._labels)
                    yield from self._counted(self._packer.add(pieces))
            yield from self._counted(self._packer.finish())
            if self._tokens < self._rows * self._pack.length:
                self._plainly_padded |= set(self._pack.field) - self._labels
            if is_live:  # the next window may be long in coming
                yield PAUSE

    def _assigned(self, window: Batches, task: Task) -> Batches:
        """The pieces of a window, keyed by their rows."""
        held: list[Rows] = []
        lengths, size, spool = bytearray(), 0, None
        with ExitStack() as stack:
            for pieces, more in self.pieces(window, task=task):
                lengths += more
                if (size := size + pieces.footprint) <= self._half_memory:
                    held.append(pieces)
                else:
                    spool = spool or stack.enter_context(closing(RowSpool(self._settings)))
                    spool.append(pieces)
            numbers, done = memoryview(kernel.best_fit(lengths, self._pack.length)), 0
            for pieces in chain(drained(held), spool.read() if spool else ()):
                start, done = done, done + 8 * len(pieces)
                yield kernel.key_by_numbers(pieces, numbers[start:done])

    def counts(self) -> _Counts:
        cutter = self._cutter
        return _Counts(
            cutter.other_fields,
            self._labels,
            self._plainly_padded,
            cutter.empty,
            cutter.too_long,
            cutter.lost,
            self._tokens,
            self._rows,
        )


def _require_padded_alike(labels: set[str], plainly_padded: set[str]) -> None:
    for path in sorted(labels & plainly_padded):
        cause = f"only some windows use -100; --pad-value {path}=-100 pads every row with it"
        raise TypeConflictError(cause, field=path)


def _end_to_end(
    values: Stream, length: int, start: Callable[[bool], _Run], counts: Aggregate[None]
) -> Stream:
    """A partition makes the rows that start among its tokens, and reads on to finish the last."""

    def count(task: Task, values: Stream) -> _Counts:
        deque((run := start(False)).pieces(values.batches(task)), 0)
        return run.counts()

    survey = aggregate([values], count, list)

    def own_pieces(run: _Run, task: Task, values: Stream) -> Iterator[tuple[Rows, bytes]]:
        earlier: list[_Counts] = before(survey, task)
        at = sum(each.tokens for each in earlier)
        run.labels_before.update(*(each.labels for each in earlier))
        others = -at % length  # they finish a row that an earlier partition has begun
        with values.open(task) as batches:
            for pieces, lengths in run.pieces(batches, at, task):
                skip, others = _leading(lengths, others)
                yield pieces[skip:], lengths[8 * skip :]
        counts.offer(task, own := run.counts())
        if wanted := 0 if others else -(at + own.tokens) % length:
            with closing(following(survey, task, values)) as batches:
                for pieces, lengths in run.pieces(batches, after=at + own.tokens):
                    taken, wanted = _leading(lengths, wanted)
                    yield pieces[:taken], lengths[: 8 * taken]
                    if not wanted:
                        return

    def work(task: Task, values: Stream) -> Batches:
        return (run := start(True)).end_to_end(own_pieces(run, task, values))

    return values.per_partition(work, needs=[survey, counts])


def _leading(lengths: bytes, tokens: int) -> tuple[int, int]:
    """How many pieces hold the next `tokens`, and how many of those are still to come."""
    places = [0, *accumulate(memoryview(lengths).cast("q"))] if tokens else [0]
    return min(bisect_left(places, tokens), len(places) - 1), max(0, tokens - places[-1])


def _report(pack: Pack, settings: Settings, by_partition: list[_Counts]) -> None:
    note = settings.note
    names, labels, plainly_padded, *numbers = zip(*by_partition, strict=True)
    _require_padded_alike(set().union(*labels), set().union(*plainly_padded))
    empty, too_long, lost, tokens, rows = map(sum, numbers)
    if other_fields := sorted(set().union(*names)):
        settings.reporter.left_out(f"pack leaves out {', '.join(map(repr, other_fields))}")
    if empty:
        note(f"pack passed over {counted(empty, 'empty list')}")
    if lost:
        verb = "truncated" if pack.too_long == "truncate" else "dropped"
        lists = counted(too_long, "list")
        note(f"pack {verb} {lists} longer than {pack.length}, losing {counted(lost, 'token')}")
    if pack.drop_remainder and (remainder := tokens % pack.length):
        note(f"pack dropped a remainder of {counted(remainder, 'token')}")
        tokens -= remainder
    if rows := rows if pack.reorders else -(-tokens // pack.length):
        share = tokens * 1000 // (rows * pack.length) / 10
        made = f"{counted(tokens, 'token')} into {counted(rows, 'row')} of {pack.length}"
        note(f"packed {made}: {share:g}% real tokens")
