"""Columns of times, whose unit may not be their type's: Arrow has no hours, Parquet no seconds."""

from typing import Any

import numpy as np
import pyarrow as pa

from dscli.kernel import Buffer
from dscli.runtime.errors import DataError, TypeConflictError
from dscli.schema.logical import NAT, Logical, numpy_dtype, of_arrow
from dscli.schema.types import Type

COLUMN_UNIT = "column_unit"
"""A hint on the type of a column, for when pyarrow gives durations as plain integers."""
Counts = np.ndarray[Any, Any]


def _rescaled(counts: Counts, old: Logical, new: Logical, dtype: str) -> Counts | None:
    """None if a value would change."""
    if old.unit == new.unit and counts.dtype == dtype:
        return counts
    times = counts.astype(np.int64).view(numpy_dtype(old))
    try:
        made = times.astype(numpy_dtype(new)).view(np.int64).astype(dtype)
        back = made.astype(np.int64).view(numpy_dtype(new)).astype(times.dtype)
    except OverflowError:
        return None
    return made if np.array_equal(back.view(np.int64), counts) else None


def counts_of(array: pa.Array, leaf: Type) -> pa.Array:
    """A column as integers in the leaf's unit."""
    assert leaf.logical
    hinted = leaf.logical._replace(unit=leaf.hint(COLUMN_UNIT) or leaf.logical.unit)
    stored = of_arrow(array.type) or hinted
    array = array.view(pa.type_for_alias(f"int{array.type.bit_width}"))
    if stored.unit == leaf.logical.unit and not leaf.hint("numpy"):
        return array
    counts = array.fill_null(0).to_numpy()
    is_null = array.is_null().to_numpy(zero_copy_only=False)
    if leaf.hint("numpy"):  # release 0.1 wrote NaT as it is
        is_null |= counts == np.int64(NAT)
    made = _rescaled(np.where(is_null, 0, counts), stored, leaf.logical, leaf.kind)
    if made is None:
        raise DataError(f"a column of {stored} no longer fits the {leaf} in dscli's metadata")
    return pa.array(made, mask=is_null)


def times_of(data: Buffer, valid: Buffer, leaf: Type, wanted: pa.DataType, path: str) -> pa.Array:
    """The kernel's column of counts, in the `wanted` type and its unit."""
    assert leaf.logical
    counts = np.frombuffer(data, leaf.kind)
    is_null = ~np.frombuffer(valid, bool) if valid else np.zeros(len(counts), bool)
    if leaf.stores_nat:
        is_null |= counts == NAT
        counts = np.where(is_null, 0, counts)
    made = _rescaled(
        counts, leaf.logical, of_arrow(wanted) or leaf.logical, f"int{wanted.bit_width}"
    )
    if made is None:
        cause = f"a {leaf} is out of the range of {wanted}; --cast {path}=int64 keeps its count"
        raise TypeConflictError(cause, field=path)
    return pa.array(made, mask=is_null if is_null.any() else None).view(wanted)
