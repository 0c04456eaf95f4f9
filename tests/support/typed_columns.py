"""Random columns of every Arrow and NumPy type, and the values that they mean."""

import decimal
import math

import numpy as np
import pyarrow as pa

ROWS = 5
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

ARROW_LEAVES = [
    *map(pa.type_for_alias, ["null", "bool", *_INTEGERS, "float16", "float32", "float64"]),
    *(pa.string(), pa.large_string(), pa.string_view()),
    *(pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(3), pa.binary(0)),
    *(pa.date32(), pa.date64(), pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")),
    *map(pa.timestamp, _PER_SECOND),
    *map(pa.duration, _PER_SECOND),
    *(pa.timestamp("s", "UTC"), pa.timestamp("ns", "Asia/Tokyo"), pa.timestamp("ms", "-03:30")),
    *(pa.decimal32(9, 2), pa.decimal64(18, 0), pa.decimal128(38, 20), pa.decimal256(76, 3)),
    *(pa.decimal128(5, -2), pa.decimal128(3, 9), pa.decimal256(10, 2)),
    *(pa.uuid(), pa.json_(), pa.bool8(), pa.opaque(pa.int32(), "money", "bank")),
]
ARROW_NESTED = [
    *(make(pa.int16()) for make in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)),
    *(pa.list_(pa.float32(), 2), pa.list_(pa.int8(), 0), pa.list_(pa.list_(pa.string(), 2), 1)),
    *(pa.list_(pa.null()), pa.list_(pa.timestamp("s")), pa.list_(pa.decimal128(10, 2), 2)),
    *(pa.map_(pa.string(), pa.int64()), pa.map_(pa.date32(), pa.list_(pa.timestamp("us")))),
    pa.struct({"at": pa.timestamp("us", "UTC"), "pair": pa.list_(pa.int8(), 2)}),
    pa.struct([pa.field("needed", pa.string(), nullable=False), ("nothing", pa.null())]),
    pa.list_(pa.struct({"day": pa.date64(), "price": pa.decimal64(10, 2)})),
    *(pa.fixed_shape_tensor(pa.float32(), shape) for shape in ([3], [2, 2], [2, 1], [1, 1, 2])),
    pa.fixed_shape_tensor(pa.uint8(), [2, 3], dim_names=["H", "W"]),
    pa.list_(pa.fixed_shape_tensor(pa.int8(), [2, 2])),
    *(pa.dictionary(pa.int8(), pa.string()), pa.dictionary(pa.uint32(), pa.timestamp("ms"))),
    pa.list_(pa.dictionary(pa.int32(), pa.large_string())),
    *(pa.run_end_encoded(pa.int16(), pa.string()), pa.run_end_encoded(pa.int64(), pa.date32())),
]
NUMPY_DTYPES = [
    *("?", *_INTEGERS, ">i4", "f2", "f4", "f8", ">f8", "c8", "c16", "U3", "S3", "V2"),
    *(f"M8[{unit}]" for unit in ("Y", "M", "W", "D", "h", "15m", *_PER_SECOND, "ps", "as")),
    *(f"m8[{unit}]" for unit in ("Y", "M", "W", "D", "m", *_PER_SECOND, "10us", "fs")),
    *(">M8[s]", "(2,)M8[D]", [("at", "M8[h]"), ("took", "m8[ms]", (2,)), ("x", "f4")]),
]


def random_column(rng, stored, nulls, size=ROWS):
    """With `nulls`, any part may be one."""
    types = pa.types
    gaps = [nulls and rng.random() < 0.3 for _ in range(size)]
    mask = pa.array(gaps, pa.bool_())
    if isinstance(stored, pa.FixedShapeTensorType):
        items = random_column(rng, stored.value_type, False, size * math.prod(stored.shape))
        flat = pa.FixedSizeListArray.from_arrays(items, type=stored.storage_type, mask=mask)
        return pa.ExtensionArray.from_storage(stored, flat)
    if types.is_dictionary(stored):
        indices = pa.array([None if gap else rng.randrange(3) for gap in gaps], stored.index_type)
        entries = random_column(rng, stored.value_type, False, 3)
        return pa.DictionaryArray.from_arrays(indices, entries)
    if types.is_run_end_encoded(stored):
        ends = pa.array([size // 2, size], stored.run_end_type)
        return pa.RunEndEncodedArray.from_arrays(
            ends, random_column(rng, stored.value_type, nulls, 2)
        )
    if types.is_struct(stored):
        parts = [random_column(rng, of.type, nulls and of.nullable, size) for of in stored]
        return pa.StructArray.from_arrays(parts, fields=list(stored), mask=mask)
    if types.is_fixed_size_list(stored):
        items = random_column(rng, stored.value_type, nulls, size * stored.list_size)
        validity = pa.array([not gap for gap in gaps], pa.bool_()).buffers()[1]
        return pa.Array.from_buffers(stored, size, [validity], children=[items])
    if stored.num_fields:
        lengths = [0 if gap else rng.randrange(3) for gap in gaps]
        offsets = np.cumsum([0, *lengths]).tolist()
        items = random_column(
            rng, stored.field(0).type, nulls and not types.is_map(stored), offsets[-1]
        )
        if types.is_map(stored):
            return pa.MapArray.from_arrays(offsets, *items.flatten(), mask=mask)
        bounds = (offsets[:-1], lengths) if "view" in str(stored).partition("<")[0] else (offsets,)
        return type(pa.nulls(0, stored)).from_arrays(*bounds, items, mask=mask)
    plain = getattr(stored, "storage_type", stored)
    values = [None if gap else _random_value(rng, stored) for gap in gaps]
    if types.is_temporal(plain):
        return pa.array(values, f"int{plain.bit_width}").view(plain)
    array = pa.array(values, plain)
    return array if plain is stored else pa.ExtensionArray.from_storage(stored, array)


def _random_value(rng, stored):
    types = pa.types
    if isinstance(stored, pa.BaseExtensionType):
        own = {"arrow.json": '{"a": [1]}', "arrow.bool8": rng.randrange(2)}
        return own.get(stored.extension_name, _random_value(rng, stored.storage_type))
    if types.is_null(stored) or types.is_boolean(stored):
        return None if types.is_null(stored) else rng.random() < 0.5
    if types.is_integer(stored):
        limits = np.iinfo(str(stored))
        return rng.choice([limits.min, limits.max, rng.randint(limits.min, limits.max)])
    if types.is_floating(stored):
        return np.dtype(f"f{stored.byte_width}").type(
            rng.choice([math.inf, math.nan, -0.0, rng.gauss(0, 99)])
        )
    if types.is_decimal(stored):
        digits = rng.randrange(10 ** rng.randint(0, stored.precision)) * rng.choice([1, -1])
        return decimal.Decimal(f"{digits}e{-stored.scale}")
    if types.is_time(stored):
        return rng.randrange(86400 * _PER_SECOND[stored.unit])
    if types.is_date(stored):
        return rng.randint(-719162, 2932896) * (86400_000 if types.is_date64(stored) else 1)
    if types.is_temporal(stored):
        return rng.randint(-(2 ** rng.randrange(50)), 2 ** rng.randrange(50))
    if types.is_fixed_size_binary(stored):
        return rng.randbytes(stored.byte_width)
    text = "".join(rng.choices("aé 9😀", k=rng.choice([0, 1, 20])))
    return (
        text if "string" in str(stored) else rng.choice([text.encode(), b"\xff" + rng.randbytes(4)])
    )


def random_array(rng, dtype, nulls):
    """With `nulls`, a time may be NaT."""
    array = np.zeros(ROWS, dtype)
    if array.dtype.names:
        for name in array.dtype.names:
            array[name] = random_array(rng, array.dtype[name], nulls)
    elif array.dtype.kind in "Mm":
        counts = [rng.randint(-7000, 7000) for _ in range(array.size)]
        counts = [-(2**63) if nulls and rng.random() < 0.3 else count for count in counts]
        array[:] = np.reshape(counts, array.shape).astype(array.dtype)
    elif array.dtype.kind in "SUV":
        array[:] = ["".join(rng.choices("ab9", k=2)).encode() for _ in range(ROWS)]
    else:
        stored = pa.from_numpy_dtype(array.real.dtype.newbyteorder("="))
        array[:] = [_random_value(rng, stored) for _ in range(ROWS)]
    return array


def arrow_values(array):
    """What a column means, whatever its units, offsets and encoding."""
    if isinstance(array, pa.ChunkedArray):
        return [value for chunk in array.chunks for value in arrow_values(chunk)]
    return list(map(_meaning, array))


def _meaning(scalar):
    stored, types = scalar.type, pa.types
    if not scalar.is_valid:
        return None
    if isinstance(stored, pa.FixedShapeTensorType):
        return arrow_values(scalar.value.values)
    if isinstance(stored, pa.BaseExtensionType) or types.is_dictionary(stored):
        return _meaning(scalar.value)
    if types.is_run_end_encoded(stored):
        return _meaning(scalar.value)
    if types.is_struct(stored):
        return {field.name: _meaning(scalar[at]) for at, field in enumerate(stored)}
    if stored.num_fields:
        return arrow_values(scalar.values)
    if types.is_temporal(stored):
        unit = getattr(stored, "unit", "ms")
        tick = 86400 * 10**9 if types.is_date32(stored) else 10**9 // _PER_SECOND[unit]
        return str(stored).partition("[")[0].rstrip("2346"), scalar.value * tick
    return repr(float(scalar.as_py())) if types.is_floating(stored) else scalar.as_py()
