"""The read of `check`, which goes on after each fault."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dscli.layouts.slices import FileSlice
from dscli.nodes.stream import LOCAL, Runner, Stream
from dscli.operations.read import Read
from dscli.reading.reader import OpenedInputs, Selection
from dscli.reports.check.findings import Findings
from dscli.reports.check.inputs import FileCheck, values_of


@dataclass(frozen=True)
class CheckedRead(Read):
    hashed: bool = False
    checks: Sequence[FileCheck] | None = field(default=None, compare=False)
    """The files as `check` has opened them. A copy in another process makes its own."""
    findings: Findings = field(default_factory=Findings, compare=False)

    reads_pieces = False  # salvage and a lock's digest need each file whole

    def __post_init__(self) -> None:
        files = {each.file: each.opened for each in self.checks or () if each.opened}
        slices = list(map(FileSlice, files))
        self.keep_opened(OpenedInputs(Selection(slices, slices, ordered=False), files))

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "checks": None, "findings": Findings()}

    def build(self, *before: Stream, runner: Runner = LOCAL, **unused: object) -> Stream:
        if (checks := self.checks) is None:
            files = self.opened().files
            checks = list(map(FileCheck, files))
            for each in checks:
                each.take(files[each.file], self.options)
        how = self.config, self.options, self.hashed, self.settings
        return values_of(checks, *how, self.findings, runner)
