"""A Parquet file's row groups, in batches that are small once decoded."""

import atexit
from collections.abc import Iterator
from math import ceil
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dscli.formats.arrow import snappy, thrift
from dscli.formats.arrow.batching import widened
from dscli.formats.arrow.chunks import BYTE_ARRAY, CODECS, FIXED_LEN_BYTE_ARRAY, Chunks
from dscli.kernel import longest_entry
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.threads import await_idle

BUFFER_BYTES = BATCH_BYTES // 4
"""For each column that is not read at once."""
_MOST_ROWS = 16384
_FEW_ROWS = 64
_WIDTHS = np.array([1.0, 4, 8, 8, 4, 8, 8, 8])
"""By physical type."""
_PAGE_HEADER_BYTES = 64
_WORST_CASE = 64
"""How many times its size a batch would have, if each value were as long as it could be."""
_LIKELY = 16
"""How many times smaller it is kept where that may well be so."""

# pyarrow aborts the process if Python exits while a thread is in it.
atexit.register(await_idle, "read", "decode", "encode")


def leaves_of(array: pa.Array) -> Iterator[pa.Array]:
    """In the order of Parquet's columns."""
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    if isinstance(array, pa.StructArray):
        for at in range(array.type.num_fields):
            yield from leaves_of(array.field(at))
    elif array.type.num_fields:
        yield from leaves_of(array.values)
    else:
        yield array


def read_group(
    reader: pq.ParquetReader, number: int, leaves: list[int], rows: int
) -> Iterator[pa.RecordBatch]:
    """In batches of `rows`."""
    if leaves:
        yield from reader.iter_batches(rows, [number], leaves, False)
        return
    count = reader.metadata.row_group(number).num_rows  # pyarrow would make every batch at once
    for start in range(0, count, _MOST_ROWS):
        yield pa.record_batch({"": pa.nulls(min(_MOST_ROWS, count - start))}).select([])


class RowGroups:
    def __init__(self, file: IO[bytes], chunks: Chunks) -> None:
        self._file, self._chunks = file, chunks
        self.metadata = chunks.metadata

    def reader(self, whole_chunks: bool = False, **options: Any) -> pq.ParquetReader:
        """With `whole_chunks` it reads each column of a group at once, which spares a copy."""
        return pq.ParquetFile(
            self._file,
            metadata=self.metadata,
            buffer_size=0 if whole_chunks else BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
            **options,
        ).reader

    def decompressed(
        self, number: int, leaves: list[int], most: int, **options: Any
    ) -> pq.ParquetReader | None:
        """A quicker reader, which has only that group, if its columns take up to `most` bytes."""
        if file := snappy.decompressed(self._file, self._chunks, number, leaves, most):
            return pq.ParquetFile(pa.BufferReader(file), pre_buffer=False, **options).reader
        return None

    def batch_rows(self, number: int, leaves: list[int], size: int) -> int:
        """The footer has only encoded sizes, where a null or a repeated value is almost free."""
        count = self.metadata.row_group(number).num_rows
        try:
            chunks = self._chunks[number][leaves]
            widths = _WIDTHS[chunks["type"]]
            for at in np.flatnonzero(chunks["type"] == FIXED_LEN_BYTE_ARRAY):
                widths[at] = self.metadata.schema.column(leaves[at]).length
        except LookupError:
            return _FEW_ROWS  # the read will tell of the damage
        for name in "size", "values":
            chunks[name] = np.maximum(chunks[name], 0)
        decoded = 1 + np.maximum(chunks["size"], chunks["values"] * widths).sum()
        repeating = chunks[(chunks["type"] == BYTE_ARRAY) & (chunks["has_dictionary"] == 1)]
        most = min(_MOST_ROWS * max(1, size // BATCH_BYTES), count)
        rows = min(widened(size, len(leaves)) * count // decoded, most)
        room = _WORST_CASE * min(size, BATCH_BYTES)
        worst = 1 + (repeating["values"] * repeating["size"].astype(float)).sum()
        if worst * rows > room * count:
            share = room // max(1, len(repeating))
            worst = 1 + sum(self._repeated_size(each, share) for each in repeating)
        batches = ceil(count / max(1, min(rows, room * count // worst)))
        return max(1, ceil(count / max(1, batches)))  # alike, since a short one would become rows

    def _repeated_size(self, chunk: Any, room: int) -> int:
        """What to allow for a chunk whose dictionary's longest entry may stand in every row.

        It is 0 if all that repeats fits the `room`. pyarrow would hash every entry to show them,
        so the dictionary, which is the first page, is read here.
        """
        values, stored = int(chunk["values"]), int(chunk["size"])
        try:
            self._file.seek(int(chunk["dictionary_offset"] or chunk["data_offset"]))
            header = thrift.Reader(start := self._file.read(_PAGE_HEADER_BYTES))
            header.skip(thrift.STRUCT, {1: "type", 2: "size", 3: "stored", 7: {1: "entries"}})
            _, size, packed, entries = (mark.value for mark in header.marks)
            if size <= stored and packed <= chunk["stored"]:
                # Only a categorical's dictionary has unused entries, and it is read undecoded.
                repeats = values - entries if entries <= values else values
                if repeats * size <= room:
                    return 0
                page = start[header.at :] + self._file.read(max(0, header.at + packed - len(start)))
                if codec := chunk["codec"]:
                    longest = longest_entry(pa.decompress(page[:packed], size, CODECS[codec]))
                else:
                    longest = longest_entry(page[:packed])
                if repeats * longest <= room:
                    return 0
                # More than indices follows it if the writer gave it up, as few values repeated.
                return values * longest * (1 if stored - size > 8 * values else _LIKELY)
        except (pa.ArrowException, OSError, ValueError, LookupError):
            pass  # if it is damaged, the read will say so after the sound rows
        return values * min(stored, 1024) * _LIKELY
