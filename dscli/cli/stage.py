"""One stage of a command line, as its command sees it."""

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from dscli.api.dataset import Dataset
from dscli.api.request import ReadRequest
from dscli.cli.terminal import TerminalReporter
from dscli.runtime.errors import UsageError
from dscli.runtime.write_options import WriteOptions

if TYPE_CHECKING:
    from dscli.reports.check.check import Scanner


@dataclass(frozen=True)
class Stage:
    command: str
    arguments: dict[str, Any]
    """The command's own options."""
    request: ReadRequest
    write: WriteOptions
    reporter: TerminalReporter
    before: Dataset | None = None
    """The stream so far."""
    earlier: tuple["Stage", ...] = ()
    """The stages that made it."""
    scanner: "Scanner | None" = None
    """With --cluster, what reads the files for `check`."""
    counts_by_file: ClassVar[bool] = False
    """They treat each record on its own, so a worker's count is the sum of its files'."""

    def with_stdin(self) -> "Stage":
        """A first stage with no inputs reads stdin."""
        if self.request.inputs:
            return self
        if os.isatty(0):
            raise UsageError(
                f"{self.command} has no input: name a file, pipe data in, or give - to type it"
            )
        return replace(self, request=replace(self.request, inputs=["-"]))

    def with_every_split(self) -> "Stage":
        """For commands that only look, a TFDS folder needs no --split."""
        options = replace(self.request.options, every_split=True)
        return replace(self, request=replace(self.request, options=options))

    def dataset(self) -> Dataset:
        return self.request.together(self.before)

    def datasets(self) -> list[Dataset]:
        return self.request.each(self.before)
