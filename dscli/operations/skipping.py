"""`--skip-bad`: the records that an operation cannot treat are left out, and told once."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any, NamedTuple, TypeAlias

from dscli.batch.batches import Batches
from dscli.kernel import Rows
from dscli.nodes.aggregate import total
from dscli.nodes.stream import Stream, Task
from dscli.runtime.origins import describe_origin
from dscli.runtime.text import counted


class Bad(NamedTuple):
    record: Rows
    """One row of values, as it came in."""
    reason: str
    name: str = ""
    """What the warning calls it, if not its place and the reason."""


Sifted: TypeAlias = Generator[Rows | Bad, None, None]


def skipping_bad(
    stream: Stream,
    work: Callable[[Task, Stream], Sifted],
    operation: str,
    noun: str,
    **changes: Any,
) -> Stream:
    """As `stream.per_partition`, for a `work` that yields each bad record among its batches."""
    told = set[str]()

    def tell(by_partition: list[tuple[int, str]]) -> None:
        skipped = sum(count for count, _ in by_partition)
        first = next((name for count, name in by_partition if count), "")
        message = f"{operation} left out {counted(skipped, noun)}: {first}"
        if skipped and message not in told:
            told.add(message)
            stream.settings.warn(message + ", ..." * (skipped > 1))

    left_out = total(stream, tell)

    def sound(task: Task, stream: Stream) -> Batches:
        skipped, first = 0, ""
        with closing(work(task, stream)) as results:
            try:
                for each in results:
                    if isinstance(each, Bad):
                        skipped, first = skipped + 1, first or each.name or _name_of(each)
                        if task.drop:
                            task.drop(each.record, each.reason)
                    else:
                        yield each
            except GeneratorExit:
                left_out.offer(task, (skipped, first))
                raise
        left_out.offer(task, (skipped, first))

    return stream.per_partition(sound, needs=[left_out], **changes)


def _name_of(bad: Bad) -> str:
    return f"{describe_origin(bad.record.origin(0))} ({bad.reason})"
