"""A node of a physical plan, and the stream that it gives."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple, TypeAlias, TypeVar

from dscli.batch.batches import Batches, MixedBatches, limited, load_of
from dscli.batch.codec import VALUES, Codec
from dscli.batch.columns import Batch, as_rows
from dscli.batch.pushdown import Predicate
from dscli.batch.steps import ColumnStep, Step, choosing, fields_of, fused, on_rows, run_steps
from dscli.kernel import IDENTITY, Converter, Fault, Rows
from dscli.nodes.inputs import DatasetMetadata, FileRun, InputFile
from dscli.nodes.look import Look
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import Settings
from dscli.runtime.threads import ordered_map
from dscli.schema.types import BARE_NAME, LOOSE, Type

Result = TypeVar("Result")
Work: TypeAlias = Callable[..., MixedBatches]
"""It gets a `Task`, and the stream of each of its node's inputs."""


class Task(NamedTuple):
    """One pass over one partition of a stream."""

    epoch: int = 0
    replay: bool = False
    """The stream may be opened again, so pipes must keep what they read."""
    repeats: bool = False
    """More epochs will follow, so caching pays."""
    width: int = 1
    """How many streams are open side by side, and so divide the memory."""
    partition: int | None = None
    """None is the whole stream, as its only partition."""
    offers: dict[Any, Any] | None = None
    """Where a runner collects what is offered to aggregates."""
    ledger: Any = None
    """The `meters.Ledger` that gets its counts, if not the run's own."""
    drop: Callable[..., None] | None = None
    """Given if the run wants what a node leaves out: it takes those rows, and the reason."""
    held_offers: dict[Any, Any] | None = None
    """Given for a part of a partition, whose offers wait here for those of the other parts."""

    def among(self, streams: int) -> "Task":
        return self._replace(width=self.width * streams)


WHOLE_STREAM = Task()


class Paths(NamedTuple):
    """The fields of its inputs that a node needs."""

    own: Sequence[str] | None = None
    """Those that it reads itself. None is all."""
    passes_on: bool = False
    """Also those that are needed of its output."""


NO_FIELDS, PASSED_ON = Paths(()), Paths((), True)


@dataclass(eq=False)
class Node:
    inputs: tuple["Stream", ...]
    _: KW_ONLY
    fields: Paths = Paths()  # noqa: RUF009
    needs: tuple["Node", ...] = ()
    """The aggregates that it asks or makes offers to."""
    one_to_one: bool = False
    drops_apart: bool = False
    """A later node of its operation uses `Task.drop` too, so it needs an account of its own."""
    operation: str = ""
    """The name of the one that lowered to it."""
    meter: Any = None
    """Its `meters.Meter`, in a run that keeps accounts."""
    key: object = field(default_factory=object)
    """It stays the same when the optimizer rewrites the node."""

    def execute(self, task: Task) -> MixedBatches:
        raise NotImplementedError

    @property
    def children(self) -> list["Node"]:
        return [*(stream.node for stream in self.inputs), *self.needs]

    def walk(self, is_known: Callable[["Node"], object] = lambda node: False) -> Iterator["Node"]:
        """Each node once, after its children. It does not enter those that are known."""
        seen: set[Node] = set()
        upcoming = [(self, False)]
        while upcoming:  # a chain may be deeper than Python's stack
            node, is_entered = upcoming.pop()
            if is_entered:
                yield node
            elif node not in seen and not is_known(node):
                seen.add(node)
                upcoming += [(node, True), *((child, False) for child in reversed(node.children))]


@dataclass(eq=False)
class Map(Node):
    """One batch to one batch, on the pool. A `Stream` runs neighbouring ones together."""

    step: Step | ColumnStep
    only_narrows: bool = False
    """It does nothing but leave fields out."""


@dataclass(eq=False)
class Choose(Map):
    """Keeps some records of each batch as they are, by some of their fields."""

    predicate: Predicate | None = None
    reason: str = ""
    """Why it leaves the others out."""


@dataclass(eq=False)
class PerPartition(Node):
    """An iterator to an iterator. It has the partitions of its first input."""

    work: Work

    def execute(self, task: Task) -> MixedBatches:
        return self.work(task, *self.inputs)


@dataclass(eq=False)
class Source(Node):
    """Records that are at hand in this process."""

    batches: Callable[[Task], MixedBatches]

    def execute(self, task: Task) -> MixedBatches:
        return self.batches(task)


class Runner:
    """Runs nodes here, where every stream is one partition. A subclass spreads them out."""

    def placed(self, stream: "Stream") -> "Stream":
        """It sees each new node, and may put others that give the same records in its place."""
        return stream

    def execute(self, node: Node, task: Task) -> MixedBatches:
        return node.execute(task)

    def value(self, aggregate: Any, task: Task, arguments: tuple[Any, ...]) -> Any:
        return aggregate.of_whole(task, arguments)

    def offer(self, aggregate: Any, task: Task, found: list[Any]) -> None:
        aggregate.latest[:] = [aggregate.conclude(found)]


LOCAL = Runner()


class Pipeline:
    """The `Map`s that a stream ends in, which run as one job on each batch of the node `below`."""

    def __init__(self, below: "Stream", maps: Sequence[Map], task: Task) -> None:
        self.steps = fused(node.step for node in maps)
        self.source = below.runner.execute(below.node, task)

    def run(self, batch: Batch) -> tuple[Batch, Fault | None, Any]:
        """On the pool. The last value is for `delivered`, which sees the results in their order."""
        return *run_steps(self.steps, batch), None

    def delivered(self, results: Generator[Any, None, None]) -> Generator[Any, None, None]:
        return results


@dataclass(frozen=True)
class Part:
    """One of the outputs into which `split` has dealt a stream."""

    name: str
    count: int | None


@dataclass(frozen=True)
class Stream:
    """A node's output, and what is known of it ahead. Nothing runs until it is opened."""

    node: Node
    codec: Codec
    schema: Type
    settings: Settings
    runner: Runner = LOCAL
    count: int | None = None
    """Only if it is certain: a stream that turns out otherwise raises an error."""
    endless: bool = False
    loop: "Stream | None" = None
    """What it repeats for ever. If that turns out empty, it ends after all."""
    live: bool = False
    """It reads a pipe, so a second pass costs a copy."""
    ordered: bool = False
    guarded: bool = True
    reshuffles: bool = True
    decode_threads: int | None = None
    files: tuple[InputFile, ...] = ()
    runs: tuple[FileRun, ...] | None = None
    """While the stream is just its files' records, those runs."""
    steady: bool = False
    """Every epoch gives the same records, and may come from memory."""
    parts: tuple[Part, ...] = ()
    label: str = BARE_NAME
    """What `zip` calls its value, if that is bare."""
    from_python: bool = False
    """A user's function made its values, so none is a feature of an Example."""
    typed: "Callable[[Look], Stream | None] | None" = None
    """Given if its records may tell more of its type: makes the stream that knows, if they do."""
    dataset: DatasetMetadata | None = None
    recordings: tuple[Callable[[], None], ...] = ()
    """For each `Store` in it, what drops the results that it keeps for another pass."""
    documents: tuple[Any, ...] = ()
    """The `writing.document.Document`s that its stages fill. They commit with the run's output."""

    def derive(self, node: Node, **changes: Any) -> "Stream":
        """The stream of a node that reads this one. If one to one, it keeps the count."""
        fresh = {"runs": None, "steady": False, "count": self.count if node.one_to_one else None}
        return self.runner.placed(replace(self, node=node, **{**fresh, **changes}))

    def map(self, step: Step | ColumnStep, fields: Paths = Paths(), **changes: Any) -> "Stream":  # noqa: B008
        """Treats each batch on its own. Give the `count` if the step changes that."""
        if on_rows(step) is IDENTITY:
            return replace(self, **changes)
        node = Map((self,), step, fields=fields, one_to_one="count" not in changes)
        steady = self.steady and isinstance(on_rows(step), Converter)
        return self.derive(node, steady=steady, **changes)

    def choose(
        self,
        step: Step,
        paths: Sequence[str],
        predicate: Predicate | None,
        reason: str = "",
        counted: Sequence[str] = (),
    ) -> "Stream":
        """Keeps the rows that `step` keeps, which reads only what `choosing` says."""
        fields = Paths(paths, passes_on=True)
        node = Choose(
            (self,),
            choosing(step, paths, counted),
            predicate=predicate,
            reason=reason,
            fields=fields,
        )
        return self.derive(node)

    def per_partition(
        self,
        work: Work,
        *others: "Stream",
        fields: Paths = Paths(),  # noqa: B008
        needs: Iterable[Node] = (),
        one_to_one: bool = False,
        **changes: Any,
    ) -> "Stream":
        node = PerPartition(
            (self, *others), work, fields=fields, needs=tuple(needs), one_to_one=one_to_one
        )
        return self.derive(node, **changes)

    def with_source(self, batches: Callable[[Task], MixedBatches], **changes: Any) -> "Stream":
        """Like this one, but of other batches."""
        return replace(self, runner=LOCAL).derive(Source((), batches), **changes)

    def values(self, wanted: Sequence[str] = ()) -> "Stream":
        """The same records, decoded. Given `wanted` paths, other fields may be left out."""
        fields = Paths(wanted) if wanted else PASSED_ON
        return self.map(self.codec.decoder(wanted), fields, codec=VALUES)

    def with_json_opened(self) -> "Stream":
        """Records that were stored whole, as json, may have fields all the same."""
        return replace(self, schema=LOOSE) if self.schema.kind == "json" else self

    def runs_in(self, task: Task) -> tuple[FileRun, ...] | None:
        """Its `runs`, if they are what the task reads."""
        return self.runs if task.partition is None else None

    def require_finite(self, what: str) -> None:
        if self.endless:
            raise UsageError(f"{what} needs the whole stream, which is endless; limit it with take")

    def reordered(self, what: str) -> "Stream":
        """The ordering guard, for a stage that changes the order."""
        if self.ordered:
            guard_order(what, "the data is ordered", self.guarded, self.settings)
        return replace(self, ordered=False)

    def open(self, task: Task = WHOLE_STREAM) -> closing[Batches]:
        """Use it as `with stream.open() as batches`. Leaving early stops all reading."""
        return closing(self.batches(task))

    def head(self, count: int) -> Batches:
        """The first records, leaving the stream as it was."""
        with self.open(Task(replay=True)) as batches:
            yield from limited(batches, count)

    def mixed_batches(self, task: Task) -> MixedBatches:
        """Those that no step has needed as rows are still columns."""
        pipeline = self._pipeline(task)
        with translate_errors(), closing(source := pipeline.source):
            if pipeline.steps:
                yield from self._mapped(pipeline, source, task, lambda batch: batch)
            else:
                yield from source

    def batches(self, task: Task = WHOLE_STREAM) -> Batches:
        pipeline = self._pipeline(task)
        with translate_errors(), closing(source := pipeline.source):
            first: list[Batch] = []
            for batch in () if pipeline.steps else source:  # only packing is worth the pool
                if not isinstance(batch, Rows):
                    first.append(batch)
                    break
                yield batch
            if pipeline.steps or first:
                yield from self._mapped(pipeline, chain(first, source), task, as_rows)

    def reduce_batches(
        self,
        work: Callable[[Rows], Result],
        task: Task = WHOLE_STREAM,
        paths: Sequence[str] | None = None,
    ) -> Generator[Result, None, None]:
        """What `work` makes of each batch, on the pool. Given `paths`, it needs only those."""
        pipeline = self._pipeline(task)

        def finish(batch: Batch) -> Result:
            return work(as_rows(batch) if paths is None else fields_of(batch, paths))

        with translate_errors(), closing(pipeline.source):
            for result, fault, _ in self._finished(pipeline, pipeline.source, task, finish):
                if fault:
                    raise fault
                yield result

    def on_pool(
        self, work: Callable[[Any], Result], batches: Iterable[Batch], task: Task
    ) -> Generator[Result, None, None]:
        """In order, and within the memory that a stream may have in flight."""
        threads = self.decode_threads or self.settings.threads
        room = self.settings.in_flight(task.width) // 4
        return ordered_map(work, batches, threads, load=lambda batch: load_of(batch, room))

    def _pipeline(self, task: Task) -> Pipeline:
        stream, maps, meter = self, list[Map](), self.node.meter
        while isinstance(node := stream.node, Map):
            stream, maps = node.inputs[0], [node, *maps]
            meter = meter or stream.node.meter
        return (meter.pipeline if meter else Pipeline)(stream, maps, task)

    def _finished(
        self,
        pipeline: Pipeline,
        batches: Iterable[Batch],
        task: Task,
        finish: Callable[[Batch], Result],
    ) -> Iterator[tuple[Result, Fault | None, Any]]:
        def work(batch: Batch) -> tuple[Result, Fault | None, Any]:
            batch, fault, readings = pipeline.run(batch)
            return finish(batch), fault, readings

        return pipeline.delivered(self.on_pool(work, batches, task))

    def _mapped(
        self,
        pipeline: Pipeline,
        batches: Iterable[Batch],
        task: Task,
        finish: Callable[[Batch], Result],
    ) -> Iterator[Result]:
        for made, fault, _ in self._finished(pipeline, batches, task, finish):
            if made or not fault:
                yield made
            if fault:
                raise fault


def guard_order(what: str, reason: str, guarded: bool, settings: Settings) -> None:
    problem = f"{reason}, and {what} would change its order"
    if guarded:
        raise UsageError(f"{problem}; if that is meant, add --no-ordering-guard")
    settings.warn(f"{problem}; going on because of --no-ordering-guard")


def merged(streams: Sequence[Stream], node: Node, **changes: Any) -> Stream:
    """A stream drawn from several others, which is ordered or endless if any of them is."""
    inherited = {
        "files": tuple(file for stream in streams for file in stream.files),
        "endless": any(stream.endless for stream in streams),
        "loop": None,
        "recordings": tuple(each for stream in streams for each in stream.recordings),
        "documents": tuple(each for stream in streams for each in stream.documents),
        "live": any(stream.live for stream in streams),
        "ordered": any(stream.ordered for stream in streams),
        "from_python": all(stream.from_python for stream in streams),
        "guarded": all(stream.guarded for stream in streams),
    }
    return streams[0].derive(node, **{**inherited, **changes})
