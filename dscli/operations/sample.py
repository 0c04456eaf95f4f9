"""`sample`: some of the records, drawn at random, in their order."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Annotated

from dscli import kernel
from dscli.batch.batches import MixedBatches
from dscli.batch.steps import chosen, fields_of
from dscli.nodes.fields import requiring_fields
from dscli.nodes.positions import Positions
from dscli.nodes.stream import PASSED_ON, Stream, Task
from dscli.operations.base import SEED, Operation, Scope
from dscli.operations.dealing import Splitter, only_part
from dscli.runtime.errors import UsageError, require_count
from dscli.runtime.options import option, parse_names, parse_number

# Keeps its draws apart from those of `split` and `shuffle`. It may never change.
_SALT = int.from_bytes(b"sampling", "big")


@dataclass(frozen=True)
class Sample(Operation):
    """Keeps some records, drawn at random, in their order.

    The draw is the same in every epoch, and independent of those of split and shuffle.
    --balance keeps as many of each class as the rarest has, or --count in equal shares,
    repeating the records of a class that runs short.

    Those copies stand together, so shuffle afterwards.

    Example:
        dscli sample train.tfrecord --count 1000 --stratify label -o small.tfrecord
        dscli sample train.tfrecord --balance label then shuffle -o even.tfrecord

    Memory: streams. All but a plain --fraction count first, which copies a pipe to --tmp.
    """

    fraction: Annotated[
        float | None,
        option("--fraction P", "Keep each record with this chance.", parse=parse_number),
    ] = None
    count: Annotated[int | None, option("--count, -n N", "Keep N records, or all of fewer.")] = None
    stratify: Annotated[
        tuple[str, ...],
        option("--stratify F[,G]", "Keep the classes in proportion.", parse=parse_names),
    ] = ()
    seed: Annotated[int, SEED] = 0
    balance: Annotated[
        tuple[str, ...],
        option("--balance F[,G]", "Keep equally many of each class.", parse=parse_names),
    ] = ()

    scope = Scope.EXCHANGE

    @property
    def fields(self) -> tuple[str, ...]:
        return self.stratify or self.balance

    def build(self, stream: Stream) -> Stream:
        if self.balance and (self.stratify or self.fraction is not None):
            other = "--stratify" if self.stratify else "--fraction"
            raise UsageError(f"--balance cannot go with {other}; --count can give it a size")
        if not self.balance and (self.fraction is None) == (self.count is None):
            raise UsageError("sample needs either --fraction or --count, or --balance")
        if self.fraction is not None and not 0 <= self.fraction <= 1:
            raise UsageError(f"--fraction is from 0 to 1, as in 0.1, not {self.fraction:g}")
        require_count("--count", self.count)
        seed = self.seed % 2**64 ^ _SALT
        if self.balance:
            return self._balanced(stream, seed)
        if self.fraction is not None and not self.stratify:
            return _by_chance(stream, self.fraction, seed)
        stream.require_finite(f"sample {'--stratify' if self.stratify else '--count'}")
        drawer = _Drawer(requiring_fields(stream, self.stratify), self, seed)
        count = None if stream.count is None else self.size(stream.count)
        return only_part(drawer.at_random(self.stratify), 0, count)

    def _balanced(self, stream: Stream, seed: int) -> Stream:
        from dscli.operations.balancing import Balancer

        stream.require_finite("sample --balance")
        balancer = Balancer(requiring_fields(stream, self.balance), self.count, seed)
        return replace(balancer.at_random(self.balance), count=stream.count and self.count)

    def size(self, total: int) -> int:
        return (
            round(Fraction(str(self.fraction)) * total)
            if self.count is None
            else min(self.count, total)
        )


def _by_chance(stream: Stream, fraction: float, seed: int) -> Stream:
    bounds, positions = [int(fraction * 2**63), 2**63], Positions.of(stream)

    def work(task: Task, stream: Stream) -> MixedBatches:
        position = positions.start(task)
        with closing(stream.mixed_batches(task)) as batches:
            for batch in batches if fraction else ():
                ranked = kernel.add_shuffle_keys(fields_of(batch, ()), seed, 0, position)
                position += len(batch)
                kept = kernel.assign_by_hash(ranked, seed, bounds).of_part(0).copy()
                if kept or not batch:
                    yield chosen(batch, kept)

    drawn = stream.per_partition(work, fields=PASSED_ON, needs=[positions])
    return drawn if fraction else replace(drawn, count=0, endless=False)


class _Drawer(Splitter):
    """A split into the sample and the rest, whose shares follow from the number of records."""

    def __init__(self, stream: Stream, sample: Sample, seed: int) -> None:
        super().__init__(stream, {"sample": 1, "rest": 1}, seed, consecutive=False)
        self._sample = sample

    def weigh(self, histogram: Mapping[int, int]) -> None:
        total = sum(size * classes for size, classes in histogram.items())
        if (wanted := self._sample.count) is not None and wanted > total:
            self._stream.settings.warn(f"--count is {wanted}, but there are only {total} records")
        size = self._sample.size(total)
        self.weights = [size, max(total - size, int(not total))]
