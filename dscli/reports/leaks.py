"""`overlap --ngrams`: which texts of the second stream stand, in part, in the first."""

from collections.abc import Iterator
from heapq import nsmallest

import numpy as np

from dscli import kernel
from dscli.kernel import Origin, Rows
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import BATCH_BYTES
from dscli.stream.stream import Batches, Epoch, Stream


class Leaks:
    """For two streams of words. A second that outgrows memory costs more passes over the first."""

    def __init__(self, left: Stream, right: Stream, length: int, limit: int) -> None:
        self.left_records = self.right_records = self.leaked = self.short_texts = 0
        self.examples: list[tuple[str, Origin, Origin]] = []
        """The shared words, and their place on either side."""
        self._matched = np.zeros(0, np.uint8)
        """A bit for each left record."""
        self._left, self._length, self._limit = left, length, limit
        with translate_errors(), right.open() as batches:
            for index, texts, is_last in self._indexes(batches):
                self._search(index, texts, Epoch(replay=not is_last))

    @property
    def left_matched(self) -> int:
        return int.from_bytes(self._matched.data, "little").bit_count()

    def _indexes(self, batches: Batches) -> Iterator[tuple[kernel.NgramIndex, Rows, bool]]:
        held: list[Rows] = []
        index, size = kernel.NgramIndex(self._length), 0
        for words in filter(None, batches):
            if index.held + size > max(BATCH_BYTES, self._left.settings.memory // 2):
                yield index, kernel.join_rows(held), False
                index, held, size = kernel.NgramIndex(self._length), [], 0
            index.add(words)
            held.append(words)
            size += words.footprint
        yield index, kernel.join_rows(held), True

    def _search(self, index: kernel.NgramIndex, texts: Rows, epoch: Epoch) -> None:
        first: list[tuple[int, Origin, str]] = []
        position = 0
        with self._left.open(epoch) as batches:
            for words in batches:
                flags, leaks = index.find_leaks(words)
                self._mark(position + np.flatnonzero(np.frombuffer(flags, np.uint8)))
                position += len(words)
                self.leaked += len(leaks)
                if leaks:
                    first = nsmallest(self._limit - len(self.examples), first + leaks)
        self.examples += [(words.strip(), at, texts.origin(number)) for number, at, words in first]
        self.left_records = position
        self.right_records += len(texts)
        self.short_texts += kernel.count_short_texts(texts, self._length)

    def _mark(self, positions: np.ndarray) -> None:
        if len(positions) and (size := positions[-1] // 8 + 1) > len(self._matched):
            self._matched = np.pad(self._matched, (0, 2 * size - len(self._matched)))
        np.bitwise_or.at(self._matched, positions // 8, (1 << positions % 8).astype(np.uint8))
