"""The node that gives kept results where there are any, and keeps those that it has to make.

The nodes beneath it, down to its *floors*, are its *body*. It cuts what the floors give into units,
and runs the body on each that is missing. With a unit's records it keeps all else that the body
did: its counts, the records that it dropped, its offers and its remarks.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from dscli.batch.batches import PAUSE, Batches, MixedBatches
from dscli.execution.checkpoint.folder import DamagedError, Folder, KeptFile, NewFile
from dscli.execution.checkpoint.units import Unit, Units, of_content, of_files, of_whole
from dscli.kernel import Rows, strip_keys, with_sources
from dscli.nodes.fields import RequireFields
from dscli.nodes.meters import Account, Ledger, Posting, Tally
from dscli.nodes.scan import FileRange
from dscli.nodes.stream import LOCAL, Node, Source, Stream, Task
from dscli.nodes.watch import Watch
from dscli.plan.digests import digest
from dscli.runtime.origins import file_of
from dscli.runtime.settings import Settings, listening

CHECKS = (RequireFields, Watch)
"""They judge a stream by its start, and so are shown that and not each unit."""


@dataclass(eq=False)
class Keep(Node):
    folder: str
    floors: tuple[object, ...]
    """The keys of their nodes."""
    by: str
    """What tells a unit: its `files`' versions, its `content`, or that of the `whole` input."""
    drops: bool

    def execute(self, task: Task, part: FileRange | None = None) -> MixedBatches:
        """`part` is the task's own, where a cluster has divided the files."""
        if not part:
            self.check()
        return _Pass(self, task).batches(self._units(task, part))

    @cached_property
    def files(self) -> Folder:
        return Folder(self.folder, self.inputs[0])

    @cached_property
    def body(self) -> list[Node]:
        return list(self.inputs[0].node.walk(lambda node: node.key in self.floors))

    @cached_property
    def floor_streams(self) -> list[Stream]:
        streams = {each.node.key: each for node in (self, *self.body) for each in node.inputs}
        return [streams[key] for key in self.floors]

    @cached_property
    def identity(self) -> str:
        nodes = [self.floor_streams[0].node] * (self.by == "files") + self.body
        own = [[type(node).__name__, node.meter.identity] for node in nodes if node.meter]
        return digest([self.by, own])

    def is_check(self, node: Node) -> bool:
        return self.by == "files" and isinstance(node, CHECKS)

    def check(self) -> None:
        if not vars(self).get("_is_checked"):
            for node in filter(self.is_check, self.body):
                node.look_ahead(node.inputs[0].batches(Task(replay=True)))  # type: ignore[attr-defined]
            self._is_checked = True

    def _units(self, task: Task, part: FileRange | None) -> Units:
        if self.by == "files":
            return of_files(self.floor_streams[0], task, part, self.files)
        if self.by == "content":
            return of_content(self.floor_streams[0], task)
        return of_whole(self.floor_streams, task)


class _Pass:
    def __init__(self, node: Keep, task: Task) -> None:
        self._node, self._task, self._settings = node, task, node.inputs[0].settings
        self._posting = Posting(node.meter.ledger, task, self._settings)
        self._totals: list[Any] = [each for own in node.body for each in own.needs]
        self._offers: dict[int, list[Any]] = defaultdict(list)
        self._unit = Unit("", ())
        self._body = self._cut_out(node.inputs[0])

    def _cut_out(self, stream: Stream) -> Stream:
        """The same nodes, on the current unit."""
        node, keep = stream.node, self._node
        if node.key in keep.floors:
            at, meter = keep.floors.index(node.key), node.meter if keep.by == "files" else None
            node = Source((), lambda task: self._unit.feeds[at](), meter=meter)
        elif keep.is_check(node):
            return self._cut_out(node.inputs[0])
        else:
            node = replace(node, inputs=tuple(map(self._cut_out, node.inputs)))
        return replace(stream, node=node, runner=LOCAL)

    def batches(self, units: Units) -> Batches:
        with closing(units):
            try:
                for unit in units:
                    yield from self._results(unit)
            except GeneratorExit:
                self._offer()
                raise
        self._offer()
        if self._unit.feeds and self._node.by != "whole" and not self._task.repeats:
            # A last pass over nothing lets the body release what it kept for the next unit.
            self._unit = Unit("", [_nothing])
            deque(self._body.batches(Task(ledger=Ledger(), held_offers={})), 0)

    def _offer(self) -> None:
        for at, found in self._offers.items():
            self._totals[at].runner.offer(self._totals[at], self._task, found)

    def _results(self, unit: Unit) -> Batches:
        node, fate = self._node, "made"
        epoch = self._task.epoch * any(each.meter and each.meter.varies for each in node.body)
        name = f"{node.operation}-{digest([node.identity, unit.digest, epoch])}"
        with ExitStack() as stack:
            try:
                kept = node.files.opened(name, stack)
            except DamagedError:
                kept, fate = None, "damaged"
            is_enough = kept and (kept.summary["has_dropped"] or not node.drops)
            self._posting.ledger.kept.setdefault(name, "reused" if is_enough else fate)
            if kept and is_enough:
                self._settings.reporter.advance(unit.size)
                yield from self._reused(kept)
                return
        with node.files.created(name) as file:
            yield from _one_behind(self._made(unit, file))

    def _reused(self, kept: KeptFile) -> Batches:
        summary = kept.summary
        for kind, message in summary["remarks"]:
            (self._settings.warn if kind == "warn" else self._settings.note)(message)
        for below, kind, records, by_file, lines in summary["tallies"]:
            account = Account(self._node.meter.step - below, kind)
            if kind < 0:
                self._posting.count(account, records, by_file)
            for rows in kept.batches(*lines) if self._node.drops else ():
                self._posting.keep(account, rows)
        for at, found in summary["offers"]:
            self._offers[at].append(found)
        numbers = {old: self._sources.get(name, 0) for old, name in summary["sources"]}
        for rows in kept.batches(0, summary["end"]):
            yield with_sources(rows, numbers)

    @cached_property
    def _sources(self) -> dict[str, int]:
        return {file.path: file.source for file in self._node.inputs[0].files}

    def _made(self, unit: Unit, file: NewFile) -> Batches:
        self._unit, task, is_whole = unit, self._task, self._node.by == "whole"
        ledger, held, sources = Ledger(any_epoch=True), dict[Any, Any](), set[int]()
        own = Task(task.epoch, False, not is_whole, task.width, ledger=ledger)
        remarks = _Remarks(unit.file)
        try:
            with (
                listening(remarks.hear),
                self._body.open(own if is_whole else own._replace(held_offers=held)) as batches,
            ):
                for rows in remarks.during(batches):
                    file.add([rows])
                    sources.update(rows.count_by_source())
                    yield rows
        finally:
            tallies = [(account, each) for (account, _), each in ledger.tallies.items()]
            offers = [(at, held[t.key]) for at, t in enumerate(self._totals) if t.key in held]
            self._take_over(tallies, offers)
            self._posting.ledger.spend(ledger.seconds)
        summary = {
            "end": file.size,
            "sources": [[source, file_of(source)] for source in sources],
            "has_dropped": self._node.drops,
            "offers": offers,
            "remarks": list(remarks.heard),
        }
        summary["tallies"] = [
            [self._node.meter.step - step, kind, each.records, each.by_file, file.add(_lines(each))]
            for (step, kind), each in tallies
        ]
        file.commit(summary)

    def _take_over(
        self, tallies: Sequence[tuple[Account, Tally]], offers: Sequence[tuple[int, Any]]
    ) -> None:
        for account, tally in tallies:
            if account.kind < 0:
                self._posting.count(account, tally.records, tally.by_file)
            for rows in _lines(tally):
                self._posting.keep(account, rows)
        for at, found in offers:
            self._offers[at].append(found)


class _Remarks:
    """Those of a unit's body, and those that a reader's thread makes about its file."""

    def __init__(self, file: str | None) -> None:
        self.heard: dict[tuple[str, str], None] = {}
        self._file = file
        self._thread: int | None = None

    def hear(self, settings: Settings, kind: str, message: str) -> None:
        is_about_file = self._file and message.startswith(f"{self._file}:")
        if is_about_file or threading.get_ident() == self._thread:
            self.heard[kind, message] = None

    def during(self, batches: Batches) -> Batches:
        self._thread = threading.get_ident()
        for rows in batches:
            self._thread = None
            yield rows
            self._thread = threading.get_ident()


def _lines(tally: Tally) -> Iterator[Rows]:
    return map(strip_keys, tally.lines() if tally.lines else ())


def _nothing() -> Batches:
    yield from ()


def _one_behind(batches: Batches) -> Batches:
    """A unit is then kept even if the run ends at its last batch."""
    last = PAUSE
    with closing(batches):
        try:
            for rows in batches:
                yield from [last] if last else ()
                last = rows
        except Exception:
            yield from [last] if last else ()
            raise
    yield from [last] if last else ()
