"""`zip`: record i of each input becomes one record."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches, coalesced, rows_before_error
from dscli.batch.codec import VALUES
from dscli.nodes.positions import Alignment
from dscli.nodes.projection import projected
from dscli.nodes.stream import PerPartition, Stream, Task, merged
from dscli.operations.base import Operation, Scope
from dscli.operations.lists.pad_marks import joined_marks, marks_of, with_marks
from dscli.runtime.errors import ExpectationError, TypeConflictError, UsageError
from dscli.schema.nodes import conformer, rounding
from dscli.schema.types import BARE_NAME, LOOSE, Type, list_of, struct
from dscli.schema.unify import MissingFieldError, unify


@dataclass(frozen=True)
class Zip(Operation):
    shortest: bool = False
    stack: int | None = None
    keep: tuple[str, ...] = ()
    """The only fields to pair, so that those which are left out cannot clash."""

    scope = Scope.EXCHANGE
    pairs = True

    def build(self, *streams: Stream) -> Stream:
        if self.keep:
            wanted = [*self.keep, BARE_NAME]
            streams = tuple(projected(stream.values(wanted), wanted) for stream in streams)
        return _zipped(streams, self.shortest, self.stack)


def _zipped(streams: Sequence[Stream], shortest: bool, stack: int | None) -> Stream:
    if len(streams) < 2:
        raise UsageError("zip needs at least two inputs")
    if stack not in (None, 0, -1):
        raise UsageError(f"--stack is 0 or -1, not {stack}")
    names = [f"input {at} ({name_of(each, 'the stream')})" for at, each in enumerate(streams, 1)]
    inputs = [stream.values() for stream in streams]
    if stack is None:
        combine = kernel.merge_records(stream.label for stream in streams)
        schema = merged_type(streams, names)
    else:
        common, settings = _common_type(streams, names), streams[0].settings
        fitted = rounding(common, settings.float32)
        inputs = [
            each
            if each.schema == common
            else each.map(conformer(fitted, "adopt", source=each.schema))
            for each in inputs
        ]
        combine = kernel.stack_values(stack == -1)
        schema = _stacked_type(common, len(streams), stack)
    finite = {
        name: stream.count
        for name, stream in zip(names, streams, strict=True)
        if not stream.endless
    }
    counts = {name: count for name, count in finite.items() if count is not None}
    if not shortest and len(set(counts.values())) > 1:
        short, long = min(counts, key=counts.__getitem__), max(counts, key=counts.__getitem__)
        raise _unequal(short, counts[short], f"{long} has {counts[long]}")
    is_certain = counts and (len(counts) == len(finite) or not shortest)

    alignment = Alignment(inputs)

    def work(task: Task, *inputs: Stream) -> Batches:
        own = task.among(len(inputs))
        sides = [alignment.batches(own, *each) for each in enumerate(inputs)]
        return coalesced(_bundles(sides, names, shortest, alignment.start(task)))

    node = PerPartition(tuple(inputs), work, needs=alignment.needs)
    count = min(counts.values()) if is_certain else None
    pairs = merged(inputs, node, codec=VALUES, count=count, endless=not finite, dataset=None)
    return pairs.map(combine, schema=schema)


def name_of(stream: Stream, otherwise: str) -> str:
    files = stream.files
    return files[0].path + " and the rest" * (len(files) > 1) if files else otherwise


def _unequal(short: str, count: int, other: str) -> ExpectationError:
    return ExpectationError(
        f"the inputs differ in length: {short} ran out after {count} records, "
        f"but {other}; --shortest stops there"
    )


def _bundles(inputs: list[Batches], names: list[str], shortest: bool, paired: int) -> Batches:
    with ExitStack() as stack:
        sources = [stack.enter_context(closing(batches)) for batches in inputs]
        held = [PAUSE] * len(inputs)
        while True:
            for position, source in enumerate(sources):
                while not held[position] and (rows := next(source, None)) is not None:
                    held[position] = rows
                    if not rows:
                        yield PAUSE
                if shortest and not held[position]:
                    return
            lengths = list(map(len, held))
            if not any(lengths):
                return
            if not (count := min(lengths)):
                longest = names[lengths.index(max(lengths))]
                raise _unequal(names[lengths.index(0)], paired, f"{longest} has more")
            yield from rows_before_error(kernel.bundle_across, [rows[:count] for rows in held])
            held = [rows[count:] for rows in held]
            paired += count


def merged_type(streams: Sequence[Stream], names: list[str]) -> Type:
    fields: dict[str, Type] = {}
    owners: dict[str, str] = {}
    for stream, name in zip(streams, names, strict=True):
        for key, field in (
            {stream.label: stream.schema} if stream.schema.is_bare else stream.schema.fields
        ).items():
            if key in fields:
                raise TypeConflictError(
                    f"both {owners[key]} and {name} have it; name them with NAME=INPUT", field=key
                )
            fields[key], owners[key] = field, name
    is_open = any(stream.schema.kind == "loose" or stream.schema.open for stream in streams)
    marks = joined_marks(marks_of(stream.schema) for stream in streams)
    return with_marks(struct(fields, open=is_open), marks)


def _common_type(streams: Sequence[Stream], names: list[str]) -> Type:
    common = streams[0].schema
    for stream, name in zip(streams[1:], names[1:], strict=True):
        try:
            common = unify(common, stream.schema, (names[0], name))
        except MissingFieldError as error:
            advice = "--stack needs the same fields in every input, and so the same NAME or none"
            raise TypeConflictError(f"{error.problem}; {advice}", field=error.field) from None
    return common


def _stacked_type(node: Type, count: int, axis: int) -> Type:
    if node.kind == "loose" or node.element.kind == "json" or node.optional:
        return LOOSE
    if node.kind == "struct":
        fields = {name: _stacked_type(child, count, axis) for name, child in node.children}
        return replace(node, hints=()).with_fields(fields)
    if axis == -1 and node.kind == "list":
        return node.with_item(_stacked_type(node.item, count, axis))
    return list_of(node, count)
