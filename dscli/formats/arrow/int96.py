"""INT96, the timestamps of Spark, Hive and Impala: a Julian day, and nanoseconds within it.

pyarrow gives them in 64 bits, and lets a time that does not fit wrap around. So they are read
in milliseconds too, which hold any.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dscli.formats.arrow.row_groups import RowGroups, leaves_of, read_group
from dscli.runtime.errors import TypeConflictError

_SAMPLE_ROWS = 16384 + 1
"""They choose the unit, so another number would give some files another type."""
_NS_PER_MS = 10**6
_WRAPPED_DAYS_MS = 2**31 * 86_400_000
_CAUSES = {
    "ns": "an INT96 time outside the years 1677 to 2262 does not fit nanoseconds; "
    "use --int96-unit us",
    "us": "an INT96 time does not fit microseconds exactly; use --int96-unit ns, "
    "or leave the column out with --fields",
}


def int96_leaves(metadata: pq.FileMetaData, leaves: list[int]) -> list[int]:
    schema = metadata.schema
    return [leaf for leaf in leaves if schema.column(leaf).physical_type == "INT96"]


def likely_unit(groups: RowGroups, leaves: list[int]) -> str:
    """Nanoseconds, unless the first records need more years."""
    try:
        times = _Times(groups, leaves)
        numbers = range(groups.metadata.num_row_groups)
        sample = next((at for at in numbers if groups.metadata.row_group(at).num_rows), None)
        first = [] if sample is None else list(islice(times.batches(sample, _SAMPLE_ROWS), 1))
    except (pa.ArrowException, OSError):
        return "ns"  # the read will say so, after the sound rows
    return "ns" if all(_fits_ns(ms, ns).all() for batch in first for ms, ns in batch) else "us"


def _counts(array: pa.Array) -> Any:
    return array.view(pa.int64()).fill_null(0).to_numpy()


def _fits_ns(ms: Any, ns: Any) -> Any:
    return ns // _NS_PER_MS == ms


def _as_us(ms: Any, ns: Any) -> tuple[Any, Any]:
    """The counts, and which are exact."""
    rest = ns - ms * _NS_PER_MS  # both wrap alike
    us, fits = ms * 1000 + rest // 1000, (rest % 1000 == 0) & (np.abs(ms) < 2**63 // 1000)
    # Spark's last times overflow into a negative day and nanoseconds, which pyarrow misreads.
    for at in np.flatnonzero(ms > _WRAPPED_DAYS_MS // 2):
        signed = (int(ms[at]) - 2 * _WRAPPED_DAYS_MS) * _NS_PER_MS + int(rest[at])
        count, left = divmod(signed - (2**64 if signed % 1000 else 0), 1000)
        fits[at] = not left and -(2**64) < count < 0
        us[at] = (count + 2**63) % 2**64 - 2**63
    return us, fits


def _signed(ms: Any, ns: Any) -> tuple[Any, Any]:
    """For files of pyarrow 21, which gave a time before 1970 negative nanoseconds.

    Read as unsigned, they add 2^64, or 584 years, which is no whole number of microseconds.
    """
    span_ms, span_rest = divmod(2**64, _NS_PER_MS)
    rest = ns - ms * _NS_PER_MS
    # A column that was written from nanoseconds has no time that does not fit them.
    is_finer = not np.isin(rest % 1000, (0, span_rest % 1000)).all()
    negative = ~_fits_ns(ms, ns) & (ms <= span_ms) & (is_finer | (rest % 1000 != 0))
    return np.where(negative, ms - span_ms + (rest - span_rest) // _NS_PER_MS, ms), ns


class _Times:
    def __init__(self, groups: RowGroups, leaves: list[int]) -> None:
        self._readers = [groups.reader(coerce_int96_timestamp_unit=unit) for unit in ("ms", "ns")]
        self._leaves = leaves
        self._by_pyarrow = groups.metadata.created_by.startswith("parquet-cpp")

    def batches(self, number: int, rows: int) -> Iterator[list[tuple[Any, Any]]]:
        """Each leaf's milliseconds and wrapped nanoseconds."""
        readers = (read_group(each, number, self._leaves, rows) for each in self._readers)
        for pair in zip(*readers, strict=True):
            ms, ns = (map(_counts, _leaves(batch)) for batch in pair)
            yield list(map(_signed, ms, ns) if self._by_pyarrow else zip(ms, ns, strict=True))


def _leaves(batch: pa.RecordBatch) -> list[pa.Array]:
    return [leaf for column in batch.columns for leaf in leaves_of(column)]


class Int96Guard:
    """Holds the INT96 columns of a file's batches to their true values."""

    def __init__(self, groups: RowGroups, leaves: list[int], unit: str, index: int) -> None:
        own = int96_leaves(groups.metadata, leaves)
        self._times = _Times(groups, own) if own else None
        self._positions = [leaves.index(leaf) for leaf in own]
        self._unit = unit
        self._index = index

    def checked(
        self, batches: Iterator[pa.RecordBatch], number: int, rows: int
    ) -> Iterator[pa.RecordBatch]:
        if not self._times:
            yield from batches
            return
        for batch, times in zip(batches, self._times.batches(number, rows), strict=True):
            arrays, misfits = _leaves(batch), []
            for at, (ms, ns) in zip(self._positions, times, strict=True):
                counts, fits = (ns, _fits_ns(ms, ns)) if self._unit == "ns" else _as_us(ms, ns)
                if len(counts) and self._unit == "us":  # in place, however deep the leaf lies
                    np.frombuffer(arrays[at].buffers()[1], np.int64, len(counts))[:] = counts
                if not fits.all():
                    misfits.append(_row_of(batch, at, int(np.argmin(fits))))
            if misfits:
                row, field = min(misfits)
                yield batch.slice(0, row)
                place = f"record {self._index + row}"
                raise TypeConflictError(_CAUSES[self._unit], place=place, field=field)
            yield batch
            self._index += batch.num_rows


def _row_of(batch: pa.RecordBatch, leaf: int, item: int) -> tuple[int, str]:
    """The row that holds an item of a leaf, and the name of its column."""

    def position(array: pa.Array, leaf: int) -> int:
        array = array.storage if isinstance(array, pa.ExtensionArray) else array
        if isinstance(array, pa.StructArray):
            at, leaf = _child_with(array, leaf)
            return position(array.field(at), leaf)
        if isinstance(array, pa.FixedSizeListArray):
            return int(position(array.values, leaf) // array.type.list_size)
        if array.type.num_fields:
            return int(np.searchsorted(array.offsets, position(array.values, leaf), "right")) - 1
        return item

    records = batch.to_struct_array()
    return position(records, leaf), batch.schema.names[_child_with(records, leaf)[0]]


def _child_with(array: pa.StructArray, leaf: int) -> tuple[int, int]:
    """Which field has the leaf, and which of its own leaves that is."""
    at = 0
    while leaf >= (count := len(list(leaves_of(array.field(at))))):
        at, leaf = at + 1, leaf - count
    return at, leaf
