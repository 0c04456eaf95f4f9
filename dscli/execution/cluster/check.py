"""`check`: workers read, and the client adds up what they found."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from dscli.execution.cluster.dispatcher import Dispatcher
from dscli.execution.cluster.profiles import joined_profile
from dscli.execution.cluster.worker import Task
from dscli.layouts.slices import FileSlice
from dscli.nodes.shares import number_of
from dscli.nodes.stream import Epoch, Stream
from dscli.operations.read import Read
from dscli.reading.reader import OpenedInputs, Selection
from dscli.reports.check.check import Extras, Scan, scan
from dscli.reports.check.findings import Findings
from dscli.reports.check.images import ImageCheck
from dscli.reports.check.inputs import FileCheck, values_of
from dscli.reports.statistics.gathering import Gatherer
from dscli.schema.profile import EMPTY_PROFILE, Profile


@dataclass(frozen=True)
class CheckedRead(Read):
    """Opens the inputs as `check` does, to be read past their faults."""

    locks: tuple[str, ...] = ()
    checks: list[FileCheck] = field(default_factory=list, init=False, compare=False)

    reads_pieces = False  # salvage and a lock's digest need each file whole

    def build(self, *before: Stream) -> Stream:
        selected, files = self.opened()
        self.checks[:] = [FileCheck(each.file) for each in selected.own]
        for each in self.checks:
            each.take(files[each.file], self.options)
        hashed = bool(self.locks)
        return values_of(self.checks, self.config, self.options, hashed, self.settings, Findings())

    def take(self, checks: Sequence[FileCheck]) -> None:
        """The files as `check` has opened them."""
        files = {each.file: each.opened for each in checks if each.opened}
        slices = list(map(FileSlice, files))
        self.keep_opened(OpenedInputs(Selection(slices, slices, ordered=False), files))


class _Scanned(NamedTuple):
    scan: Scan
    findings: Findings
    files: list[tuple[Findings, int, str | None]]
    """Each file's faults, records and digest."""
    images: ImageCheck | None
    statistics: bytes


def check(
    require: Sequence[str],
    checks: list[FileCheck],
    findings: Findings,
    extras: Extras,
    dispatcher: Dispatcher,
) -> Scan:
    by_source: Counter[int] = Counter()
    profile: Profile | None = EMPTY_PROFILE
    unread = (each for each in checks if each.opened)
    images, gatherer = extras

    def merged(found: _Scanned) -> _Scanned:
        if gatherer:
            gatherer.merge(found.statistics)
        return found._replace(statistics=b"")

    work = partial(_scan, require, images.fields if images else set(), gatherer is not None)
    for found in dispatcher.over_shares("check", work, dispatcher.last_sizes(), merged):
        if images and found.images:
            images.absorb(found.images)
        by_source.update(found.scan.by_source)
        findings.absorb(found.findings)
        profile = profile and found.scan.profile and joined_profile(profile, found.scan.profile)
        for result, file in zip(found.files, unread, strict=False):
            file.findings, file.records, file.sha256 = result
        if not found.scan.is_whole:  # one machine would have stopped here
            break
    inward = dispatcher.phases.inward
    return Scan(inward.counts(by_source), profile and inward.profile(profile), found.scan.is_whole)


def _scan(
    require: Sequence[str], image_fields: set[str], gathers: bool, epoch: Epoch, task: Task
) -> _Scanned:
    findings, outward = Findings(), task.phases.outward
    stream = task.phases.last
    images = ImageCheck(image_fields) if image_fields else None
    gatherer = Gatherer(stream) if gathers else None
    by_source, profile, is_whole = scan(stream, require, findings, epoch, Extras(images, gatherer))
    checks = []
    if isinstance(read := task.phases.read, CheckedRead):
        files = task.phases.steps.reads[0]()[number_of(epoch)]
        checks = read.checks[files.start : files.stop]
    return _Scanned(
        Scan(outward.counts(by_source), profile and outward.profile(profile), is_whole),
        findings,
        [(each.findings, each.records, each.sha256) for each in checks],
        images,
        gatherer.saved() if gatherer else b"",
    )
