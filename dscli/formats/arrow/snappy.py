"""Decompresses a row group's pages for pyarrow, whose own Snappy takes nearly twice as long.

The result is a Parquet file of that one group. Whatever is amiss is left for pyarrow to find.
"""

import struct
from typing import IO, Any

import cramjam
import pyarrow as pa
from isal.isal_zlib import crc32

from dscli.formats.arrow.chunks import Chunks
from dscli.formats.arrow.stitching import MAGIC
from dscli.formats.arrow.thrift import STRUCT, varint
from dscli.kernel import skip_thrift

_SNAPPY, _VERSION_2 = 1, 3
_LEAST_CHUNK = 64 << 10
"""On average, to repay the Python that runs for each."""
_LEAST_FOOTERS = 16
"""How many times the size of the schema and metadata, which are parsed anew for each group."""
# The ids in parquet.thrift of a page's type, two sizes and checksum. A page of version 2 has the
# sizes of its levels, which are never compressed, and tells whether the rest is.
_PAGE = [(1,), (2,), (3,), (4,), (8, 5), (8, 6), (8, 7)]
_TYPE, _SIZE, _STORED, _CRC, _DEFINITIONS, _REPETITIONS, _IS_COMPRESSED = range(len(_PAGE))


def decompressed(
    file: IO[bytes], chunks: Chunks, number: int, leaves: list[int], most: int
) -> pa.Buffer | None:
    """Only these columns can be read from it. Their checksums have been verified."""
    try:
        own = chunks[number][leaves]
        size = sum(own["size"].tolist())
        least = max(_LEAST_CHUNK * len(leaves), _LEAST_FOOTERS * chunks.shared_size)
        if not least <= size <= most or (own["codec"] != _SNAPPY).any():
            return None
        # The footer's numbers grow, and so do the pages' headers.
        buffer = pa.allocate_buffer(size + size // 16 + 2 * chunks.size_of_footer(number))
        out, changes = memoryview(buffer).cast("B"), {}
        out[: (at := len(MAGIC))] = MAGIC
        for leaf, chunk in zip(leaves, own, strict=True):
            stored = _pages(_bytes_of(file, chunk, 2 * most), out[at:])
            changes[leaf] = {
                "codec": 0,
                "stored": stored,
                "data_offset": at,
                "dictionary_offset": 0,
            }
            at += stored
        footer = chunks.footer_of(number, changes)
        ending = footer + len(footer).to_bytes(4, "little") + MAGIC
        out[at : at + len(ending)] = ending
        return buffer.slice(0, at + len(ending))
    except (LookupError, ValueError, cramjam.DecompressionError):
        return None


def _bytes_of(file: IO[bytes], chunk: Any, most: int) -> bytes:
    start = int(min(filter(None, (chunk["dictionary_offset"], chunk["data_offset"]))))
    if not (0 < (size := int(chunk["stored"])) <= most and 0 < start <= file.seek(0, 2) - size):
        raise ValueError("a column lies outside the file")
    file.seek(start)
    return file.read(size)


def _pages(chunk: bytes, out: memoryview) -> int:
    """Gives how many bytes it wrote."""
    data, start, at = memoryview(chunk), 0, 0
    while start < len(data):
        body, found = skip_thrift(data, start, STRUCT, _PAGE)
        marks: dict[int, Any] = {path: rest for path, *rest in struct.iter_unpack("4Q", found)}
        numbers = {path: number for path, (_, _, number) in marks.items()}
        size, page = numbers[_SIZE], data[body : body + numbers[_STORED]]
        if len(page) != numbers[_STORED] or size > len(out) - at:
            raise ValueError("a page is too large")
        if _CRC in numbers and numbers[_CRC] % 2**32 != crc32(page):
            raise ValueError("a page fails its checksum")
        before, after, _ = marks[_STORED]
        plain = numbers.get(_DEFINITIONS, 0) + numbers.get(_REPETITIONS, 0)
        plain = plain if numbers.get(_IS_COMPRESSED, 1) else len(page)
        is_of_its_type = (_DEFINITIONS in marks) == (numbers[_TYPE] == _VERSION_2)
        if plain > min(size, len(page)) or not is_of_its_type:
            raise ValueError("a page's levels do not fit it")
        head = b"".join([data[start:before], varint(2 * size), data[after:body], page[:plain]])
        out[at : at + len(head)] = head
        at, size = at + len(head), size - plain
        if size and cramjam.snappy.decompress_raw_into(page[plain:], out[at : at + size]) != size:
            raise ValueError("a page has another size than it declares")
        start, at = body + len(page), at + size
    return at
