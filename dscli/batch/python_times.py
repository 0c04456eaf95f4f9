"""Python's and NumPy's times. They are packed as ISO 8601, and their type is declared after."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime, time, timedelta, timezone
from functools import lru_cache
from typing import Any

import numpy as np

from dscli import kernel
from dscli.schema.conversions import as_iso_text
from dscli.schema.logical import Logical, common_logical, of_numpy
from dscli.schema.nodes import conformer
from dscli.schema.types import LOOSE, LOOSE_DTYPE, Type, struct


def is_time(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "Mm"
    return isinstance(value, date | time | timedelta)


def counts_of(value: Any) -> tuple[Logical | None, Any]:
    """The type of a time or an array of them, and plain counts. A lone NaT has no type."""
    if not getattr(value, "ndim", 0) and value != value:
        return None, None
    zone = ""
    if isinstance(value, time):
        if value.utcoffset() is not None:
            raise TypeError("a record cannot hold a time of day that has a zone")
        seconds = (value.hour * 60 + value.minute) * 60 + value.second
        return Logical("time", "us"), seconds * 10**6 + value.microsecond
    if isinstance(value, datetime) and value.utcoffset() is not None:
        zone, value = "UTC", value.astimezone(timezone.utc).replace(tzinfo=None)
    if hasattr(value, "to_numpy"):  # pandas has nanoseconds
        value = value.to_numpy()
    elif isinstance(value, date | timedelta):
        value = np.datetime64(value) if isinstance(value, date) else np.timedelta64(value)
    array = np.asarray(value)
    if not (logical := of_numpy(array.dtype.str)):
        raise TypeError(f"a {array.dtype} has no unit")
    return logical._replace(zone=zone), array.astype(np.int64).tolist()


@lru_cache(maxsize=64)
def _printer(logical: Logical) -> kernel.Converter:
    return as_iso_text(Type("int64", logical=logical))


def as_text(value: Any) -> Any:
    logical, counts = counts_of(value)
    return logical and kernel.to_python(_printer(logical)(kernel.from_python([counts])))[0]


def common_time(seen: Iterable[Logical]) -> Type | None:
    """For a field of such times, or of lists of them. If they have no one type, they stay text."""
    first, *others = sorted(seen)
    joined: Logical | None = first
    for other in others:
        joined = joined and common_logical(joined, other)
    return joined and replace(LOOSE, logical=joined).with_hints(**{LOOSE_DTYPE: joined.dtype})


def declaring(fields: Mapping[str, Type]) -> tuple[Type, kernel.Converter]:
    """The type of loose records that have these fields, and what gives their values that type."""
    schema = struct(fields, open=True)
    return schema, conformer(schema, "cast", source=LOOSE)
