"""Runs a plan on this machine."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from dscli.nodes.look import GLANCE, WHOLE, Look
from dscli.nodes.replay import made_once
from dscli.nodes.stream import Stream
from dscli.operations.base import Operation
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.write_options import WriteOptions

if TYPE_CHECKING:
    from dscli.reports.check.check import Scanner
    from dscli.reports.check.findings import CheckReport
    from dscli.reports.count import Count
    from dscli.reports.inspect.sampling import Sample
    from dscli.reports.statistics.drift import DriftCheck
    from dscli.reports.statistics.gathering import Gatherer

Result = TypeVar("Result")


def _applied(operation: Operation, inputs: Sequence[Stream]) -> Stream:
    with translate_errors():
        stream = operation.build(*(replace(each, typed=None) for each in inputs))
    if operation.is_costly and not stream.typed:  # which keeps its results itself
        stream = made_once(stream)
    return stream.reordered(operation.name) if operation.reorders else stream


def apply(operation: Operation, *inputs: Stream) -> Stream:
    """If a use learns more of the inputs' types, the stream's `typed` builds it anew."""
    if not any(each.typed for each in inputs):
        return _applied(operation, inputs)
    try:
        stream = _applied(operation, inputs)
    except TypeConflictError:  # it may need a type that only the records can tell
        below = _look_below(operation, Look(stored=True))
        stream = _applied(operation, [for_use(each, below) for each in inputs])

    def typed(look: Look) -> Stream | None:
        learnt = [each.typed and each.typed(_look_below(operation, look)) for each in inputs]
        if not any(learnt):
            return stream.typed(look) if stream.typed else None
        known = (replace(new or old, typed=None) for new, old in zip(learnt, inputs, strict=True))
        return for_use(apply(operation, *known), look)

    return replace(stream, typed=typed)


def _look_below(operation: Operation, look: Look) -> Look:
    name = operation.name
    has_count = name in ("take", "head", "mix") and vars(operation)["count"] is not None
    is_repeated_read = isinstance(operation, Read) and operation.options.repeat != 1
    repeats = name == "repeat" or is_repeated_read or (name == "mix" and has_count)
    named = (*look.named, *(operation.fields or ()))
    return Look(look.whole and not has_count, look.stored, named, look.repeats or repeats)


def for_use(stream: Stream, look: Look) -> Stream:
    """With the types that only its records can tell. It may run a user's function."""
    return (stream.typed and stream.typed(look)) or stream


def changed(stream: Stream, change: Callable[[Stream], Stream]) -> Stream:
    """For a change that is no operation."""
    typed = stream.typed

    def retyped(look: Look) -> Stream | None:
        learnt = typed(look) if typed else None
        return learnt and change(learnt)

    return replace(change(stream), typed=typed and retyped)


def build(plan: Plan) -> Stream:
    """Opens the start of every file, and checks every argument."""
    return apply(plan.operation, *map(build, plan.inputs))


def with_documents(*streams: Stream) -> AbstractContextManager[None]:
    """The block is a run, which commits the files that the stages write."""
    if not (documents := [each for stream in streams for each in stream.documents]):
        return nullcontext()
    from dscli.writing.document import committing

    return committing(documents)


def _look_for_output(stream: Stream, options: WriteOptions) -> Look:
    """It checks the output first, since a look may take as long as the run."""
    from dscli.storage.commit import Commit
    from dscli.writing.writer import prepared_destination

    destination = prepared_destination(stream, options, Commit(stream.settings.note))
    format = destination.format
    is_streamed = destination.in_place and format.keeps_loose and format.streams
    return Look(whole=not is_streamed, stored=not (format.is_text and format.keeps_loose))


class Executor:
    """A subclass may do the writing, counting and scanning elsewhere."""

    counts_by_file = False
    """Whatever the plan, a worker's count is the sum of its files'."""

    def __init__(self, plan: Plan, stream: Stream | None = None) -> None:
        """`stream` is the plan's, if it has been built already."""
        self.plan = plan
        if stream:
            self.built = stream

    @cached_property
    def built(self) -> Stream:
        """For what needs no record."""
        return build(self.plan)

    @cached_property
    def stream(self) -> Stream:
        return for_use(self.built, GLANCE)

    def whole(self) -> Stream:
        """For a use that reads every record, and stores or reports their types."""
        return for_use(self.built, WHOLE)

    def with_plan(self, plan: Plan) -> "Executor":
        """One that runs in the same place."""
        return Executor(plan)

    def write(self, options: WriteOptions) -> list[str]:
        if options.append:
            from dscli.writing.append import append as write
        else:
            from dscli.writing.writer import write

        stream = self.built
        try:
            if stream.typed:
                stream = for_use(stream, _look_for_output(stream, options))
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
        streams = [self.whole(), *(other.whole() for other in others)]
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

        with with_documents(stream := self.whole()):
            report = check_stream(stream, require, self.scanner(require), drift, images)
            for document in () if report.ok else stream.documents:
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
