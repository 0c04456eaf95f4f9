"""Records as Python objects: the one place where Python runs per record."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dscli.kernel import Rows, from_python, to_python
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.origins import error_at
from dscli.schema.types import NUMERIC, Type
from dscli.stream.stream import Batches, Epoch, Stream

_NUMBERS = (np.ndarray, np.generic)


def _make_array(dtype: str, shape: tuple[int, ...], data: bytes) -> Any:
    array = np.frombuffer(data, dtype)
    return array.reshape(shape).copy() if shape else array[0]


def _stacked(value: Any) -> Any:
    """A list of like numbers or arrays becomes one array. Ragged and mixed lists stay lists."""
    if isinstance(value, dict):
        return {name: _stacked(field) for name, field in value.items()}
    if not isinstance(value, list):
        return np.float64(value) if type(value) is float else value
    items = [_stacked(item) for item in value]
    if not items or not all(isinstance(item, _NUMBERS) for item in items):
        return items
    is_even = len({(item.dtype, item.shape) for item in items}) == 1
    return np.array(items) if is_even else items


def _records(values: Rows) -> list[Any]:
    return [_stacked(record) for record in to_python(values, _make_array)]


def records_of(stream: Stream) -> Iterator[Any]:
    with stream.values().open() as batches:
        for values in batches:
            yield from _records(values)


def _unpack(value: Any) -> Any:
    array = np.asarray(value)
    if array.dtype.name in NUMERIC:
        little = array.astype(array.dtype.newbyteorder("<"), copy=False)
        return array.dtype.name, array.shape, little.tobytes()
    if array.dtype.names:
        return list(array) if array.shape else {name: array[name] for name in array.dtype.names}
    if array.dtype.kind in "SU" or (array.dtype.kind == "O" and array.shape):
        return array.tolist()
    raise TypeError(f"a record cannot hold a {type(value).__name__} of dtype {array.dtype}")


def mapped(stream: Stream, function: Callable[[Any], Any]) -> Stream:
    values = stream.values()

    def source(epoch: Epoch) -> Batches:
        for rows in values.batches(epoch):
            results = [function(record) for record in _records(rows)]
            try:
                packed = from_python(results, rows, _unpack)
            except (TypeError, ValueError):
                _blame(results, rows)
                raise
            yield packed

    return values.derive(source, count=stream.count, schema=Type("loose"))


def _blame(results: list[Any], rows: Rows) -> None:
    for position, result in enumerate(results):
        try:
            from_python([result], None, _unpack)
        except (TypeError, ValueError) as error:
            cause = f"the result of map is no record: {error}"
            raise error_at(TypeConflictError, rows.origin(position), cause) from None
