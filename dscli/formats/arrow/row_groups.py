"""A Parquet file's row groups, in batches that are small once decoded."""

import atexit
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from dscli.batch.batches import drained
from dscli.formats.arrow import thrift
from dscli.formats.arrow.batching import widened
from dscli.kernel import longest_entry
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.threads import await_idle

_MOST_ROWS = 16384
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
_DICTIONARY_PAGE, _PAGE_HEADER_BYTES = 2, 64
_WORST_CASE = 64
"""How many times its size a batch would have, if each value were as long as it could be."""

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
    reader: pq.ParquetReader, number: int, leaves: list[int], rows: Callable[[], int]
) -> Iterator[pa.RecordBatch]:
    """One row, and then batches of `rows`, which may look at the metadata of these columns.

    If that is damaged, pyarrow raises an error from a read, but aborts the process from a look.
    """
    if not leaves:  # pyarrow would make every batch at once, each of one row
        count = reader.metadata.row_group(number).num_rows
        for start in range(0, count, _MOST_ROWS):
            yield pa.record_batch({"": pa.nulls(min(_MOST_ROWS, count - start))}).select([])
        return
    batches = reader.iter_batches(1, [number], leaves, False)
    if (first := next(batches, None)) is not None:
        yield first
        reader.set_batch_size(rows())
        yield from batches


def first_two_joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A batch of one row costs later stages as much as a small row group does."""
    held: list[pa.RecordBatch] = []
    try:
        held += islice(batches, 2)
    except Exception:
        yield from held
        raise
    if len(held) == 2 and held[1].num_rows > 1 and held[1].num_columns:
        with suppress(pa.ArrowException):  # some dictionaries do not join
            held = [pa.concat_batches(held)]
    yield from drained(held)
    yield from batches


class RowGroups:
    def __init__(self, file: IO[bytes], metadata: pq.FileMetaData) -> None:
        self._file = file
        self.metadata = metadata

    def reader(self, **options: Any) -> pq.ParquetReader:
        return pq.ParquetFile(
            self._file,
            metadata=self.metadata,
            buffer_size=BATCH_BYTES // 4,
            pre_buffer=False,
            page_checksum_verification=True,
            **options,
        ).reader

    def batch_rows(self, number: int, leaves: list[int], size: int) -> int:
        """The footer has only encoded sizes, where a null or a repeated value is almost free."""
        group = self.metadata.row_group(number)
        decoded, repeating = 1, []
        for leaf in leaves:
            column = group.column(leaf)
            kind = column.physical_type
            stored, values = max(0, column.total_uncompressed_size), max(0, column.num_values)
            width = _WIDTHS.get(kind, 8)
            if kind == "FIXED_LEN_BYTE_ARRAY":
                width = self.metadata.schema.column(leaf).length
            decoded += max(stored, values * width)
            if kind == "BYTE_ARRAY" and any(
                name.endswith("_DICTIONARY") for name in column.encodings
            ):
                repeating.append((column, values, stored))
        rows = min(
            widened(size, len(leaves)) * group.num_rows // decoded, _MOST_ROWS, group.num_rows
        )
        room = _WORST_CASE * size * group.num_rows
        # Small batches cost less than reading a large dictionary twice, until they are very small.
        is_large = sum(stored for _, _, stored in repeating) > BATCH_BYTES // 2
        safe = room // (1 + sum(values * stored for _, values, stored in repeating))
        if repeating and safe < (max(1, rows // 16) if is_large else rows):
            room, worst = room // 16, 1
            for column, values, stored in repeating:
                matters = values * stored * len(repeating) * max(1, rows) > room
                worst += values * (self._longest_entry(column, stored) if matters else stored)
            safe = room // worst
        return int(max(1, min(rows, safe)))

    def _longest_entry(self, column: pq.ColumnChunkMetaData, at_most: int) -> int:
        """Of its dictionary, which is its first page. pyarrow would hash every entry to show it."""
        try:
            self._file.seek(column.dictionary_page_offset or column.data_page_offset)
            header = thrift.Reader(start := self._file.read(_PAGE_HEADER_BYTES))
            header.skip(thrift.STRUCT, {1: "type", 2: "size", 3: "stored"})
            kind, size, stored = (mark.value for mark in header.marks)
            if (
                kind == _DICTIONARY_PAGE
                and size <= at_most
                and stored <= column.total_compressed_size
            ):
                page = start[header.at :] + self._file.read(max(0, header.at + stored - len(start)))
                if (codec := column.compression) != "UNCOMPRESSED":
                    codec = "lz4_raw" if codec == "LZ4" else codec
                    return longest_entry(pa.decompress(page[:stored], size, codec))
                return longest_entry(page[:stored])
        except (pa.ArrowException, OSError, ValueError, LookupError):
            pass  # if it is damaged, the read will say so after the sound rows
        return min(at_most, 1024)
