"""Skips, steps, and then stops reading."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Annotated

from dscli.batch.batches import MixedBatches, limited, skipping, strided
from dscli.nodes.aggregate import total
from dscli.nodes.positions import Positions
from dscli.nodes.stream import PASSED_ON, Stream, Task
from dscli.operations.base import Operation, Scope
from dscli.runtime.errors import require_count, require_positive
from dscli.runtime.options import option
from dscli.runtime.text import counted


@dataclass(frozen=True)
class Take(Operation):
    """Skips records, steps through the rest, and then stops reading.

    Example:
        dscli take train.tfrecord --skip 1000 --step 10 -n 50

    Memory: streams.
    """

    count: Annotated[int | None, option("--count, -n N", "Stop after N. Default: all.")] = None
    skip: Annotated[int, option("--skip K", "Leave out the first K records.")] = 0
    step: Annotated[int, option("--step S", "Keep one record in every S.")] = 1

    scope = Scope.EXCHANGE
    fields = ()

    @property
    def stops_early(self) -> bool:
        return self.count is not None

    def build(self, stream: Stream) -> Stream:
        count, skip, step = self.count, self.skip, self.step
        require_count("--count", count)
        require_count("--skip", skip)
        require_positive("--step", step)

        def note(lengths: list[int]) -> None:
            if skip and sum(lengths) <= skip:
                has = counted(sum(lengths), "record")
                stream.settings.note(f"--skip {skip} leaves nothing: the input has {has}")

        positions, length = Positions.of(stream), total(stream, note)

        def work(task: Task, stream: Stream) -> MixedBatches:
            start, stop = positions.start(task), positions.stop(task)
            if stop is not None and stop <= skip:
                length.offer(task, stop - start)
                return
            before = len(range(skip, start, step))
            with closing(stream.mixed_batches(task)) as batches:
                rest = skipping(length.counting(task, batches), skip + before * step - start)
                kept = strided(rest, 0, step)
                yield from kept if count is None else limited(kept, max(0, count - before))

        return stream.per_partition(
            work,
            fields=PASSED_ON,
            needs=[positions, length],
            count=None if stream.count is None else len(range(skip, stream.count, step)[:count]),
            endless=stream.endless and count is None,
        )


@dataclass(frozen=True)
class Head(Take):
    """Gives the first 10 records: take, with a default count.

    Example:
        dscli head train.tfrecord -n 3
        dscli head chats.parquet --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct

    Memory: streams.
    """

    count: Annotated[int, option("--count, -n N", "Stop after N. Default: 10.")] = 10
    tokenizer: Annotated[
        str | None, option("--tokenizer NAME", "Show tokens as text, with ⟦the labelled part⟧.")
    ] = None

    @property
    def fields(self) -> tuple[str, ...] | None:  # type: ignore[override]
        return () if self.tokenizer is None else None

    def identity(self) -> "Head":
        if self.tokenizer is None:
            return self
        from dscli.operations.tokenize.locating import content_digest

        return replace(self, tokenizer=content_digest(self.tokenizer))

    def side_files(self) -> tuple[str, ...]:
        if self.tokenizer is None:
            return ()
        from dscli.operations.tokenize.locating import located

        return (located(self.tokenizer),)

    def with_side_file(self, path: str) -> "Head":
        return replace(self, tokenizer=path)

    def build(self, stream: Stream) -> Stream:
        taken = super().build(stream)
        if self.tokenizer is None:
            return taken
        from dscli.operations.decoding import decoded

        return decoded(taken, self.tokenizer)
