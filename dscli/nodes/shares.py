"""What a stage may ask of a cluster, on which each task reads one share of a stream.

The client and every worker build the same streams. While it builds, a stage declares *steps*,
each of which gives a `Later`. The client has the steps done in that order, and sends their values
to the workers, so the stage's source may call a `Later` once records flow.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from dscli.batch.batches import Batches
from dscli.kernel import Origin, Rows
from dscli.nodes.stream import Epoch, Share, Shares, Stream
from dscli.schema.profile import Profile

Found = TypeVar("Found")
Value = TypeVar("Value")
Later: TypeAlias = Callable[[], Value]
Source: TypeAlias = Callable[[Epoch], Batches]


class Total(NamedTuple):
    add: Callable[[Epoch, Any], None]
    """A source gives what it found, by the time it has read its share."""
    value: Later[Any]


class Cluster(Protocol):
    """`make`, `conclude` and conditions run on the client. What they give or get must pickle."""

    epoch: int
    """The number of the one that is being built. Epochs that may differ are built one by one."""

    def agreed(
        self, make: Callable[[], Value], then: Callable[[Any], None] | None = None
    ) -> Later[Value]:
        """A value of the client's. Unless it is None, each process calls `then` with it first."""

    def survey(
        self,
        stream: Stream,
        work: Callable[[Epoch], Found],
        conclude: Callable[[list[Found]], Value],
    ) -> Later[Value]:
        """A pass of `work` over each share."""

    def total(self, stream: Stream, conclude: Callable[[list[Any]], Any]) -> Total:
        """As `survey`, but gathered in passing by whichever pass reads the shares first."""

    def folder(self) -> Later[str]:
        """A temporary one, which every process can reach."""

    def scatter(
        self, stream: Stream, cut: Callable[[Epoch], Iterator[tuple[int, Rows]]], count: Later[int]
    ) -> Stream:
        """Stores each share's rows in `count` partitions, which are the shares of the result.

        `cut` gives them in order of partition. Those of several shares are merged by key.
        """

    def only_if(self, condition: Callable[[], bool]) -> AbstractContextManager[None]:
        """Steps that are declared inside may be left out, and their values are then None."""

    def divided(self, files: Stream) -> Stream:
        """The stream of some files, in shares."""

    def can_store(self) -> bool:
        """On the client: whether it knows a folder that all workers share."""

    def partition_count(self, sizes: Sequence[int]) -> int:
        """For an exchange of shares of these sizes."""

    def profile(self, stream: Stream) -> Later[Profile]: ...

    def numbering(self, stream: Stream) -> "Numbering": ...


class Numbering(NamedTuple):
    """For origins in what a survey finds, since each process numbers its sources itself."""

    outward: Callable[[Origin], Origin]
    outward_rows: Callable[[Rows], Rows]
    inward: Callable[[Origin], Origin]


def shares_of(stream: Stream) -> Shares:
    assert stream.shares
    return stream.shares


def cluster_of(stream: Stream) -> Cluster:
    cluster: Cluster = shares_of(stream).cluster
    return cluster


def number_of(epoch: Epoch) -> int:
    """Of the share that it reads."""
    assert epoch.share
    return epoch.share.number


def of_share(epoch: Epoch, number: int) -> Epoch:
    """For reading a share that is not the task's own, or only some of it."""
    totals = epoch.share.totals if epoch.share else {}
    return epoch._replace(share=Share(0, None, [], number, totals))


def whole_by_shares(stream: Stream) -> Stream:
    """The same stream. Opened with no share, it gives one after another."""

    def source(epoch: Epoch) -> Batches:
        if epoch.share:
            yield from stream.source(epoch)
            return
        for number in range(len(shares_of(stream).sizes())):
            yield from stream.source(of_share(epoch, number))

    return replace(stream, source=source)


class Concluder(Generic[Found]):
    """Has `conclude` see what a pass found in each share, or on one machine in the whole."""

    def __init__(self, stream: Stream, conclude: Callable[[list[Found]], object]) -> None:
        self._conclude = conclude
        self._total = cluster_of(stream).total(stream, conclude) if stream.shares else None

    def add(self, epoch: Epoch, found: Found) -> None:
        if self._total:
            self._total.add(epoch, found)
        else:
            self._conclude([found])
