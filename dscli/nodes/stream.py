"""The stream: batches of rows, and what is known about them ahead."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import count as counting
from math import inf
from typing import Any, NamedTuple, TypeVar

from dscli.batch.batches import Batches, Step, apply_steps, coalesced, limited, load_of
from dscli.batch.codec import VALUES, Codec
from dscli.batch.columns import as_rows
from dscli.batch.steps import ColumnStep, choosing
from dscli.kernel import IDENTITY, Converter, Rows, join_rows
from dscli.nodes.look import Look
from dscli.nodes.provenance import Provenance
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.runtime.threads import ordered_map
from dscli.schema.types import BARE_NAME, LOOSE, Type

Result = TypeVar("Result")


class Share(NamedTuple):
    """The part of a stream that one task of a cluster reads."""

    start: int
    stop: int | None
    """Positions in the order in which the pieces are read."""
    searches: list[Any]
    """Receives each search for fields, which only all shares together can conclude."""
    number: int
    """Which share it is. The read's stream turns that into `start`, `stop` and `piece`."""
    totals: dict[tuple[int, int], Any]
    """Receives what stages have found, by step and share."""
    piece: Any = None
    """If it is not all of its one slice, a `formats.pieces.Piece` of that."""


class Shares(NamedTuple):
    """How a cluster has divided a stream. `stream/shares.py` explains it."""

    cluster: Any
    sizes: Callable[[], Sequence[int]]
    """About how many bytes each has."""


class Epoch(NamedTuple):
    """One pass over a stream."""

    number: int = 0
    replay: bool = False
    """The stream may be opened again, so pipes must keep what they read."""
    repeats: bool = False
    """More epochs will follow, so caching pays."""
    share: Share | None = None
    width: int = 1
    """How many streams are open side by side, and so divide the memory."""
    columns: bool = False
    """For a source that `gives_columns`: it may."""

    def among(self, streams: int) -> "Epoch":
        return self._replace(width=self.width * streams)

    def allowance(self, settings: Settings) -> int:
        """The bytes that one stream may have in flight: read ahead, or on the pool."""
        return max(settings.memory // 4, 8 << 20) // self.width

    def batch_bytes(self, settings: Settings) -> int:
        return min(BATCH_BYTES, max(1 << 14, self.allowance(settings) // 16))


class InputFile(NamedTuple):
    path: str
    format: str
    compression: str | None
    size: int | None
    source: int
    """The number that its rows carry in their origins."""


class FileRun(NamedTuple):
    """Consecutive records of one file, which can be read on their own."""

    file: InputFile
    declared: int | None
    batches: Callable[..., Batches]
    """With `columns=True`, some may be `Columns`."""


@dataclass(frozen=True)
class Part:
    """One of the outputs into which `split` has dealt a stream."""

    name: str
    count: int | None


@dataclass(frozen=True)
class Stream:
    """Lazy and immutable: each stage derives a new one, and opening it runs them all."""

    source: Callable[[Epoch], Batches]
    codec: Codec
    schema: Type
    settings: Settings
    steps: tuple[Step, ...] = ()
    """Applied to each batch of the source, on the pool."""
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
    slice_sizes: tuple[int, ...] = ()
    """For each slice that its read opens, the size of that file. A `Share` counts in these."""
    shares: Shares | None = None
    share_counts: Callable[[], Sequence[int] | None] | None = None
    """The records in each share, if that needs no pass."""
    parts: tuple[Part, ...] = ()
    label: str = BARE_NAME
    """What `zip` calls its value, if that is bare."""
    from_python: bool = False
    """A user's function made its values, so none is a feature of an Example."""
    typed: "Callable[[Look], Stream | None] | None" = None
    """Given if its records may tell more of its type: makes the stream that knows, if they do."""
    provenance: Provenance | None = None
    recordings: tuple[Callable[[], None], ...] = ()
    """For each costly stage in it, what drops the results that it keeps for another pass."""
    documents: tuple[Any, ...] = ()
    """The `writing.document.Document`s that its stages fill. They commit with the run's output."""

    def open(self, epoch: Epoch = Epoch()) -> closing[Batches]:  # noqa: B008
        """Use it as `with stream.open() as batches`. Leaving early stops all reading."""
        return closing(self.batches(epoch))

    @property
    def has_columns(self) -> bool:
        """Whether its batches may still be the `Columns` that were read."""
        return (
            self.codec == VALUES
            and hasattr(self.source, "gives_columns")
            and all(isinstance(step, ColumnStep) for step in self.steps)
        )

    def _for_steps(self, epoch: Epoch, columns: bool = False) -> closing[Batches]:
        """The source's batches, which are left as columns for the pool to pack."""
        columns = (columns or bool(self.steps)) and hasattr(self.source, "gives_columns")
        return closing(self.source(epoch._replace(columns=columns)))

    def batches(self, epoch: Epoch, *, columns: bool = False) -> Batches:
        """With `columns`, those that its steps leave as `Columns` are not packed."""
        steps = self.steps if columns else (*self.steps, as_rows)
        with translate_errors(), self._for_steps(epoch, columns) as batches:
            if not self.steps:
                yield from batches
                return
            for rows, fault in self._map(lambda rows: apply_steps(steps, rows), batches, epoch):
                if rows or not fault:
                    yield rows
                if fault:
                    raise fault

    def reduce_batches(
        self,
        work: Callable[[Rows], Result],
        epoch: Epoch = Epoch(),  # noqa: B008
    ) -> Generator[Result, None, None]:
        """What `work` makes of each batch, computed on the pool and given in order."""

        def finish(rows: Rows) -> Result:
            rows, fault = apply_steps((*self.steps, as_rows), rows)
            result = work(rows)
            if fault:
                raise fault
            return result

        with translate_errors(), self._for_steps(epoch) as batches:
            yield from self._map(finish, batches, epoch)

    def _map(
        self, work: Callable[[Rows], Result], batches: Batches, epoch: Epoch
    ) -> Iterable[Result]:
        threads = self.decode_threads or self.settings.threads
        room = epoch.allowance(self.settings) // 4
        return ordered_map(work, batches, threads, load=lambda rows: load_of(rows, room))

    def map(self, step: Step, **changes: Any) -> "Stream":
        """Adds a step that treats each batch on its own. Give the `count` if that changes it."""
        steps = self.steps
        if "count" in changes:
            changes["share_counts"] = None
        if isinstance(step, Converter) and steps and isinstance(last := steps[-1], Converter):
            steps, step = steps[:-1], last.then(step)
        if step is IDENTITY:
            return replace(self, **changes)
        steady = self.steady and isinstance(step, Converter)
        return replace(self, steps=(*steps, step), runs=None, steady=steady, **changes)

    def choose(self, step: Step, paths: Sequence[str]) -> "Stream":
        """Adds a step that keeps some rows as they are, by the fields at `paths` alone."""
        return self.map(choosing(step, paths) if self.has_columns else step, count=None)

    def derive(self, source: Callable[[Epoch], Batches], **changes: Any) -> "Stream":
        """A stream with another source, which usually reads this one. Its count starts unknown."""
        fresh = {"source": source, "steps": (), "runs": None, "steady": False, "count": None}
        return replace(self, **{**fresh, "share_counts": None, **changes})

    def values(self, wanted: Sequence[str] = ()) -> "Stream":
        """The same records, decoded. Given `wanted` paths, other fields may be left out."""
        return self.map(self.codec.decoder(wanted), codec=VALUES)

    def with_json_opened(self) -> "Stream":
        """Records that were stored whole, as json, may have fields all the same."""
        return replace(self, schema=LOOSE) if self.schema.kind == "json" else self

    def head(self, count: int) -> Batches:
        """The first records, leaving the stream as it was."""
        with self.open(Epoch(replay=True)) as batches:
            yield from limited(batches, count)

    def require_finite(self, what: str) -> None:
        if self.endless:
            raise UsageError(f"{what} needs the whole stream, which is endless; limit it with take")

    def reordered(self, what: str) -> "Stream":
        """The ordering guard, for a stage that changes the order."""
        if self.ordered:
            guard_order(what, "the data is ordered", self.guarded, self.settings)
        return replace(self, ordered=False)


def giving_columns(source: Callable[[Epoch], Batches]) -> Callable[[Epoch], Batches]:
    """Marks a source whose batches may be `Columns`, if the epoch allows it."""
    vars(marked := partial(source))["gives_columns"] = True
    return marked


def guard_order(what: str, reason: str, guarded: bool, settings: Settings) -> None:
    problem = f"{reason}, and {what} would change its order"
    if guarded:
        raise UsageError(f"{problem}; if that is meant, add --no-ordering-guard")
    settings.warn(f"{problem}; going on because of --no-ordering-guard")


def merged(streams: Sequence[Stream], source: Callable[[Epoch], Batches], **changes: Any) -> Stream:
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
    return streams[0].derive(source, **{**inherited, **changes})


def repeated(
    stream: Stream, times: int | None, on_epoch: Callable[[int], None] = lambda records: None
) -> Stream:
    """The stream again and again, as further epochs; None is for ever."""

    def source(epoch: Epoch) -> Batches:
        first, size = epoch.number * (times or 1), epoch.batch_bytes(stream.settings) // 2
        for number in counting(first) if times is None else range(first, first + times):
            records, room = 0, size // 2 if stream.steady else -1
            small = []
            for rows in stream.batches(Epoch(number, True, True, width=epoch.width)):
                records, room = records + len(rows), room - rows.footprint
                if rows and room >= 0:
                    small.append(rows.copy())
                yield rows
            if not records:
                return
            on_epoch(records)
            if room >= 0:
                yield from _copies(join_rows(small), inf if times is None else times - 1, size)
                return

    if times == 1 or (stream.endless and times != 0):
        return stream
    if times == 0 or stream.count == 0:
        return stream.derive(source, count=0, endless=False)
    total = None if times is None or stream.count is None else stream.count * times
    endless = {"endless": True, "loop": stream} if times is None else {}
    return stream.derive(
        lambda epoch: coalesced(source(epoch), epoch.batch_bytes(stream.settings) // 2),
        count=total,
        **endless,
    )


def _copies(rows: Rows, times: float, size: int) -> Batches:
    """Small `rows` so many times, in batches that double up to `size` bytes."""
    copies = 1
    while times:
        if 2 * copies <= times and 2 * rows.footprint <= size:
            rows, copies = join_rows([rows, rows]).copy(), 2 * copies
        given = int(min(copies, times))
        yield rows[: len(rows) // copies * given]
        times -= given
