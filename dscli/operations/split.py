"""Deals records into named parts. Each row is only marked; the writer takes the parts apart."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import accumulate
from typing import Annotated

from dscli import kernel
from dscli.batch.batches import Batches, rows_before_error
from dscli.batch.sorting import map_positioned, sorted_by_key, sorted_rows
from dscli.kernel import Rows
from dscli.nodes.fields import requiring_fields
from dscli.nodes.keys import keyed
from dscli.nodes.shares import Concluder, Source
from dscli.nodes.stream import Epoch, Part, Stream
from dscli.operations.apportion import apportion, apportion_table
from dscli.operations.base import SEED, Operation, Scope
from dscli.operations.dealing import dealt_by_class
from dscli.operations.hash_gaps import misses_shares
from dscli.runtime.errors import ExpectationError, UsageError, suggestion
from dscli.runtime.options import option, parse_names
from dscli.schema.paths import type_at
from dscli.schema.types import CELLS

Parts = tuple[tuple[str, str], ...]
"""Each one's name, and its share as it was written."""

_Dealt = tuple[tuple[int, list[int]], set[int]]
"""Of a pass of --by: the state of its `HashSpread`, and the parts that got no record."""
_MOST_PARTS = 2**16
_SHARE = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?|\d+/0*[1-9]\d*", re.ASCII)


def parts_of(into: str | Mapping[str, float]) -> Parts:
    """Reads `train=90,val=10`, or a mapping."""
    if isinstance(into, str):
        return tuple(item.partition("=")[::2] for item in into.split(","))
    return tuple((name, str(share)) for name, share in into.items())


@dataclass(frozen=True)
class Split(Operation):
    """Deals the records at random into disjoint parts of exact size.

    Each part keeps its records' order. -o must hold {split}, or be a --tfds folder.

    Example:
        dscli split all.tfrecord --into train=90,val=10 --stratify label -o '{split}.tfrecord'

    Memory: streams, after a first pass to count; a pipe is copied to --tmp for that.
    Classes beyond --memory spill to --tmp.
    """

    into: Annotated[
        Parts,
        option(
            "--into NAME=SHARE,...",
            "The parts, in proportion: train=90,val=10.",
            parse=lambda flag, text: parts_of(text),
        ),
    ]
    seed: Annotated[int, SEED] = 0
    stratify: Annotated[
        tuple[str, ...],
        option(
            "--stratify F[,G]", "Divide each class in these proportions too.", parse=parse_names
        ),
    ] = ()
    by: Annotated[
        tuple[str, ...],
        option(
            "--by F[,G]",
            "Keep each key on one side, as the data grows too. Sizes are approximate. "
            "To split a part again, give another --seed.",
            parse=parse_names,
        ),
    ] = ()
    consecutive: Annotated[
        bool, option("--consecutive", "The first records go to the first part, and so on.")
    ] = False
    only: str | None = None
    """The name of the one part that is wanted."""

    scope = Scope.EXCHANGE

    @property
    def is_last(self) -> bool:
        return self.only is None

    @property
    def fields(self) -> tuple[str, ...]:
        return self.by or self.stratify

    def build(self, stream: Stream) -> Stream:
        seed, stratify, by, consecutive = self.seed, self.stratify, self.by, self.consecutive
        if by and (stratify or consecutive):
            other = "--stratify" if stratify else "--consecutive"
            raise UsageError(f"--by lets a key alone choose the part, so it cannot go with {other}")
        stream.require_finite("split")
        shares = _weights(self.into)
        if seed and consecutive and not stratify:
            raise UsageError("--consecutive draws nothing at random, so leave out --seed")
        splitter = Splitter(
            requiring_fields(stream, self.fields), shares, seed % 2**64, consecutive
        )
        counts: Sequence[int | None] = [None] * len(shares)
        if stream.count is not None and not by:
            counts = apportion(stream.count, splitter.weights)

        source = splitter.by_key(by) if by else splitter.at_random(stratify)
        dealt = stream.derive(source, count=stream.count, parts=tuple(map(Part, shares, counts)))
        return dealt if self.only is None else one_part(dealt, self.only)


def one_part(dealt: Stream, name: str) -> Stream:
    names = [part.name for part in dealt.parts]
    if name not in names:
        raise KeyError(f"there is no part '{name}'{suggestion(name, names)}")
    number = names.index(name)

    def source(epoch: Epoch) -> Batches:
        with dealt.open(epoch) as batches:
            yield from (own for rows in batches if (own := rows.of_part(number).copy()) or not rows)

    return dealt.derive(source, count=dealt.parts[number].count, parts=())


def _weights(pairs: Parts) -> dict[str, int]:
    """Whole numbers in the same proportions."""
    shares: dict[str, Fraction] = {}
    for name, share in ((name.strip(), share.strip().removesuffix("%")) for name, share in pairs):
        if not _SHARE.fullmatch(share) or len(share) > 100:
            raise UsageError(
                f"--into needs a share of 0 or more for '{name}', as in train=90,val=10"
            )
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise UsageError(f"a part's name is made of letters, digits, _, - and ., not '{name}'")
        if name in shares:
            raise UsageError(f"--into names '{name}' twice")
        shares[name] = Fraction(share)
    if not any(shares.values()):
        raise UsageError("--into needs a share above 0")
    if len(shares) > _MOST_PARTS:
        raise UsageError(f"--into takes at most {_MOST_PARTS} parts")
    scale = math.lcm(*(share.denominator for share in shares.values()))
    return {name: int(share * scale) for name, share in shares.items()}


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

    def by_key(self, paths: Sequence[str]) -> Source:
        bounds = [(end << 63) // sum(self.weights) for end in accumulate(self.weights)]
        with_keys = keyed(self._stream, paths, _cells_as_numbers(self._stream, paths))
        concluder = Concluder(self._stream, self._conclude_keys)

        def source(epoch: Epoch) -> Batches:
            spread, empty = kernel.HashSpread(self._seed), set(range(len(bounds)))
            with with_keys.open(epoch) as batches:
                for rows in batches:
                    spread.add(rows)
                    dealt = kernel.assign_by_hash(rows, self._seed, bounds)
                    if empty:
                        empty -= kernel.count_parts(dealt).keys()
                    yield dealt
            concluder.add(epoch, (spread.state(), empty))

        return source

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

    def at_random(self, stratify: Sequence[str]) -> Source:
        stream = self._stream
        if not stream.shares:
            return partial(self.stratified, stratify) if stratify else self.exact
        from dscli.operations.dealing_on_cluster import exact, stratified

        if stratify:
            return stratified(stream, stratify, self._seed, self._dealer).batches
        return exact(stream, self._dealer).batches

    def exact(self, epoch: Epoch) -> Batches:
        total = self._stream.count
        if total is None:
            total = sum(self._stream.reduce_batches(len, epoch._replace(replay=True)))
        dealer = self._dealer({total: 1})
        dealer.start_one_class(total)
        yield from _dealt(self._stream, epoch, dealer.assign, total)

    def stratified(self, paths: Sequence[str], epoch: Epoch) -> Batches:
        stream = keyed(self._stream, paths)
        classes = self._count_classes(stream, epoch)
        if classes is None:
            yield from self._stratified_beyond_memory(stream, epoch)
            return
        histogram = classes.histogram()
        dealer = self._dealer(histogram)
        dealer.start_classes(classes)
        total = sum(size * number for size, number in histogram.items())
        yield from _dealt(stream, epoch, dealer.assign, total)

    def _count_classes(self, stream: Stream, epoch: Epoch) -> kernel.Classes | None:
        classes = kernel.Classes()
        with stream.open(epoch._replace(replay=True)) as batches:
            for rows in batches:
                classes.add(rows)
                if classes.held(len(self.weights)) > stream.settings.memory:
                    return None
        return classes

    def _stratified_beyond_memory(self, stream: Stream, epoch: Epoch) -> Batches:
        """Sorts the records by class, deals one class after another, and sorts them back."""
        settings = stream.settings

        def number(rows: Rows, position: int) -> Rows:
            return kernel.number_rows(rows, self._seed, position)

        with stream.open(epoch) as batches:
            by_class = sorted_by_key(map_positioned(number, batches, settings), settings)
            with closing(dealt_by_class(by_class, self._dealer, settings)) as dealt:
                yield from sorted_rows(dealt, settings)

    def _dealer(
        self, histogram: Mapping[int, int], before: Mapping[int, int] | None = None
    ) -> kernel.PartAssigner:
        """Classes of one size are rounded together, which keeps the table small.

        `before` counts those that other tasks of a cluster deal first.
        """
        self.weigh(histogram)
        dealer = kernel.PartAssigner(len(self.weights), self._seed, self._consecutive)
        sizes = sorted(histogram)
        totals = [size * histogram[size] for size in sizes]
        for size, row in zip(sizes, apportion_table(totals, self.weights), strict=True):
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


def _cells_as_numbers(stream: Stream, paths: Sequence[str]) -> kernel.Converter:
    """One id such as A17 makes a CSV column text, which must not move the others."""
    convert = kernel.IDENTITY
    for path in paths:
        if (field := type_at(stream.schema, path)) and field.element.hint(CELLS):
            convert = convert.then(kernel.cells_as_numbers(path))
    return convert


def _dealt(stream: Stream, epoch: Epoch, deal: Callable[[Rows], Rows], total: int) -> Batches:
    found = 0
    with stream.open(epoch) as batches:
        for rows in batches:
            found += len(rows)
            yield from rows_before_error(deal, rows)
    if found != total:
        raise ExpectationError(f"split counted {total} records, and then its input gave {found}")
