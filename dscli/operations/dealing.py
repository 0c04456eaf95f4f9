"""Deals records into parts: by their keys' hashes, or at random into parts of exact size."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate, pairwise

from dscli import kernel
from dscli.batch.batches import Batches, MixedBatches, rows_before_error
from dscli.batch.keyed import keys_in
from dscli.batch.spool import RowSpool
from dscli.kernel import Rows
from dscli.nodes.aggregate import Aggregate, aggregate, total
from dscli.nodes.exchange import adaptive, by, exchanged, run_here
from dscli.nodes.keys import keyed
from dscli.nodes.positions import Positions
from dscli.nodes.store import stored
from dscli.nodes.stream import PASSED_ON, Paths, Stream, Task
from dscli.operations.apportion import apportion, apportion_table
from dscli.operations.base import flat_mapped
from dscli.operations.hash_gaps import misses_shares
from dscli.runtime.errors import ExpectationError, UsageError
from dscli.schema.paths import type_at
from dscli.schema.types import CELLS

_Dealt = tuple[tuple[int, list[int]], set[int]]
"""Of a pass of --by: the state of its `HashSpread`, and the parts that got no record."""


class Splitter:
    def __init__(
        self, stream: Stream, shares: dict[str, int], seed: int, consecutive: bool
    ) -> None:
        self.weights = list(shares.values())
        self._stream = stream
        self._names = list(shares)
        self._seed = seed
        self._consecutive = consecutive
        self._warned = False

    def by_key(self, paths: Sequence[str]) -> Stream:
        bounds = [(end << 63) // sum(self.weights) for end in accumulate(self.weights)]
        with_keys = keyed(self._stream, paths, _cells_as_numbers(self._stream, paths))
        found = total(with_keys, self._conclude_keys)

        def work(task: Task, with_keys: Stream) -> Batches:
            spread, empty = kernel.HashSpread(self._seed), set(range(len(bounds)))
            with with_keys.open(task) as batches:
                for rows in batches:
                    spread.add(rows)
                    dealt = kernel.assign_by_hash(rows, self._seed, bounds)
                    if empty:
                        empty -= kernel.count_parts(dealt).keys()
                    yield dealt
            found.offer(task, (spread.state(), empty))

        return with_keys.per_partition(work, fields=PASSED_ON, needs=[found])

    def _conclude_keys(self, found: list[_Dealt]) -> None:
        spread = kernel.HashSpread(self._seed)
        for state, _ in found:
            spread.merge(*state)
        if misses_shares(spread, self.weights):
            another = (self._seed + 1) % 2**64
            raise UsageError(
                "these keys come from an earlier split --by with the same seed, so the parts would "
                f"miss their shares; give this one another, such as --seed {another}"
            )
        self._warn_of(sorted(set.intersection(*(empty for _, empty in found))))

    def at_random(self, stratify: Sequence[str]) -> Stream:
        if not stratify:
            return self._as_one_class()
        forms = partial(self._by_sorting, stratify), partial(self._in_memory, stratify)
        return adaptive([self._stream], *forms, Paths(stratify, passes_on=True))

    def _as_one_class(self) -> Stream:
        """Each draw depends on all before it, but on no record, so the draws can run ahead."""

        def draw_ahead(starts: Sequence[int]) -> tuple[Sequence[int], list[list[int]]]:
            dealer = self._dealer({starts[-1]: 1})
            dealer.start_one_class(starts[-1])
            return starts, [dealer.skip(b - a) for a, b in pairwise([0, *starts[:-1]])]

        quotas = Positions.of(self._stream).then(draw_ahead)

        def work(task: Task, stream: Stream) -> Batches:
            (starts, owed), at = quotas.value(task), task.partition or 0
            dealer = self._dealer({starts[-1]: 1})
            dealer.resume(starts[at], owed[at])
            yield from _dealt(stream, task, dealer.assign, starts[at + 1] - starts[at])

        return self._stream.per_partition(work, fields=PASSED_ON, needs=[quotas])

    def _in_memory(self, paths: Sequence[str], task: Task, stream: Stream) -> MixedBatches:
        with_keys, classes, fits = self._keyed(stream, paths), kernel.Classes(), True
        with closing(with_keys.mixed_batches(task._replace(replay=True))) as batches:
            for batch in batches:
                classes.add(keys_in(batch))
                if not (fits := classes.held(len(self.weights)) <= stream.settings.memory):
                    break
        if not fits:
            del classes
            yield from run_here(self._by_sorting(paths, stream), task, [stream])
            return
        histogram = classes.histogram()
        dealer = self._dealer(histogram)
        dealer.start_classes(classes)
        count = sum(size * number for size, number in histogram.items())
        yield from self._finished(_dealt(with_keys, task, dealer.assign, count), histogram)

    def _by_sorting(self, paths: Sequence[str], stream: Stream) -> Stream:
        """The positions of each class meet, and their parts are sent back."""
        from dscli.nodes.marks import marked, numbered_keys

        positions = Positions.of(stream)
        numbered = numbered_keys(self._keyed(stream, paths), positions, self._seed)
        by_class = stored(exchanged(numbered, by("hash", numbered), sorts_at_once=2))

        def histogram(task: Task, by_class: Stream) -> Counter[int]:
            classes = kernel.SortedClasses()
            for rows in by_class.batches(task):
                classes.add(rows)
            classes.finish()
            return Counter(classes.histogram())

        def running_totals(histograms: list[Counter[int]]) -> list[Counter[int]]:
            totals = list(accumulate(histograms, initial=Counter[int]()))
            self.weigh(totals[-1])
            return totals

        sizes = aggregate([by_class], histogram, running_totals)

        def parts(task: Task, by_class: Stream) -> Batches:
            totals, classes = sizes.value(task), kernel.SortedClasses()
            dealer = self._dealer(totals[-1], totals[task.partition or 0])
            with closing(RowSpool(stream.settings)) as ahead:
                ahead.append_run(map(classes.add, by_class.batches(task)))
                ahead.append(classes.finish())
                upcoming = ahead.read()
                for rows in by_class.batches(task):
                    while dealer.sizes_ahead < len(rows) and (more := next(upcoming, None)):
                        dealer.expect_sizes(more)
                    yield dealer.assign_sorted(rows)

        marks = by_class.per_partition(parts, needs=[sizes])
        dealt = marked(stream, positions, marks, lambda rows, _, own: kernel.in_parts_of(own, rows))
        return self._finishing(dealt, sizes)

    def _keyed(self, stream: Stream, paths: Sequence[str]) -> Stream:
        return keyed(stream, paths)

    def _finished(self, dealt: Batches, histogram: Mapping[int, int]) -> Batches:
        """What becomes of records that were dealt by class."""
        return dealt

    def _finishing(self, dealt: Stream, sizes: Aggregate[list[Counter[int]]]) -> Stream:
        """The same as a node. The last of the `sizes` is the histogram."""
        return dealt

    def _table(self, histogram: Mapping[int, int]) -> tuple[int, list[list[int]]]:
        """How many parts there are, and what each gets from the classes of each size in turn."""
        totals = [size * histogram[size] for size in sorted(histogram)]
        return len(self.weights), apportion_table(totals, self.weights)

    def _dealer(
        self, histogram: Mapping[int, int], before: Mapping[int, int] | None = None
    ) -> kernel.PartAssigner:
        """Classes of one size are rounded together, which keeps the table small.

        `before` counts those that earlier partitions deal.
        """
        self.weigh(histogram)
        parts, table = self._table(histogram)
        dealer = kernel.PartAssigner(parts, self._seed, self._consecutive)
        for size, row in zip(sorted(histogram), table, strict=True):
            dealer.allot(size, histogram[size], row, before.get(size, 0) if before else 0)
        return dealer

    def weigh(self, histogram: Mapping[int, int]) -> None:
        """Sees how many classes there are of each size, before any record is dealt."""
        counts = apportion(sum(size * number for size, number in histogram.items()), self.weights)
        self._warn_of(part for part, count in enumerate(counts) if not count)

    def _warn_of(self, empty: Iterable[int]) -> None:
        if not self._warned and (names := [f"'{self._names[part]}'" for part in empty]):
            many = f"{len(names)} parts are empty: {', '.join(names)}"
            self._stream.settings.warn(many if names[1:] else f"the part {names[0]} is empty")
        self._warned = True


def only_part(dealt: Stream, number: int, count: int | None) -> Stream:
    def own(rows: Rows) -> Iterable[Rows]:
        """A copy, since a few rows must not keep their whole batch alive."""
        return filter(None, [rows.of_part(number).copy()])

    return flat_mapped(dealt, own, fields=PASSED_ON, count=count, parts=())


def _cells_as_numbers(stream: Stream, paths: Sequence[str]) -> kernel.Converter:
    """One id such as A17 makes a CSV column text, which must not move the others."""
    convert = kernel.IDENTITY
    for path in paths:
        if (field := type_at(stream.schema, path)) and field.element.hint(CELLS):
            convert = convert.then(kernel.cells_as_numbers(path))
    return convert


def _dealt(stream: Stream, task: Task, deal: Callable[[Rows], Rows], total: int) -> Batches:
    found = 0
    with stream.open(task) as batches:
        for rows in batches:
            found += len(rows)
            yield from rows_before_error(deal, rows)
    if found != total:
        raise ExpectationError(f"split counted {total} records, and then its input gave {found}")
