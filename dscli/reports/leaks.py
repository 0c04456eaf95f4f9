"""`overlap --ngrams`: which texts of the second stream stand, in part, in the first."""

from collections.abc import Iterator
from functools import partial, reduce
from heapq import nsmallest
from operator import or_
from typing import NamedTuple

import numpy as np

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.kernel import Origin, Rows
from dscli.nodes.aggregate import Aggregate, aggregate
from dscli.nodes.exchange import broadcast
from dscli.nodes.stream import Stream, Task
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import BATCH_BYTES


class Leaks(NamedTuple):
    left_records: int
    left_matched: int
    right_records: int
    short_texts: int
    right_bits: int
    """One for each right record, set if it has a match."""
    examples: dict[int, tuple[str, Origin, Origin]]
    """By the right record's position: the shared words, and their place on either side."""

    @property
    def leaked(self) -> int:
        return self.right_bits.bit_count()


def find_leaks(left: Stream, right: Stream, length: int, limit: int) -> Aggregate[Leaks]:
    """For two streams of words. A second that outgrows memory costs more passes over the first."""

    def add_up(found: list[Leaks]) -> Leaks:
        first = {at: each for own in reversed(found) for at, each in own.examples.items()}
        return found[0]._replace(
            left_records=sum(own.left_records for own in found),
            left_matched=sum(own.left_matched for own in found),
            right_bits=reduce(or_, (own.right_bits for own in found)),
            examples=dict(sorted(first.items())[:limit]),
        )

    return aggregate([left, broadcast(right)], partial(_search, length, limit), add_up)


def _search(length: int, limit: int, task: Task, left: Stream, right: Stream) -> Leaks:
    matched, leaked = _Bits(), _Bits()
    examples: dict[int, tuple[str, Origin, Origin]] = {}
    position = start = short_texts = 0
    with translate_errors(), right.open() as texts_to_index:
        for index, texts, is_last in _indexes(texts_to_index, length, left.settings.memory):
            first: list[tuple[int, Origin, str]] = []
            position = 0
            with left.open(task._replace(replay=not is_last)) as batches:
                for words in batches:
                    flags, leaks = index.find_leaks(words)
                    matched.set(position + np.flatnonzero(np.frombuffer(flags, np.uint8)))
                    position += len(words)
                    if leaks:
                        leaked.set(start + np.array([number for number, _, _ in leaks]))
                        first = nsmallest(limit - len(examples), first + leaks)
            for number, at, shared in first:
                examples[start + number] = shared.strip(), at, texts.origin(number)
            start += len(texts)
            short_texts += kernel.count_short_texts(texts, length)
    return Leaks(position, int(matched).bit_count(), start, short_texts, int(leaked), examples)


def _indexes(
    batches: Batches, length: int, memory: int
) -> Iterator[tuple[kernel.NgramIndex, Rows, bool]]:
    held: list[Rows] = []
    index, size = kernel.NgramIndex(length), 0
    for words in filter(None, batches):
        if index.held + size > max(BATCH_BYTES, memory // 2):
            yield index, kernel.join_rows(held), False
            index, held, size = kernel.NgramIndex(length), [], 0
        index.add(words)
        held.append(words)
        size += words.footprint
    yield index, kernel.join_rows(held), True


class _Bits:
    def __init__(self) -> None:
        self._bytes = np.zeros(0, np.uint8)

    def __int__(self) -> int:
        return int.from_bytes(self._bytes.data, "little")

    def set(self, positions: np.ndarray) -> None:
        if len(positions) and (size := positions.max() // 8 + 1) > len(self._bytes):
            self._bytes = np.pad(self._bytes, (0, 2 * size - len(self._bytes)))
        np.bitwise_or.at(self._bytes, positions // 8, (1 << positions % 8).astype(np.uint8))
