"""Runs a plan on this machine."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from dscli.operations.base import Operation
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.write_options import WriteOptions
from dscli.stream.replay import made_once
from dscli.stream.stream import Stream

if TYPE_CHECKING:
    from dscli.reports.check.check import Scanner
    from dscli.reports.check.findings import CheckReport
    from dscli.reports.count import Count
    from dscli.reports.inspect.sampling import Sample
    from dscli.reports.statistics.drift import DriftCheck
    from dscli.reports.statistics.gathering import Gatherer

Result = TypeVar("Result")


def apply(operation: Operation, *inputs: Stream) -> Stream:
    with translate_errors():
        stream = operation.build(*inputs)
    if operation.is_costly:
        stream = made_once(stream)
    return stream.reordered(operation.name) if operation.reorders else stream


def build(plan: Plan) -> Stream:
    """Opens the start of every file, and checks every argument."""
    return apply(plan.operation, *map(build, plan.inputs))


def with_documents(*streams: Stream) -> AbstractContextManager[None]:
    """The block is a run, which commits the files that the stages write."""
    if not (documents := [each for stream in streams for each in stream.documents]):
        return nullcontext()
    from dscli.writing.document import committing

    return committing(documents)


class Executor:
    """A subclass may do the writing, counting and scanning elsewhere."""

    counts_by_file = False
    """Whatever the plan, a worker's count is the sum of its files'."""

    def __init__(self, plan: Plan, stream: Stream | None = None) -> None:
        """`stream` is the plan's, if it has been built already."""
        self.plan = plan
        if stream:
            self.stream = stream

    @cached_property
    def stream(self) -> Stream:
        return build(self.plan)

    def with_plan(self, plan: Plan) -> "Executor":
        """One that runs in the same place."""
        return Executor(plan)

    def write(self, options: WriteOptions) -> list[str]:
        if options.append:
            from dscli.writing.append import append as write
        else:
            from dscli.writing.writer import write

        stream = self.stream
        try:
            with with_documents(stream):
                return [file.path for file in write(stream, options) if file.path]
        finally:
            for forget in stream.recordings:
                forget()

    @contextmanager
    def reporting(
        self, name: str, report: Callable[..., Result], *others: "Executor"
    ) -> Iterator[Result]:
        """What `report` makes of this stream and the others'. It may read them inside the block."""
        streams = [self.stream, *(other.stream for other in others)]
        with with_documents(*streams):
            yield report(*streams)

    def count(self, fast: bool) -> "Count":
        from dscli.reports.count import count_records

        with with_documents(self.stream):
            return count_records(self.stream, fast=fast)

    def sample(self, whole: bool, gatherer: "Gatherer | None") -> "Sample":
        """For `inspect`. The `gatherer` sees every value that is read."""
        from dscli.reports.inspect.sampling import take_sample

        return take_sample(self.stream, whole, gatherer.observe if gatherer else None)

    def scanner(self, require: Sequence[str], locks: list[str] | None = None) -> "Scanner | None":
        """What reads records for `check`, if not this process. Stored files come with `locks`."""
        return None

    def check(
        self, require: Sequence[str], drift: "DriftCheck | None" = None, images: bool = False
    ) -> "CheckReport":
        from dscli.reports.check.check import check_stream

        with with_documents(self.stream):
            report = check_stream(self.stream, require, self.scanner(require), drift, images)
            for document in () if report.ok else self.stream.documents:
                document.clear()
            return report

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
        from dscli.reports.check.check import check_files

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
        scanner = self.scanner(require, [path for path in (lock, write_lock) if path])
        inputs = read.paths, read.config, read.options, read.settings
        with translate_errors():
            return check_files(*inputs, require, lock, write_lock, force, scanner, drift, images)
