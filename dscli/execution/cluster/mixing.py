"""The partitions of an `Interleave`. Each turn depends on all before it, but on no record.

So its own work runs on stand-ins, which only say whose they are, under any keys that it looks at.
One task stores that order, and each partition then fetches the run that it needs of each input.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from dscli.batch.batches import Batches, MixedBatches, packed
from dscli.batch.sorting import sorted_by_key
from dscli.execution.cluster.division import Division, Stage
from dscli.execution.cluster.files import Partitions
from dscli.execution.cluster.sizing import partition_count
from dscli.kernel import (
    Rows,
    key_by_numbers,
    key_by_rows,
    keys_of,
    rows_from_fixed,
    rows_from_list,
    strip_keys,
)
from dscli.nodes.positions import Positions
from dscli.nodes.stream import NO_FIELDS, Node, Stream, Task
from dscli.nodes.unions import Interleave
from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.settings import Reporter, Settings

_AT_ONCE = 1 << 16


class StoredKeys(Node):
    """The keys of an input, which the pass that counts it keeps for the stand-ins."""


def surveys_of(node: Interleave) -> tuple[Positions, ...]:
    """The positions of each input, or of its stored keys."""

    def stored_keys(stream: Stream) -> Stream:
        keys = stream.map(lambda keyed: keys_of(keyed, 0), NO_FIELDS)
        return keys.derive(StoredKeys((keys,), fields=NO_FIELDS, one_to_one=True))

    return tuple(Positions.of(stored_keys(each) if node.by_keys else each) for each in node.inputs)


class InterleaveDivision(Stage[Interleave]):
    """It `needs` the `surveys_of` its inputs."""

    def _lengths(self, epoch: int) -> list[int]:
        return [each.value(Task(epoch))[-1] for each in list[Any](self.node.needs)]

    def _turns(self, epoch: int, settings: Settings) -> Iterator[np.ndarray]:
        inputs = enumerate(zip(self.node.needs, self._lengths(epoch), strict=True))
        stand_ins = [
            _stand_in(survey.inputs[0], epoch, at, length, settings)
            for at, (survey, length) in inputs
        ]
        for rows in packed(self.node.work(Task(), *stand_ins)):
            yield np.frombuffer(rows.joined(), "<u4")

    def _tally(self, turns: np.ndarray) -> np.ndarray:
        return np.bincount(turns, minlength=len(self.node.inputs)).astype("<i8")

    def _cuts(self, epoch: int) -> tuple[list[int], list[int]]:
        """Where each partition starts, and its size."""
        return self.runner.known(self.node, "cuts", epoch, partial(self._draw_ahead, epoch))

    def _draw_ahead(self, epoch: int) -> tuple[list[int], list[int]]:
        Division.prepare(self, epoch)
        node, size = self.node, 0
        turns = self._turns(epoch, node.inputs[0].settings)
        taken = sum(map(self._tally, turns), np.zeros(len(node.inputs), "<i8")).tolist()
        for at, length in enumerate(self._lengths(epoch)):
            if taken[at] > length and self.runner.plan_of(node).inputs[node.numbers[at]].varies:
                raise UsageError(
                    f"with --cluster, mix --count cannot repeat input {node.numbers[at] + 1}, "
                    "whose epochs may differ; repeat it often enough beforehand"
                )
            size += sum(self.of(node.inputs[at]).sizes(epoch)) * taken[at] // (length or 1)
        count = max(1, min(sum(taken), partition_count(size, 1, self.runner.client.slots)))
        return [sum(taken) * n // count for n in range(count + 1)], [size // count] * count

    def scatter(self, epoch: int) -> Partitions:
        count, job = len(self.sizes(epoch)), (self.job(), Task(epoch))
        return Partitions(self.runner.perform("scatter", self.node, [job], [0]), count)

    def cut(self, task: Task) -> Iterator[tuple[int, Rows]]:
        """For each partition: what each input has given before it, and then its turns."""
        quiet = replace(self.node.inputs[0].settings, reporter=Reporter(), strict=False)
        upcoming = self._turns(task.epoch, quiet)
        taken, held = np.zeros(len(self.node.inputs), "<i8"), np.zeros(0, "<u4")
        for number, (start, stop) in enumerate(pairwise(self._cuts(task.epoch)[0])):
            yield number, rows_from_list([taken.tobytes()])
            while start < stop:
                held = held if len(held) else next(upcoming)
                own, held = held[: stop - start], held[stop - start :]
                taken, start = taken + self._tally(own), start + len(own)
                yield number, rows_from_list([own.tobytes()])

    def sizes(self, epoch: int) -> Sequence[int]:
        return self._cuts(epoch)[1]

    def counts(self, epoch: int) -> Sequence[int] | None:
        return [stop - start for start, stop in pairwise(self._cuts(epoch)[0])]

    def partition(self, task: Task, number: int) -> MixedBatches:
        with (
            closing(self._placed(task, number)) as keyed,
            closing(sorted_by_key(keyed, self.node.inputs[0].settings)) as ranked,
        ):
            yield from map(strip_keys, ranked)

    def _placed(self, task: Task, number: int) -> Batches:
        stored = b"".join(rows.joined() for rows in packed(super().partition(task, number)))
        before = np.frombuffer(stored, "<i8", len(self.node.inputs))
        turns = np.frombuffer(stored, "<u4", offset=before.nbytes)
        for at, length in enumerate(self._lengths(task.epoch)):
            stream, positions = self.node.inputs[at], list[Any](self.node.needs)[at]
            places, position = np.flatnonzero(turns == at), int(before[at])
            while len(places):  # once for each epoch
                position %= length
                stop = min(position + len(places), length)
                for rows in positions.between(task, stream, position, stop):
                    rows = strip_keys(rows) if self.node.by_keys else rows
                    yield key_by_numbers(rows, places[: len(rows)].tobytes())
                    places = places[len(rows) :]
                    position += len(rows)
                if position < stop:
                    raise StorageError("the inputs changed while they were being read")


def _stand_in(stream: Stream, epoch: int, number: int, count: int, settings: Settings) -> Stream:
    def blanks(size: int) -> Rows:
        return rows_from_fixed(number.to_bytes(4, "little") * size, 4, size, 0, 0, 0)

    def source(task: Task) -> Batches:
        if isinstance(stream.node, StoredKeys):
            with stream.open(Task(epoch)) as batches:
                yield from (key_by_rows(blanks(len(keys)), keys) for keys in batches)
        else:
            yield from (blanks(min(_AT_ONCE, left)) for left in range(count, 0, -_AT_ONCE))

    return stream.with_source(source, count=count, steady=True, settings=settings)
