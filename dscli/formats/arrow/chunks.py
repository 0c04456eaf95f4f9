"""What a Parquet footer says of each column chunk.

It is parsed here, since pyarrow aborts the process if it is asked about a damaged one.
"""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from dscli.formats.arrow.stitching import MAGIC
from dscli.formats.arrow.thrift import STRUCT, list_header, varint
from dscli.kernel import skip_thrift

# The numbers of parquet.thrift.
BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY = 6, 7
CODECS = {1: "snappy", 2: "gzip", 4: "brotli", 5: "lz4_raw", 6: "zstd", 7: "lz4_raw"}
_ROW_GROUPS, _COLUMNS, _METADATA, _ENCODINGS = 4, 1, 3, 2
_PLAIN_DICTIONARY, _RLE_DICTIONARY = 2, 8
_FIELDS = {
    "has_dictionary": _ENCODINGS,
    "type": 1,
    "codec": 4,
    "values": 5,
    "size": 6,
    "stored": 7,
    "data_offset": 9,
    "dictionary_offset": 11,
}
_NAMES = list(_FIELDS)
_CHUNK = np.dtype([(name, np.int64) for name in _FIELDS])
_PATHS = [(_COLUMNS,), *((_COLUMNS, _METADATA, number) for number in _FIELDS.values())]
"""The first marks where a column starts."""


class Chunks:
    """`chunks[number]` has an item for each column of a row group. Damage raises LookupError."""

    def __init__(self, metadata: pq.FileMetaData) -> None:
        self.metadata = metadata
        metadata.write_metadata_file(file := io.BytesIO())
        self.footer = file.getvalue()[len(MAGIC) : -8]
        self._starts = self._marks(0, [(_ROW_GROUPS,)])[1][:, 1].tolist()
        self._starts += [self._marks(last, [])[0] for last in self._starts[-1:]]

    def _marks(self, start: int, paths: list[Any]) -> tuple[int, Any]:
        stop, marks = skip_thrift(self.footer, start, STRUCT, paths)
        return stop, np.frombuffer(marks, np.int64).reshape(-1, 4)

    def __getitem__(self, number: int) -> Any:
        paths, _, _, numbers = self._marks(self._starts[number], _PATHS)[1].T
        columns = np.cumsum(paths == 0) - 1
        table = np.zeros((columns[-1] + 1, len(_PATHS)), np.int64)
        table[columns, paths] = numbers
        chunks = table[:, 1:].copy().view(_CHUNK)[:, 0]
        is_coded = (numbers == _PLAIN_DICTIONARY) | (numbers == _RLE_DICTIONARY)
        chunks["has_dictionary"] = 0  # it had the last of the list of encodings
        chunks["has_dictionary"][columns[(paths == 1) & is_coded]] = 1
        return chunks

    @property
    def shared_size(self) -> int:
        """Of all in the footer but its row groups."""
        return int(len(self.footer) - self._starts[-1] + self._starts[0])

    def size_of_footer(self, number: int) -> int:
        return int(self.shared_size + self._starts[number + 1] - self._starts[number])

    def footer_of(self, number: int, changes: Mapping[int, Mapping[str, int]]) -> bytes:
        """For a file of that group alone, with new numbers for some of its columns."""
        count, at, column = len(self._starts) - 1, self._starts[number], -1
        parts = [self.footer[: self._starts[0] - len(list_header(count))], list_header(1)]
        for path, start, stop, _ in self._marks(at, _PATHS)[1].tolist():
            if not path:
                column += 1
            elif (new := changes.get(column, {}).get(_NAMES[path - 1])) is not None:
                parts += self.footer[at:start], varint(2 * new)
                at = stop
        rest = self.footer[at : self._starts[number + 1]], self.footer[self._starts[-1] :]
        return b"".join([*parts, *rest])
