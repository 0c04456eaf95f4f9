"""Reads single rows of Arrow IPC. The index has an item for each record batch."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from typing import Any

import numpy as np
import pyarrow as pa

from dscli import kernel
from dscli.batch.batches import packed
from dscli.formats.arrow import ipc
from dscli.formats.base import ReadContext, Seeker
from dscli.kernel import Fault, Rows
from dscli.runtime.urls import is_url
from dscli.storage.seekable import SeekableFile
from dscli.storage.spans import Array, Index, Spans, placed, require_unchanged

_LARGEST_REMOTE_BATCH = 4 << 20
"""A row costs the download of its whole batch."""


def seeker(context: ReadContext) -> Seeker | None:
    return _Batches(context) if Spans.can_seek(context.source) else None


class _Batches(Seeker):
    """A file's batches are found by their numbers, and a stream's by their offsets."""

    item = np.dtype([("place", "<i8"), ("end", "<i8")])

    def __init__(self, context: ReadContext) -> None:
        self._context, self._source = context, context.source
        self._spans = Spans(context.source, context.number)
        self._is_remote = is_url(context.source.entry.path)
        self._is_file = ipc.is_file(context.source)
        self._ends: Array | None = None

    def _open(self) -> AbstractContextManager[Any]:
        if self._is_remote:
            file = SeekableFile(self._spans.read_at, self._source.plain_size or 0)
            return pa.PythonFile(file, mode="r")  # type: ignore[no-any-return]
        require_unchanged(self._source.entry)
        with open(self._source.entry.path, "rb") as local:  # pyarrow takes only names in UTF-8
            return pa.memory_map(f"/dev/fd/{local.fileno()}")  # type: ignore[no-any-return]

    def _batch_reader(self, file: Any) -> Callable[[int], pa.RecordBatch]:
        if self._is_file:
            return pa.ipc.open_file(file).get_batch  # type: ignore[no-any-return]
        schema = pa.ipc.open_stream(file).schema

        def at_offset(offset: int) -> pa.RecordBatch:
            file.seek(offset)
            return pa.ipc.read_record_batch(pa.ipc.read_message(file), schema)

        return at_offset

    def _places(self, file: Any) -> list[int] | None:
        """None for a stream with dictionaries, whose batches depend on what came before."""
        if self._is_file:
            return list(range(pa.ipc.open_file(file).num_record_batches))
        messages, offsets, start = pa.ipc.MessageReader.open_stream(file), [], 0
        for message in messages:
            if message.type == "dictionary":
                return None
            offsets += [start] * (message.type == "record batch")
            start = file.tell()
        return offsets if file.tell() == self._source.plain_size else None

    def scan(self, write: Callable[[Array], None]) -> int | None:
        try:
            items = self._items()
        except (pa.ArrowException, OSError):
            return None  # reading it will say what is wrong
        if items is None:
            return None
        with closing(ipc.read(self._context)) as batches:  # which validates all of it
            count = sum(map(len, batches))
        write(np.array(items, self.item))
        return count

    def _items(self) -> list[tuple[int, int]] | None:
        items, end = [], 0
        with self._open() as file:
            if (places := self._places(file)) is None:
                return None
            file.seek(0)
            whole = None if self._is_remote else file.read_buffer()
            file.seek(0)
            batch_at = self._batch_reader(file)
            for place in places:
                batch = batch_at(place)
                if not _is_cheap(batch, whole):
                    return None
                end += batch.num_rows
                items.append((place, end))
        return items

    def read(self, index: Index, records: Array) -> Rows:
        if self._ends is None:
            self._ends = np.append(0, index[np.arange(len(index))]["end"])
        numbers = np.searchsorted(self._ends, records, "right") - 1
        order = np.argsort(records, kind="stable")
        places, offsets = index[numbers]["place"], records - self._ends[numbers]
        wanted = zip(places[order].tolist(), offsets[order].tolist(), strict=True)
        with ipc.naming_errors(self._source, "Arrow data"), self._open() as file:
            batch = pa.concat_batches(list(self._slices(self._batch_reader(file), wanted)))
            if labels := self._context.header.detail.range_index:
                batch = labels.added_to(batch, records[order])
            try:
                rows = kernel.join_rows(packed(ipc.records_of(iter([batch]), self._context, 0)))
            except Fault as fault:
                fault.origin = (fault.origin[0], int(records[order[fault.origin[1]]]), 0)
                raise
            rows = kernel.take_rows(rows, np.argsort(order).data).copy()
        require_unchanged(self._source.entry)
        return placed(rows, self._context.number, records, 0)

    def _slices(
        self, batch_at: Callable[[int], pa.RecordBatch], wanted: Iterator[tuple[int, int]]
    ) -> Iterator[pa.RecordBatch]:
        columns, last, batch = self._context.header.detail.columns, -1, None
        for place, offset in wanted:
            if batch is None or place != last:
                batch, last = batch_at(place), place
                batch = batch if columns is None else batch.select(columns)
            yield batch.slice(offset, 1)


def _is_cheap(batch: pa.RecordBatch, mapped: pa.Buffer | None) -> bool:
    """Whether one row can be had without much work: it is not compressed, or else it is small."""
    if mapped is None:
        return bool(batch.get_total_buffer_size() <= _LARGEST_REMOTE_BATCH)
    buffers = (buffer for column in batch.columns for buffer in column.buffers() if buffer)
    return all(0 <= buffer.address - mapped.address < mapped.size for buffer in buffers)
