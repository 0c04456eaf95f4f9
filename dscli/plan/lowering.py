"""Lowers a plan's operations to nodes, which checks their arguments and settles what is known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from dscli.nodes.look import Look
from dscli.nodes.store import stored
from dscli.nodes.stream import LOCAL, Node, Runner, Stream
from dscli.operations.base import Operation
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.origins import translate_errors

Finish: TypeAlias = Callable[[Operation, Sequence[Stream], Stream], Stream]
"""It gets an operation, its inputs and its stream, and may fit the new nodes for one run."""


def build(plan: Plan, runner: Runner = LOCAL, finishes: Iterator[Finish] | None = None) -> Stream:
    """Opens the start of every file, and checks every argument. `finishes` follow the `walk`."""
    inputs = [build(each, runner, finishes) for each in plan.inputs]
    return apply(
        plan.operation, *inputs, runner=runner, finish=next(finishes) if finishes else None
    )


def named(root: Node, operation: str) -> Node:
    """Tells the new nodes which operation they are of."""
    for node in root.walk(lambda node: node.operation):
        node.operation = operation
    return root


def _applied(
    operation: Operation, inputs: Sequence[Stream], runner: Runner, finish: Finish | None
) -> Stream:
    given = {"runner": runner} if isinstance(operation, Read) else {}
    with translate_errors():
        if isinstance(operation, Read) and operation.settings.cluster is not None:
            operation.keep_opened(operation.opened())  # workers are sent what is found
        stream = operation.build(*(replace(each, typed=None) for each in inputs), **given)
    if operation.is_costly and not stream.typed:  # which keeps its results itself
        stream = stored(stream)
    if finish:
        stream = finish(operation, inputs, stream)
    named(stream.node, operation.name)
    return stream.reordered(operation.name) if operation.reorders else stream


def apply(
    operation: Operation, *inputs: Stream, runner: Runner = LOCAL, finish: Finish | None = None
) -> Stream:
    """If a use learns more of the inputs' types, the stream's `typed` builds it anew."""
    if not any(each.typed for each in inputs):
        return _applied(operation, inputs, runner, finish)
    try:
        stream = _applied(operation, inputs, runner, finish)
    except TypeConflictError:  # it may need a type that only the records can tell
        below = _look_below(operation, Look(stored=True))
        stream = _applied(operation, [for_use(each, below) for each in inputs], runner, finish)

    def typed(look: Look) -> Stream | None:
        learnt = [each.typed and each.typed(_look_below(operation, look)) for each in inputs]
        if not any(learnt):
            return stream.typed(look) if stream.typed else None
        known = (replace(new or old, typed=None) for new, old in zip(learnt, inputs, strict=True))
        return for_use(apply(operation, *known, runner=runner, finish=finish), look)

    return replace(stream, typed=typed)


def _look_below(operation: Operation, look: Look) -> Look:
    fields, repeats = (*look.named, *(operation.fields or ())), operation.epochs != 1
    whole = look.whole and not operation.stops_early
    return look._replace(whole=whole, named=fields, repeats=look.repeats or repeats)


def looks_in(plan: Plan, look: Look) -> list[Look]:
    """What a use of the plan allows each of its operations, in the order of its `walk`."""
    below = _look_below(plan.operation, look)
    return [*(each for inner in plan.inputs for each in looks_in(inner, below)), look]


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
