"""Runs a plan to its goal: files that are written, or a report."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from dscli.nodes.aggregate import Aggregate
from dscli.nodes.look import GLANCE, WHOLE, Look
from dscli.nodes.stream import Stream
from dscli.operations.read import Read
from dscli.plan.lowering import build, for_use
from dscli.plan.optimizer import optimized, optimized_stream
from dscli.plan.plan import Plan
from dscli.reports.count import Count, counting
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.write_options import WriteOptions

if TYPE_CHECKING:
    from dscli.execution.accounts.instruments import Instruments
    from dscli.layouts.destination import WrittenFile
    from dscli.reports.check.findings import CheckReport
    from dscli.reports.statistics.drift import DriftCheck

Result = TypeVar("Result")
Report: TypeAlias = Callable[..., Aggregate[Result]]
"""It gets the stream of each plan. It must pickle, since a cluster's workers call it too."""


def with_documents(*streams: Stream) -> AbstractContextManager[None]:
    """The block is a run, which commits the files that the stages write."""
    if not (documents := [each for stream in streams for each in stream.documents]):
        return nullcontext()
    from dscli.writing.document import committing

    return committing(documents)


def look_for_output(stream: Stream, options: WriteOptions) -> Look:
    """It checks the output first, since a look may take as long as the run."""
    from dscli.storage.commit import Commit
    from dscli.writing.writer import prepared_destination

    destination = prepared_destination(stream, options, Commit(stream.settings.note))
    format = destination.format
    is_streamed = destination.in_place and format.keeps_loose and format.streams
    return Look(whole=not is_streamed, stored=not (format.is_text and format.keeps_loose))


class Executor:
    """On this machine. A subclass may `write` and do the `reporting` elsewhere."""

    counts_by_file = False
    """Whatever the plan, a worker's count is the sum of its files'."""
    instruments: "Instruments | None" = None
    documents: Callable[[Stream], Sequence[Any]] = staticmethod(lambda stream: ())
    """The run's own, beside those of its stages."""

    def __init__(self, plan: Plan, stream: Stream | None = None) -> None:
        """`stream` is the plan's, if it has been built already."""
        self.plan = plan
        if stream:
            self.built = stream

    @cached_property
    def built(self) -> Stream:
        """For what needs no record."""
        return build(self.plan, finishes=self.instruments.finishes() if self.instruments else None)

    @cached_property
    def stream(self) -> Stream:
        return optimized_stream(for_use(self.built, GLANCE))

    def whole(self) -> Stream:
        """For a use that reads every record, and stores or reports their types."""
        return optimized_stream(for_use(self.built, WHOLE))

    def with_plan(self, plan: Plan) -> "Executor":
        """One that runs in the same place."""
        return Executor(plan)

    def write(self, options: WriteOptions) -> "list[WrittenFile]":
        if options.append:
            from dscli.writing.append import append as write
        else:
            from dscli.writing.writer import write

        stream = self.built
        try:
            if stream.typed:
                stream = for_use(stream, look_for_output(stream, options))
            with with_documents(stream := self._with_own_documents(stream)):
                return write(optimized_stream(stream), options)
        finally:
            for forget in stream.recordings:
                forget()

    def _with_own_documents(self, stream: Stream) -> Stream:
        return replace(stream, documents=(*stream.documents, *self.documents(stream)))

    @contextmanager
    def reporting(
        self, name: str, report: Report[Result], *others: "Executor", look: Look = WHOLE
    ) -> Iterator[Result]:
        """The value of the report. Inside the block, that may go on reading."""
        streams = [for_use(each.built, look) for each in (self, *others)]
        with translate_errors(), with_documents(*streams):
            yield optimized(report(*streams)).value()

    def report(
        self, name: str, report: Report[Result], *others: "Executor", look: Look = WHOLE
    ) -> Result:
        with self.reporting(name, report, *others, look=look) as result:
            return result

    def count(self, fast: bool) -> Count:
        if self.built.endless:
            return Count(None, [], [])
        return self.report("count", partial(counting, fast=fast), look=GLANCE)

    def check(
        self, require: Sequence[str], drift: "DriftCheck | None" = None, images: bool = False
    ) -> "CheckReport":
        from dscli.reports.check.check import check_stream
        from dscli.reports.check.scanning import scanning

        report = partial(scanning, require=require, drift=drift, images=images)
        with self.reporting("check", report) as scanned:
            return check_stream(scanned)

    def check_files(
        self,
        require: Sequence[str],
        lock: str | None,
        write_lock: str | None,
        force: bool,
        drift: "DriftCheck | None" = None,
        images: bool = False,
    ) -> "CheckReport":
        """For a plan that is one read. It goes on after each fault."""
        from dscli.operations.checked_read import CheckedRead
        from dscli.reports.check.check import check_files
        from dscli.reports.check.scanning import Scanned, compiled, scanning

        read = self.plan.operation
        assert isinstance(read, Read)
        if force and write_lock is None:
            raise UsageError("--force needs --write-lock")
        if "" in (lock, write_lock):
            raise UsageError("the lock's name is empty")
        read.with_config(input_context=None).require_plain("check")
        if read.options.repeat != 1 or read.config.add_tfds_id:
            raise UsageError(
                "check reads files as stored; put --repeat or --add-tfds-id on a stage before it"
            )
        compiled(require)  # a mistyped one is told before any file is opened
        inputs = read.paths, read.config, read.options, read.settings

        def scan(*opened: Any) -> Scanned:
            checked = Plan(CheckedRead(*inputs, False, bool(lock or write_lock), *opened))
            report = partial(scanning, require=require, drift=drift, images=images)
            return self.with_plan(checked).report("check", report)

        with translate_errors():
            return check_files(*inputs, lock, write_lock, force, scan)
