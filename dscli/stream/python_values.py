"""Records as Python objects: the one place where Python runs per record."""

from collections.abc import Iterator
from datetime import date, time, timedelta
from typing import Any

import numpy as np

from dscli.kernel import Rows, as_arrays, from_python, like_arrays, to_python
from dscli.schema.types import NUMERIC
from dscli.stream.stream import Stream

_AS_ARRAYS = as_arrays()


def _make_array(dtype: str, shape: tuple[int, ...], data: bytes) -> Any:
    array = np.frombuffer(data, dtype)
    return array.reshape(shape).copy() if shape else array[0]


def records_in(values: Rows) -> list[Any]:
    """A list of like numbers or arrays becomes one array. Ragged and mixed lists stay lists."""
    return to_python(_AS_ARRAYS(values), _make_array)


def stacked_runs(values: Rows, size: int) -> list[Any] | None:
    """What `batch` makes of every `size` records, if they hold only numbers of like shapes."""
    if not (fields := like_arrays(values)):
        return None
    cells, count = values.joined(), len(values)
    arrays = {}
    for name, dtype, shape, offset in fields:
        item = np.dtype([("cell", dtype, tuple(shape))])
        arrays[name] = np.ndarray(count, item, cells, offset, (len(cells) // count,))["cell"]
    runs = [slice(start, start + size) for start in range(0, count, size)]
    if None in arrays:
        return [arrays[None][run].copy() for run in runs]
    return [{name: array[run].copy() for name, array in arrays.items()} for run in runs]


def records_of(stream: Stream) -> Iterator[Any]:
    with stream.values().open() as batches:
        for values in batches:
            yield from records_in(values)


def _unpack(value: Any) -> Any:
    array = np.asarray(value)
    if array.dtype.name in NUMERIC:
        little = array.astype(array.dtype.newbyteorder("<"), copy=False)
        return array.dtype.name, array.shape, little.tobytes()
    if array.dtype.names:
        return list(array) if array.shape else {name: array[name] for name in array.dtype.names}
    if array.dtype.kind in "SU" or (array.dtype.kind == "O" and array.shape):
        return array.tolist()
    from decimal import Decimal

    cause = f"a record cannot hold a {type(value).__name__} of dtype {array.dtype}"
    if array.dtype.kind in "Mm" or isinstance(value, date | time | timedelta):
        cause += "; give its ISO 8601 text or its count of units"
    raise TypeError(cause + "; give its text" * isinstance(value, Decimal))


def packed(records: list[Any], origins: Rows | None = None) -> Rows:
    """Raises TypeError or ValueError for what is no record."""
    return from_python(records, origins, _unpack)
