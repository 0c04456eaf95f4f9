"""Runs one read: opens the slices in order, reads them ahead, and interleaves them."""

import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice

from dscli.layouts.slices import FileSlice
from dscli.reading.cache import Autocache
from dscli.reading.config import ReadConfig
from dscli.reading.interleave import Reader, interleave
from dscli.reading.opening import OpenFile
from dscli.reading.order import reading_order
from dscli.reading.prefetch import ReadAhead, as_they_come
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.runtime.threads import shared_pool
from dscli.stream.stream import Batches, Epoch, FileRun, coalesced

_READ_AHEAD_BYTES = 24 << 20
_SMALLEST_CHUNK = 1 << 14
_DEEPEST = 4


class Fetcher:
    """The source of a stream that reads files."""

    def __init__(
        self,
        slices: Sequence[tuple[OpenFile, FileSlice]],
        config: ReadConfig,
        cycle: int,
        capped: bool,
        settings: Settings,
    ) -> None:
        self._slices = slices
        self._config = config
        self._capped = capped
        self._settings = settings
        self._cycle = cycle if config.repeat_filenames else max(1, min(cycle, len(slices)))
        self._parallel = config.num_parallel_calls_for_interleave_files or settings.threads
        self._width = max(self._cycle, self._parallel)
        budget = _READ_AHEAD_BYTES // self._width
        self._chunk_size = min(
            config.override_buffer_size or min(BATCH_BYTES, max(_SMALLEST_CHUNK, budget)), 1 << 30
        )
        self._depth = (
            0 if config.skip_prefetch else min(_DEEPEST, max(1, budget // self._chunk_size))
        )
        self._sizes = [file.info.size for file, _ in slices]
        self._cache = Autocache(sum(filter(None, self._sizes))) if config.try_autocache else None

    def runs(self) -> tuple[FileRun, ...]:
        def batches(position: int) -> Batches:
            with translate_errors():
                yield from self._read(position, keep=False)

        return tuple(
            FileRun(file.info, file.count_of(wanted, check=True), partial(batches, position))
            for position, (file, wanted) in enumerate(self._slices)
        )

    def __call__(self, epoch: Epoch) -> Batches:
        is_known = None not in self._sizes and not self._config.repeat_filenames
        self._settings.reporter.expect(sum(filter(None, self._sizes)) if is_known else None)
        changed = threading.Condition()
        with closing(self._open_in_order(epoch, changed)) as readers:
            if self._config.deterministic:
                yield from coalesced(
                    interleave(readers, self._cycle, self._config.interleave_block_length)
                )
            else:
                ahead = (reader for reader in readers if isinstance(reader, ReadAhead))
                yield from coalesced(as_they_come(ahead, self._width, changed))

    def _read(self, position: int, keep: bool) -> Batches:
        file, wanted = self._slices[position]
        check = self._config.assert_cardinality
        return file.read(wanted, self._chunk_size, keep=keep, check=check, capped=self._capped)

    def _open_in_order(
        self, epoch: Epoch, changed: threading.Condition
    ) -> Generator[Reader, None, None]:
        """Starts on slices early, if more may be read at once than are interleaved."""
        config = self._config
        repeats = epoch.repeats or config.repeat_filenames
        empty: set[int] = set()

        def batches(position: int) -> Batches:
            read = partial(self._read, position, keep=epoch.replay or repeats)
            is_empty = True
            for rows in self._cache.read(position, read, repeats) if self._cache else read():
                is_empty = False
                yield rows
            if is_empty:
                empty.add(position)

        def start(position: int) -> Reader:
            if self._slices[position][0].source.live:
                return ReadAhead(batches(position), None, self._depth, changed)
            if config.deterministic and (not self._depth or self._parallel == 1):
                return batches(position)
            return ReadAhead(
                batches(position), shared_pool("read", self._parallel), self._depth, changed
            )

        order: Iterator[int] = reading_order(len(self._slices), config, epoch.number)
        if epoch.share:
            order = islice(order, epoch.share.start, epoch.share.stop)
        extra = self._parallel - self._cycle if self._depth and config.deterministic else 0
        started = deque(map(start, islice(order, max(0, extra))))
        try:
            for position in order:
                if len(empty) == len(self._slices):  # repeating nothing is nothing
                    return
                started.append(start(position))
                yield started.popleft()
            while started:
                yield started.popleft()
        finally:
            for reader in started:
                reader.close()
