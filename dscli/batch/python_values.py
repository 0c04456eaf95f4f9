"""Records as Python objects: the one place where Python runs per record."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dscli.batch.python_times import as_text, counts_of, is_time
from dscli.kernel import Rows, as_arrays, from_python, like_arrays, to_python
from dscli.schema.logical import Logical
from dscli.schema.numpy_dtypes import numeric_dtype
from dscli.schema.paths import join_path
from dscli.schema.types import NUMERIC

_AS_ARRAYS = as_arrays()


def _make_array(dtype: str, shape: tuple[int, ...], data: bytes) -> Any:
    array = np.frombuffer(data, numeric_dtype(dtype))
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
        item = np.dtype([("cell", numeric_dtype(dtype), tuple(shape))])
        arrays[name] = np.ndarray(count, item, cells, offset, (len(cells) // count,))["cell"]
    runs = [slice(start, start + size) for start in range(0, count, size)]
    if None in arrays:
        return [arrays[None][run].copy() for run in runs]
    return [{name: array[run].copy() for name, array in arrays.items()} for run in runs]


def as_mapping(value: Any) -> Any:
    """What has names for its parts, as a DataFrame or one of its rows has, becomes a dict."""
    if isinstance(value, dict) or not (hasattr(value, "keys") and hasattr(value, "__getitem__")):
        return value
    names = list(value.keys())
    is_named = isinstance(value, Mapping) or (names and all(isinstance(n, str) for n in names))
    return {name: value[name] for name in names} if is_named else value


def is_tuple_of_arrays(value: Any) -> bool:
    """tf.data and Keras mean columns by it, where its items could be records too."""
    return isinstance(value, tuple) and any(
        isinstance(item, list) or getattr(item, "ndim", 0) for item in value
    )


def known_array(value: Any) -> Any:
    """The narrowest dtypes of JAX and TensorFlow become one that holds their values."""
    array = np.asarray(value)
    if array.dtype.type.__module__.partition(".")[0] != "ml_dtypes" or array.dtype.name in NUMERIC:
        return array
    return array.astype(np.int8 if "int" in array.dtype.name else np.float32)


def _unpack(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        if (named := as_mapping(value)) is not value:
            return named
    elif np.ma.is_masked(value):
        return value.tolist()
    if is_time(value):
        raise _HasTimesError
    array = known_array(value)
    if (name := array.dtype.name) in NUMERIC:
        little = array.astype(array.dtype.newbyteorder("<"), copy=False)
        return name, array.shape, little.ravel().view(np.uint8)
    if array.dtype.names:
        return list(array) if array.shape else {name: array[name] for name in array.dtype.names}
    if array.dtype.kind in "SUT" or (array.dtype.kind == "O" and array.shape):
        return array.tolist()
    if is_time(array):
        raise _HasTimesError
    from decimal import Decimal

    cause = f"a record cannot hold a {type(value).__name__} of dtype {array.dtype}"
    raise TypeError(cause + "; give its text" * isinstance(value, Decimal))


class _HasTimesError(Exception):
    """Only a walk in Python can tell their paths, and most records need none."""


def _with_times_as_text(value: Any, path: str, found: dict[tuple[str, Logical], None]) -> Any:
    value = as_mapping(value)
    if isinstance(value, dict):
        return {
            name: _with_times_as_text(each, join_path(path, str(name)), found)
            for name, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [_with_times_as_text(each, path, found) for each in value]
    if hasattr(value, "__array__") and not is_time(value):
        array = np.asarray(value)
        if array.dtype.names or array.dtype.kind == "O":
            return _with_times_as_text(_unpack(array), path, found)
        value = array if is_time(array) else value
    if not is_time(value):
        return value
    if logical := counts_of(value)[0]:
        found[path, logical] = None
    return as_text(value)


def packed(records: list[Any], origins: Rows | None = None) -> Rows:
    """For values that hold no time."""
    return from_python(records, origins, _unpack)


def packed_with_times(
    record: Any, origin: Rows, *, computed: bool = False
) -> tuple[Rows, list[tuple[str, Logical]]]:
    """The row, and the path and type of each time in it, which it holds as text.

    A `computed` float is a float64, and any other as loose as one in JSON.
    Raises TypeError or ValueError for what is no record.
    """
    found: dict[tuple[str, Logical], None] = {}
    try:
        return from_python([record], origin, _unpack, computed), []
    except _HasTimesError:
        record = _with_times_as_text(record, "", found)
    return from_python([record], origin, _unpack, computed), list(found)
