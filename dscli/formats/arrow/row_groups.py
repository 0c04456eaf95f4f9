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

    def reader(self, whole_chunks: bool = False, **options: Any) -> pq.ParquetReader:
        """With `whole_chunks` it reads each column of a group at once, which spares a copy."""
        return pq.ParquetFile(
            self._file,
            metadata=self.metadata,
            buffer_size=0 if whole_chunks else BATCH_BYTES // 4,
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
        most = min(_MOST_ROWS * max(1, size // BATCH_BYTES), group.num_rows)
        rows = min(widened(size, len(leaves)) * group.num_rows // decoded, most)
        room = _WORST_CASE * min(size, BATCH_BYTES)
        worst = 1 + sum(values * stored for _, values, stored in repeating)
        if worst * rows > room * group.num_rows:
            share = room // max(1, len(repeating))
            worst = 1 + sum(self._repeated_size(*each, share) for each in repeating)
        return int(max(1, min(rows, room * group.num_rows // worst)))

    def _repeated_size(
        self, column: pq.ColumnChunkMetaData, values: int, stored: int, room: int
    ) -> int:
        """What to allow for a chunk whose dictionary's longest entry may stand in every row.

        It is 0 if all that repeats fits the `room`. pyarrow would hash every entry to show them,
        so the dictionary, which is the first page, is read here.
        """
        try:
            self._file.seek(column.dictionary_page_offset or column.data_page_offset)
            header = thrift.Reader(start := self._file.read(_PAGE_HEADER_BYTES))
            header.skip(thrift.STRUCT, {1: "type", 2: "size", 3: "stored", 7: {1: "entries"}})
            _, size, packed, entries = (mark.value for mark in header.marks)
            if size <= stored and packed <= column.total_compressed_size:
                # Only a categorical's dictionary has unused entries, and it is read undecoded.
                repeats = values - entries if entries <= values else values
                if repeats * size <= room:
                    return 0
                page = start[header.at :] + self._file.read(max(0, header.at + packed - len(start)))
                if (codec := column.compression) != "UNCOMPRESSED":
                    codec = "lz4_raw" if codec == "LZ4" else codec
                    longest = longest_entry(pa.decompress(page[:packed], size, codec))
                else:
                    longest = longest_entry(page[:packed])
                if repeats * longest <= room:
                    return 0
                # More than indices follows it if the writer gave it up, as few values repeated.
                return values * longest * (1 if stored - size > 8 * values else _LIKELY)
        except (pa.ArrowException, OSError, ValueError, LookupError):
            pass  # if it is damaged, the read will say so after the sound rows
        return values * min(stored, 1024) * _LIKELY
