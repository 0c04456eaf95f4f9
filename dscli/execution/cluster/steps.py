"""The steps that stages declare as they build, and the values that these turn out to have."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Any, Protocol, TypeVar

from dscli.batch.batches import Batches
from dscli.execution.cluster.exchange import Partitions, Scattered, scatter
from dscli.execution.cluster.interleaving import interleaved
from dscli.execution.cluster.numbering import Renumbering
from dscli.execution.cluster.profiles import joined_profile
from dscli.execution.cluster.sizing import Files, partition_count
from dscli.kernel import Rows, unpack_rows
from dscli.nodes.exchanges import either
from dscli.nodes.profiling import profile_stream
from dscli.nodes.shares import Later, Numbering, Total, number_of, whole_by_shares
from dscli.nodes.stream import Epoch, Shares, Stream
from dscli.operations.base import Operation
from dscli.operations.read import Read
from dscli.schema.profile import Profile

Found = TypeVar("Found")
Value = TypeVar("Value")


class Client(Protocol):
    """What only the client's process has."""

    @property
    def slots(self) -> int: ...

    def folder(self, stage: str) -> str: ...

    def can_store(self) -> bool: ...

    def divide(self, read: Read, epoch: int) -> list[Files]: ...

    def prepare(self, last: int) -> None:
        """Has the steps done, up to that one."""


class NotYetKnownError(Exception):
    """A worker has built as far as the steps that are done allow."""


@dataclass
class Step:
    name: str
    stage: str
    conclude: Callable[[list[Any]], Any]
    """On the client, with what was found in each share."""
    conditions: tuple[Callable[[], bool], ...]
    shares: Shares | None = None
    work: Callable[[Epoch], Any] | None = None
    """Without it, a step that has shares is a total, which other passes gather."""
    then: Callable[[Any], None] | None = None


class Steps:
    """The `Cluster` of `stream/shares.py`. A step's number is the same in every process."""

    def __init__(self) -> None:
        self.declared: list[Step] = []
        self.values: dict[int, Any] = {}
        self.stage = Operation()
        """The operation that is being built."""
        self.epoch = 0
        self.needs_order: Callable[[], bool] = lambda: True
        """The client says whether files have to be interleaved, if that is asked for."""
        self.client: Callable[[], Client] | None = None
        self.interrupt: Callable[[], None] = lambda: None
        """It is called for each batch that a task reads, and may end it."""
        self.reads: list[Later[list[Files]]] = []
        self._conditions: tuple[Callable[[], bool], ...] = ()

    @property
    def _client(self) -> Client:
        assert self.client
        return self.client()

    def _declare(self, name: str, conclude: Callable[[list[Any]], Any], **rest: Any) -> Later[Any]:
        self.declared.append(Step(name, self.stage.name, conclude, self._conditions, **rest))
        return partial(self._value, len(self.declared) - 1)

    def _value(self, number: int) -> Any:
        if number not in self.values:
            if not self.client:
                raise NotYetKnownError
            self._client.prepare(number)
        return self.values[number]

    def agreed(
        self, make: Callable[[], Value], then: Callable[[Any], None] | None = None
    ) -> Later[Value]:
        return self._declare("agree", lambda nothing: make(), then=then)

    def survey(
        self,
        stream: Stream,
        work: Callable[[Epoch], Found],
        conclude: Callable[[list[Found]], Value],
    ) -> Later[Value]:
        return self._declare("survey", conclude, shares=stream.shares, work=work)

    def total(self, stream: Stream, conclude: Callable[[list[Any]], Any]) -> Total:
        number = len(self.declared)

        def add(epoch: Epoch, found: Any) -> None:
            if epoch.share:
                epoch.share.totals[number, epoch.share.number] = found

        return Total(add, self._declare("total", conclude, shares=stream.shares))

    def folder(self) -> Later[str]:
        stage = self.stage.name
        return self._declare("folder", lambda nothing: self._client.folder(stage))

    def scatter(
        self, stream: Stream, cut: Callable[[Epoch], Iterator[tuple[int, Rows]]], count: Later[int]
    ) -> Stream:
        folder = self.folder()
        inward = cache(lambda: Renumbering.inward(stream.files))

        def work(epoch: Epoch) -> Scattered:
            with closing(each for each in cut(epoch)) as cuts:
                return scatter(cuts, folder(), Renumbering.outward(stream.files))

        partitions: Later[Partitions] = self._declare(
            "scatter", lambda files: Partitions(files, count()), shares=stream.shares, work=work
        )

        def source(epoch: Epoch) -> Batches:
            return self._watched(partitions().gather(number_of(epoch), inward(), stream.settings))

        gathered = stream.derive(
            source,
            shares=Shares(self, lambda: partitions().sizes),
            share_counts=lambda: partitions().counts,
        )
        return whole_by_shares(gathered)

    @contextmanager
    def only_if(self, condition: Callable[[], bool]) -> Iterator[None]:
        before = self._conditions
        self._conditions = (*before, condition)
        try:
            yield
        finally:
            self._conditions = before

    def divided(self, files: Stream) -> Stream:
        read, number = self.stage, self.epoch
        assert isinstance(read, Read)
        runs = self.agreed(lambda: self._client.divide(read, number))
        self.reads.append(runs)

        def source(epoch: Epoch) -> Batches:
            if epoch.share:
                start, stop, _, piece = runs()[epoch.share.number]
                epoch = epoch._replace(
                    number=number, share=epoch.share._replace(start=start, stop=stop, piece=piece)
                )
            return self._watched(files.source(epoch))

        plain = replace(files, source=source, shares=Shares(self, lambda: [n.size for n in runs()]))
        if (cycle := read.config.cycle_length(read.opened().ordered)) == 1:
            return plain
        block, is_needed = read.config.interleave_block_length, self.agreed(self.needs_order)
        with self.only_if(is_needed):
            in_order = interleaved(files, plain, runs, number, cycle, block)
        chosen = either(is_needed, in_order, plain)
        return replace(
            chosen,
            source=lambda epoch: (chosen if epoch.share else plain).batches(epoch),
            count=files.count,
            runs=files.runs,
        )

    def _watched(self, batches: Batches) -> Batches:
        with closing(batches):
            for rows in batches:
                self.interrupt()
                yield rows

    def can_store(self) -> bool:
        return self._client.can_store()

    def partition_count(self, sizes: Sequence[int]) -> int:
        return partition_count(sum(sizes), len(sizes), self._client.slots)

    def profile(self, stream: Stream) -> Later[Profile]:
        whole = self.survey(
            stream,
            lambda epoch: Renumbering.outward(stream.files).profile(profile_stream(stream, epoch)),
            partial(reduce, joined_profile),
        )
        return lambda: Renumbering.inward(stream.files).profile(whole())

    def numbering(self, stream: Stream) -> Numbering:
        outward, inward = Renumbering.outward(stream.files), Renumbering.inward(stream.files)
        return Numbering(
            outward.origin,
            lambda rows: unpack_rows(outward.packed_rows(rows.packed())),
            inward.origin,
        )
