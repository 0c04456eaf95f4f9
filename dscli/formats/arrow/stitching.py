"""Joins Parquet files of one row group each into one file.

pyarrow encodes a file's groups one after another, and cannot move a group that it has encoded.
A group's pages hold no offsets, so only the footer changes.
"""

from dscli.formats.arrow.thrift import LIST, STRUCT, Reader, list_header, varint

MAGIC = b"PAR1"

# The ids of fields in parquet.thrift.
_NUM_ROWS, _ROW_GROUPS = 3, 4
_OFFSET, _ORDINAL = "offset", "ordinal"
_COLUMN_METADATA = {9: _OFFSET, 10: _OFFSET, 11: _OFFSET}
_ROW_GROUP = {1: {2: _OFFSET, 3: _COLUMN_METADATA}, 5: _OFFSET, 7: _ORDINAL}
_MOST_ORDINAL = 2**15 - 1


class GroupFile:
    """A file that pyarrow has just written, with at most one row group and no page index."""

    def __init__(self, file: memoryview) -> None:
        start = len(file) - 8 - int.from_bytes(file[-8:-4], "little")
        self.pages = file[len(MAGIC) : start]
        self._footer = bytes(file[start:-8])
        reader = Reader(self._footer)
        for number, kind in reader.fields():
            if number == _NUM_ROWS:
                self.head = self._footer[: reader.at]
                self.rows = reader.varint() >> 1
            elif number == _ROW_GROUPS:
                break
            else:
                reader.skip(kind)
        count, _ = reader.list_header()
        self._start = reader.at
        if count:
            reader.skip(STRUCT, _ROW_GROUP)
        self._stop, self._marks = reader.at, reader.marks
        self.tail = self._footer[reader.at :]

    def group(self, ordinal: int, shift: int) -> bytes:
        """Its entry in the footer, once its pages lie `shift` bytes later."""
        parts, at = list[bytes](), self._start
        for role, start, stop, value in self._marks:
            # An offset of 0 means none. Only encryption needs the ordinal.
            moved = value and value + shift if role == _OFFSET else min(ordinal, _MOST_ORDINAL)
            parts += self._footer[at:start], varint(2 * moved)
            at = stop
        return b"".join([*parts, self._footer[at : self._stop]])


class Stitcher:
    def __init__(self) -> None:
        self._groups: list[bytes] = []
        self._size = self._rows = 0

    def add(self, part: GroupFile) -> memoryview:
        """Gives the bytes that follow the `MAGIC`, or those of the last file."""
        if part.rows:
            self._groups.append(part.group(len(self._groups), self._size))
        self._size += len(part.pages)
        self._rows += part.rows
        return part.pages

    def ending(self, last: GroupFile) -> bytes:
        """The rest of the file, with the schema and the metadata of the `last` file."""
        size = list_header(len(self._groups))
        field = bytes([(_ROW_GROUPS - _NUM_ROWS) << 4 | LIST])
        parts = [last.head, varint(2 * self._rows), field, size, *self._groups, last.tail]
        return b"".join([*parts, sum(map(len, parts)).to_bytes(4, "little"), MAGIC])
