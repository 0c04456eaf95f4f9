"""Which of a Parquet file's row groups a filter would drop whole, by their statistics.

They are parsed here, since pyarrow aborts the process if it is asked for damaged ones.
"""

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import repeat
from math import inf, nan
from typing import Any

import pyarrow.parquet as pq

from dscli.batch.pushdown import Bounds, Pushdown
from dscli.formats.arrow import thrift
from dscli.schema.logical import NAT
from dscli.schema.types import FLOATS, TEXT, UNSIGNED, Type

# The ids in parquet.thrift. The deprecated min and max, whose order was undefined, are not used.
_ROW_GROUPS, _COLUMNS, _METADATA, _STATISTICS = 4, 1, 3, 12
_NULLS, _MAX, _MIN, _MAX_IS_EXACT = 3, 5, 6, 7
_I64, _BINARY = 6, 8
_CODES = {"BOOLEAN": "?", "INT32": "i", "INT64": "q", "FLOAT": "f", "DOUBLE": "d"}
_UNITS = {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_WRONG_ABOUT_TEXT = re.compile(r"parquet-cpp(-arrow)? version (\d|1[01])\.|Arrow2")
"""These gave dictionary arrays wrong bounds or null counts."""


def ruled_out(
    footer: bytes, parquet: pq.ParquetFile, schema: Type, pushdown: Pushdown
) -> Iterator[bool]:
    """For each row group, and False from then on. `schema` is that of the file's records."""
    if not pushdown.predicates:
        return repeat(False)
    fields = {name: of for each in pushdown.predicates for name, of in each.fields.items()}
    metadata, columns = parquet.metadata, {}
    for at, (name, *below) in enumerate(parquet.reader.column_paths):
        if name in fields and not below and schema.fields.get(name) == fields[name]:
            columns[name] = at, metadata.schema.column(at)

    def verdicts() -> Iterator[bool]:
        with suppress(LookupError, ValueError, RecursionError):  # the read will tell of damage
            doubts_text = _WRONG_ABOUT_TEXT.match(metadata.created_by)
            groups = _Footer(footer).row_groups({at for at, _ in columns.values()})
            for number, chunks in enumerate(groups):
                cases = {name: [None, *_values(leaf, None)] for name, leaf in fields.items()}
                for name, (at, column) in columns.items():
                    if not (doubts_text and fields[name].kind in TEXT):
                        rows = metadata.row_group(number).num_rows
                        cases[name] = _cases(chunks[at], column, fields[name], rows)
                yield pushdown.rules_out(cases)
        yield from repeat(False)

    return verdicts()


def _cases(
    found: Mapping[int, Any], column: pq.ColumnSchema, leaf: Type, rows: int
) -> list[Bounds]:
    nulls = found.get(_NULLS) if column.max_definition_level else 0
    bounds = _bounds(found, column, leaf)
    if nulls == rows and _MIN not in found:
        return [None]
    has_nulls = nulls != 0 or (leaf.is_time and (not bounds or bounds[0] == NAT))
    return [None, *_values(leaf, bounds)] if has_nulls else _values(leaf, bounds)


def _values(leaf: Type, bounds: Bounds) -> list[Bounds]:
    """No constant has the byte 255, which is not UTF-8. Statistics leave NaN out."""
    widest = (b"", b"\xff") if leaf.kind in TEXT else (-inf, inf)
    return [bounds or widest, (nan, nan)] if leaf.kind in FLOATS else [bounds or widest]


def _bounds(found: Mapping[int, Any], column: pq.ColumnSchema, leaf: Type) -> Bounds:
    if leaf.logical:  # the column must count in the same unit
        kind, unit = column.logical_type, leaf.logical.unit
        if not (kind.type == "DATE" if unit == "D" else f"={_UNITS.get(unit)}" in str(kind)):
            return None
    with suppress(KeyError, TypeError, struct.error):
        low, high = found[_MIN], found[_MAX]
        if leaf.kind not in TEXT:
            code = _CODES[column.physical_type]
            code = code.upper() if leaf.kind in UNSIGNED else code
            (low,), (high,) = struct.unpack(f"<{code}", low), struct.unpack(f"<{code}", high)
        else:
            high += b"" if found.get(_MAX_IS_EXACT) else b"\xff"  # it may have been cut
        if low <= high:  # not if one is NaN, or if the writer had another order
            return low, high
    return None


class _Footer(thrift.Reader):
    def row_groups(self, leaves: set[int]) -> Iterator[dict[int, dict[int, Any]]]:
        """For each, the statistics of these leaves by their ids."""
        for _ in self._within(_ROW_GROUPS):
            for _ in range(self.list_header()[0]):
                chunks: dict[int, dict[int, Any]] = {at: {} for at in leaves}
                for _ in self._within(_COLUMNS):
                    for at in range(self.list_header()[0]):
                        if at not in leaves:
                            self.skip(thrift.STRUCT)
                            continue
                        for _ in self._within(_METADATA):
                            for _ in self._within(_STATISTICS):
                                chunks[at] = {key: self._value(of) for key, of in self.fields()}
                yield chunks

    def _within(self, wanted: int) -> Iterator[None]:
        """Passes over a struct, but stops for the caller to read one field."""
        for number, kind in self.fields():
            if number == wanted and kind in (thrift.LIST, thrift.STRUCT):
                yield
            else:
                self.skip(kind)

    def _value(self, kind: int) -> bool | int | bytes:
        if kind not in (_I64, _BINARY):
            self.skip(kind)
            return kind == thrift.TRUE
        number = self.varint()
        if kind == _I64:
            return number >> 1 ^ -(number & 1)
        self.at += number
        return self._data[self.at - number : self.at]
