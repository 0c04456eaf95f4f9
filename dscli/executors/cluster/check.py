"""`check`: workers read, and the client adds up what they found."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from dscli.executors.cluster.dispatcher import Dispatcher
from dscli.executors.cluster.exchange import Partition
from dscli.executors.cluster.profiles import joined_profile
from dscli.executors.cluster.sizing import Files
from dscli.executors.cluster.worker import Task
from dscli.operations.read import Read
from dscli.reports.check.check import Scan, open_inputs, scan
from dscli.reports.check.findings import Findings
from dscli.reports.check.survey import FileSurvey
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.stream.stream import Epoch, Share, Stream


@dataclass(frozen=True)
class SurveyedRead(Read):
    """Opens the inputs as `check` does, to be read past their faults."""

    locks: tuple[str, ...] = ()
    surveys: list[FileSurvey] = field(default_factory=list, init=False, compare=False)

    def build(self, *before: Stream) -> Stream:
        stream, surveys = open_inputs(
            self.paths, self.config, self.options, list(self.locks), self.settings, Findings()
        )
        self.surveys[:] = [each for each in surveys if each.opened]
        return stream


class _Scanned(NamedTuple):
    scan: Scan
    findings: Findings
    files: list[tuple[Findings, int, str | None]]
    """Each surveyed file's faults, records and digest."""


def check(
    require: Sequence[str], surveys: list[FileSurvey], findings: Findings, dispatcher: Dispatcher
) -> Scan:
    by_source: Counter[int] = Counter()
    profile: Profile | None = EMPTY_PROFILE
    unread = (each for each in surveys if each.opened)
    for found in dispatcher.over_shares(
        "check", partial(_scan, require), dispatcher.last_phase, dispatcher.last_shares()
    ):
        by_source.update(found.scan.by_source)
        findings.absorb(found.findings)
        profile = profile and found.scan.profile and joined_profile(profile, found.scan.profile)
        for result, survey in zip(found.files, unread, strict=False):
            survey.findings, survey.records, survey.sha256 = result
        if not found.scan.is_whole:  # one machine would have stopped here
            break
    inward = dispatcher.phases.inward
    return Scan(inward.counts(by_source), profile and inward.profile(profile), found.scan.is_whole)


def _scan(require: Sequence[str], phase: int, share: Files | Partition, task: Task) -> _Scanned:
    findings, outward = Findings(), task.phases.outward
    epoch = Epoch(share=Share(0, None, task.searches))
    by_source, profile, is_whole = scan(task.stream(phase, share), require, findings, epoch)
    read = task.phases.read
    surveys = (
        read.surveys[share.start : share.stop]
        if isinstance(read, SurveyedRead) and isinstance(share, Files)
        else []
    )
    return _Scanned(
        Scan(outward.counts(by_source), profile and outward.profile(profile), is_whole),
        findings,
        [(each.findings, each.records, each.sha256) for each in surveys],
    )
