"""A look at a stream's first records on their way through, for what its type does not tell."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TypeVar

from dscli.batch.batches import Batches, held_back, limited
from dscli.batch.steps import apply_steps
from dscli.kernel import Rows, join_rows
from dscli.nodes.profiling import profile_rows
from dscli.nodes.stream import PASSED_ON, Node, Stream, Task
from dscli.runtime.errors import DscliError
from dscli.schema.profile import Profile

Seen = TypeVar("Seen")
_SAMPLE = 1000
_HOLD_BYTES = 16 << 20


@dataclass(eq=False)
class Watch(Node):
    """Passes every record on, but may hold the first ones back to judge or learn from them.

    Before anything but the whole stream is read, `look_ahead` must have shown it the start.
    """

    watch: Callable[[Batches], Batches]
    only_checks: bool = False
    """Nothing depends on it."""

    def execute(self, task: Task) -> Batches:
        with self.inputs[0].open(task) as batches:
            yield from self.watch(batches)

    def look_ahead(self, start: Batches) -> None:
        with closing(start), closing(self.watch(rows for rows in start if rows)) as watched:
            next(watched, None)


def watched(
    stream: Stream, watch: Callable[[Batches], Batches], only_checks: bool = False
) -> Stream:
    """`watch` may read only such fields as the nodes above it need."""
    return stream.derive(Watch((stream,), watch, only_checks, fields=PASSED_ON, one_to_one=True))


def with_peek(stream: Stream, look: Callable[[Profile], None]) -> Stream:
    """The same stream. `look` is called once, before a record goes on; a pipe is not waited for."""
    return _with_look(stream, lambda first: profile_rows(first, stream.codec), look)


def with_first_rows(stream: Stream, look: Callable[[Rows], None]) -> Stream:
    """As `with_peek`, with the values themselves."""

    def values(first: Batches) -> Rows:
        return apply_steps([stream.codec.decoder()], join_rows(filter(None, first)))[0]

    return _with_look(stream, values, look)


def _with_look(
    stream: Stream, summary: Callable[[Batches], Seen], look: Callable[[Seen], None]
) -> Stream:
    has_looked, wanted = False, 1 if stream.endless else _SAMPLE

    def watch(batches: Batches) -> Batches:
        nonlocal has_looked
        count = size = 0

        def is_enough(rows: Rows) -> bool:
            nonlocal count, size
            count, size = count + len(rows), size + rows.footprint
            is_paused = stream.live and count > 0 and not rows
            return count >= wanted or size >= _HOLD_BYTES or is_paused

        if not has_looked:
            held, batches = held_back(batches, is_enough)
            seen = None
            with suppress(DscliError):  # the stage that decodes the record will report it
                seen = summary(limited(held, _SAMPLE)) if count else None
            if seen:
                look(seen)
            has_looked = True
        yield from batches

    return watched(stream, watch)
