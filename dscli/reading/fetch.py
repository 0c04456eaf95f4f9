"""Runs one read: opens the slices in order, reads them ahead, and interleaves them."""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from copy import copy
from functools import partial
from itertools import islice

from dscli.batch.batches import MixedBatches, coalesced, packed
from dscli.batch.columns import Batch
from dscli.batch.pushdown import EVERYTHING, Pushdown
from dscli.layouts.slices import FileSlice
from dscli.nodes.inputs import FileRun
from dscli.nodes.scan import FileRange
from dscli.nodes.stream import Task
from dscli.reading.cache import Autocache
from dscli.reading.config import ReadConfig
from dscli.reading.interleave import Reader, interleave
from dscli.reading.opening import OpenFile
from dscli.reading.order import reading_order
from dscli.reading.pieces import read_piece
from dscli.reading.prefetch import ReadAhead, as_they_come
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import Settings
from dscli.runtime.threads import MOST_THREADS, shared_pool

_READ_AHEAD_BYTES = 24 << 20
_DECODE_AHEAD_BYTES = 128 << 20
_SMALLEST_CHUNK = 1 << 14
_DEEPEST = 4
_WIDEST_CYCLE = 10_000


class Fetcher:
    """The reader of a `Scan`."""

    _pushdown = EVERYTHING

    def __init__(
        self,
        slices: Sequence[tuple[OpenFile, FileSlice]],
        config: ReadConfig,
        cycle: int,
        capped: bool,
        settings: Settings,
        is_decoded: bool,
    ) -> None:
        """Columns stand for values, so they are passed on only if its rows are those."""
        self._is_decoded = is_decoded
        self._slices = slices
        self._config = config
        self._capped = capped
        self._settings = settings
        self._cycle = cycle if config.repeat_filenames else max(1, min(cycle, len(slices)))
        if self._cycle > max(len(slices), _WIDEST_CYCLE):
            raise UsageError(f"with --repeat-filenames, --cycle-length is at most {_WIDEST_CYCLE}")
        parallel = config.num_parallel_calls_for_interleave_files or settings.threads
        self._parallel = min(parallel, MOST_THREADS)
        self._width = max(self._cycle, min(self._parallel, len(slices)))
        sizes = [file.info.size for file, _ in slices]
        self._size = sum(filter(None, sizes))
        self._is_size_known = None not in sizes and not config.repeat_filenames
        self._cache = Autocache(self._size)

    @property
    def is_steady(self) -> bool:
        """Every epoch has the same order, and may come from memory."""
        return self._config.try_autocache and self._cache.may_fit and not self._config.shuffle_files

    def narrowed(self, pushdown: Pushdown) -> "Fetcher":
        other = copy(self)
        other._pushdown = pushdown
        other._cache = Autocache(self._size)
        return other

    def _read_ahead(self, task: Task) -> tuple[int, int]:
        """The size of a chunk, and how many each file may have ready."""
        config, settings = self._config, self._settings
        budget = min(_READ_AHEAD_BYTES, settings.in_flight(task.width) // 2) // self._width
        fitting = min(settings.batch_bytes(task.width), max(_SMALLEST_CHUNK, budget))
        size = min(config.override_buffer_size or fitting, 1 << 30)
        return size, 0 if config.skip_prefetch else min(_DEEPEST, max(1, budget // size))

    def in_order(self, epoch: int) -> list[tuple[OpenFile, FileSlice]]:
        return [self._slices[at] for at in reading_order(len(self._slices), self._config, epoch)]

    def runs(self) -> tuple[FileRun, ...]:
        def batches(position: int) -> MixedBatches:
            size, room = self._read_ahead(Task())[0], self._room(Task())
            with translate_errors():
                yield from self._read(position, size, False, room)

        return tuple(
            FileRun(file.info, file.count_of(wanted, check=True), partial(batches, position))
            for position, (file, wanted) in enumerate(self._slices)
        )

    def __call__(self, task: Task, part: FileRange | None = None) -> MixedBatches:
        if not (self._cache or part):
            self._settings.reporter.expect(self._size if self._is_size_known else None)
        changed, size = threading.Condition(), self._settings.batch_bytes(task.width) // 2
        cycle = 1 if part else self._cycle
        with closing(self._open_in_order(task, part, changed)) as readers:
            if self._config.deterministic:
                yield from coalesced(
                    interleave(readers, cycle, self._config.interleave_block_length), size
                )
            else:
                ahead = (reader for reader in readers if isinstance(reader, ReadAhead))
                yield from coalesced(as_they_come(ahead, self._width, changed), size)

    def _room(self, task: Task) -> int:
        """What each file may hold besides, to decode ahead."""
        room = min(_DECODE_AHEAD_BYTES, self._settings.in_flight(task.width) // 2)
        return 0 if self._config.skip_prefetch else room // self._width

    def _read(self, position: int, chunk_size: int, keep: bool, room: int = 0) -> MixedBatches:
        file, wanted = self._slices[position]
        return file.read(
            wanted,
            chunk_size,
            keep=keep,
            check=self._config.assert_cardinality,
            capped=self._capped,
            room=room,
            pushdown=self._pushdown,
        )

    def _open_in_order(
        self, task: Task, part: FileRange | None, changed: threading.Condition
    ) -> Generator[Reader, None, None]:
        """Starts on slices early, if more may be read at once than are interleaved."""
        config, cache = self._config, self._cache
        chunk_size, depth = self._read_ahead(task)
        room = max(1, depth) * max(chunk_size, _SMALLEST_CHUNK)
        repeats = task.repeats or config.repeat_filenames
        needs_rows = not self._is_decoded or (self._cycle > 1 and not part)
        empty: set[int] = set()

        def batches(position: int) -> MixedBatches:
            read: Iterable[Batch] | None
            if (read := cache.get(position)) is None:
                if part and part.piece:
                    file, _ = self._slices[position]
                    whole = partial(self._read, position, chunk_size, keep=False)
                    read = read_piece(file, part.piece, chunk_size, whole, self._pushdown)
                else:
                    read = self._read(
                        position, chunk_size, task.replay or repeats, self._room(task)
                    )
                if config.try_autocache and repeats:
                    read = cache.storing(
                        position, packed(read), self._settings.memory // task.width
                    )
                elif needs_rows:
                    read = packed(read)
            is_empty = True
            for rows in read:
                is_empty = False
                yield rows
            if is_empty:
                empty.add(position)

        def start(position: int) -> Reader:
            is_live = self._slices[position][0].source.live
            needs_thread = is_live or (depth and self._parallel > 1)
            if config.deterministic and (cache.get(position) is not None or not needs_thread):
                return batches(position)
            pool = None if is_live else shared_pool("read", self._parallel)
            return ReadAhead(batches(position), pool, depth, room, changed)

        order: Iterator[int] = reading_order(len(self._slices), config, task.epoch)
        if part:
            order = islice(order, part.start, part.stop)
        extra = self._parallel - self._cycle if depth and config.deterministic else 0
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
