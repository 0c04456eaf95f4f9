"""Takes records from Python: lists, generators, arrays and Arrow streams."""

from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from dscli import kernel
from dscli.batch.batches import Batches, coalesced, packed
from dscli.batch.field_values import field_reader
from dscli.batch.python_times import common_time, declaring
from dscli.batch.python_values import is_tuple_of_arrays, known_array, packed_with_times
from dscli.formats.numpy.dtypes import array_codec, type_of
from dscli.kernel import Rows
from dscli.nodes.store import Recording
from dscli.operations.records import Records
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.origins import pass_untranslated, translate_errors
from dscli.runtime.pace import Pace
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.schema.logical import Logical
from dscli.schema.paths import join_path
from dscli.schema.types import BARE_NAME, LOOSE, Type, struct

_ANYTHING = Type("loose")
Times = dict[str, set[Logical]]


def records_from(data: Any, settings: Settings) -> Records:
    """What has a length is copied now, so that changing it later changes no dataset."""
    with translate_errors():
        schema, batches = _typed_batches(data)
        if not isinstance(data, Sized):
            return Records(schema, settings, recording=Recording(batches, settings))
        chunks = [(bytes(rows.packed()), len(rows)) for rows in coalesced(batches)]
    return Records(schema, settings, tuple(each for each, _ in chunks), sum(n for _, n in chunks))


def _typed_batches(data: Any) -> tuple[Type, Batches]:
    if hasattr(data, "columns") and hasattr(data, "__arrow_c_stream__"):
        return _from_arrow(data)
    if isinstance(data, Mapping) or hasattr(data, "__array__"):
        schema, rows = _column(data, "")
        return schema, _portions(rows)
    if hasattr(data, "__arrow_c_stream__"):
        return _from_arrow(data)
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise UsageError(
            "from_records takes records, a dict of arrays or an Arrow stream, "
            f"not a {type(data).__name__}; dscli.read takes paths"
        )
    if is_tuple_of_arrays(data):
        raise UsageError(
            "a tuple of arrays may be columns or records; give from_records a dict, "
            "as in {'x': x, 'y': y}, or a list of the records"
        )
    if not isinstance(data, Sized):
        return _ANYTHING, _from_objects(data, None, {})
    schema, rows = _objects(data, None)
    return schema, _portions(rows)


def _portions(rows: Rows) -> Batches:
    while rows:
        count = max(1, rows[: 1 << 14].count_within(BATCH_BYTES))
        yield rows[:count]
        rows = rows[count:]


def _from_arrow(data: Any) -> tuple[Type, Batches]:
    import pyarrow as pa

    from dscli.formats.arrow.columns import to_values
    from dscli.formats.arrow.huggingface import types_with_features

    try:
        reader = pa.RecordBatchReader.from_stream(data)
    except pa.ArrowException as error:
        raise TypeConflictError(f"it gives no Arrow table: {error}") from error
    records_type, columns_type = types_with_features(reader.schema)
    return records_type, packed(to_values(iter(reader), columns_type, 0))


def _objects(records: Iterable[Any], path: str | None) -> tuple[Type, Rows]:
    """Only their times are declared. `path` is that of the column that they make, if any."""
    times: Times = {}
    rows = kernel.join_rows(_from_objects(records, path, times))
    fields = {name: time for name, seen in times.items() if (time := common_time(seen))}
    if not fields:
        return _ANYTHING if path is None else LOOSE, rows
    schema, convert = declaring(fields)
    is_leaf = path is not None and list(fields) == [BARE_NAME]
    return fields[BARE_NAME] if is_leaf else replace(schema, optional=bool(path)), convert(rows)


def _from_objects(records: Iterable[Any], path: str | None, times: Times) -> Batches:
    upcoming, pace, index = iter(records), Pace(), 0
    while True:
        made = []
        with pass_untranslated():
            for record in islice(upcoming, pace.size):
                # Packed at once, since a generator may reuse what it has yielded.
                made.append(_value(record, index, path, times))
                index += 1
        if not made:
            return
        rows = kernel.join_rows(made).copy()
        pace.observe(len(rows), 0, rows.nbytes)
        yield rows


def _value(record: Any, index: int, path: str | None, times: Times) -> Rows:
    try:
        row, found = packed_with_times(record, kernel.rows_from_list([b""], 0, index))
    except (TypeError, ValueError) as error:
        raise TypeConflictError(str(error), place=f"record {index}", field=path) from None
    for name, logical in found:
        is_bare = not name or isinstance(record, list | tuple)
        name = join_path(BARE_NAME, name).rstrip("/") if is_bare and not path else name
        times.setdefault(name or BARE_NAME, set()).add(logical)
    return row


def _column(data: Any, path: str) -> tuple[Type, Rows]:
    """The type and the values of an array, a list, or a dict of those."""
    if isinstance(data, Mapping):
        return _merged(data, path)
    is_arrow = hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")
    if is_arrow and not isinstance(getattr(data, "dtype", None), np.dtype):
        return _arrow_column(data, path)
    array = known_array(data) if hasattr(data, "__array__") else None
    if (
        isinstance(data, str | bytes)
        or not isinstance(data, Sized)
        or (array is not None and not array.ndim)
    ):
        cause = "from_records needs an array or a list here; put a single record in a list"
        raise UsageError(cause, field=path or None)
    if array is None or array.dtype.kind in "OT" or np.ma.is_masked(data):
        items: Any = data.tolist() if hasattr(data, "tolist") else data
        return _objects(items, path or None)
    shape = array.shape[1:]
    width = array.itemsize * int(np.prod(shape))
    rows = kernel.rows_from_fixed(array.tobytes(), width, len(array), 0, 0, 0)
    return type_of(array.dtype, shape), array_codec(array.dtype, shape).decoder()(rows)


def _arrow_column(data: Any, path: str) -> tuple[Type, Rows]:
    """NumPy would make floats of integers beside a null, and objects of times and decimals."""
    import pyarrow as pa

    name = path or BARE_NAME
    try:
        column = pa.array(data) if hasattr(data, "__arrow_c_array__") else pa.chunked_array(data)
    except pa.ArrowException as error:
        raise TypeConflictError(f"it gives no Arrow column: {error}", field=name) from error
    schema, batches = _from_arrow(pa.table({name: column}))
    return schema.fields[name], field_reader(name)(kernel.join_rows(batches))


def _merged(data: Mapping[Any, Any], path: str) -> tuple[Type, Rows]:
    if not data or not all(isinstance(name, str) for name in data):
        raise UsageError("from_records needs a dict with names for keys", field=path or None)
    columns = {name: _column(each, join_path(path, name)) for name, each in data.items()}
    lengths = {name: len(rows) for name, (_, rows) in columns.items()}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise UsageError(f"the arrays differ in length: {found}", field=path or None)
    named = [kernel.nest_under(name)(rows) for name, (_, rows) in columns.items()]
    rows = kernel.merge_records(list(columns))(kernel.bundle_across(named))
    return struct({name: schema for name, (schema, _) in columns.items()}), rows
