"""Logical types: what the integers or the text of a leaf mean.

A leaf's `Type.kind` stays the dtype that holds its values, and `Type.logical` says what they mean.
The kernel's values carry no mark of it, so `schema/conversions.py` converts them by the schema:
`as_iso_text(schema)` turns every time into ISO 8601, and `converting(old, new)` changes types.

    timestamp[us]      int64      units since 1970-01-01T00:00, on a clock of no zone
    timestamp[us,ZONE] int64      the same in UTC, whatever the zone
    date               int32, 64  days since then (or the `unit` that Arrow or NumPy had)
    time[us]           int32, 64  units since midnight
    duration[us]       int64      units
    decimal[10,2]      string     as Arrow prints it, always at its scale: 9.50, 1.0E-9
    null               int64      no type yet: every value is null, or every list is empty

NumPy's NaT reads as null, so an int64 time may be null even where it is not `optional`. Encoders
store that null as NaT again. A loose field that --cast declared has its `logical` on the loose
node, which then stands for a value or for lists of them.
"""

import base64
import re
from typing import Any, NamedTuple

from dscli.runtime.errors import UsageError

TIMES = ("timestamp", "date", "time", "duration")
ARROW_UNITS = ("s", "ms", "us", "ns")
_SECONDS = {"W": 604800, "D": 86400, "h": 3600, "m": 60}
_MONTHS = {"Y": 12, "M": 1}
_FRACTIONS = (*ARROW_UNITS, "ps", "fs", "as")
_UNITS = {
    "timestamp": ("h", "m", *_FRACTIONS),
    "date": ("Y", "M", "W", "D", "ms"),
    "time": ARROW_UNITS,
    "duration": (*_MONTHS, *_SECONDS, *_FRACTIONS),
}
_WORDS = {
    "Y": "years",
    "M": "months",
    "W": "weeks",
    "D": "days",
    "h": "hours",
    "m": "minutes",
    **{
        f"{prefix[:1]}s": f"{prefix}seconds"
        for prefix in ("", "milli", "nano", "pico", "femto", "atto")
    },
    "us": "microseconds",
}
_UTC = ("UTC", "Etc/UTC", "Z", "+00:00", "utc")
NAT = -(2**63)
MOST_DIGITS = 76
"""Of Arrow's widest decimal."""


class Tick(NamedTuple):
    """A unit is `step / per_second` seconds, or else `step` months."""

    step: int
    per_second: int
    months: bool


class Logical(NamedTuple):
    name: str
    """One of `TIMES`, "decimal" or "null"."""
    unit: str = ""
    """As NumPy spells it, which allows a multiple such as 15m."""
    zone: str = ""
    precision: int = 0
    scale: int = 0

    @property
    def is_time(self) -> bool:
        return self.name in TIMES

    @property
    def is_utc(self) -> bool:
        return self.zone in _UTC

    @property
    def dtype(self) -> str:
        """What Arrow stores it in."""
        if self.name == "decimal":
            return "string"
        is_narrow = (self.name, self.unit) in (("date", "D"), ("time", "s"), ("time", "ms"))
        return "int32" if is_narrow else "int64"

    @property
    def tick(self) -> Tick:
        base = self.unit.lstrip("0123456789")
        multiple = int(self.unit.removesuffix(base) or 1)
        if base in _FRACTIONS:
            return Tick(multiple, 1000 ** _FRACTIONS.index(base), False)
        return Tick(multiple * {**_SECONDS, **_MONTHS}.get(base, 1), 1, base in _MONTHS)

    @property
    def counts(self) -> str:
        """What a time's integers count, in words."""
        base = self.unit.lstrip("0123456789")
        multiple = self.unit.removesuffix(base)
        units = f"steps of {multiple} {_WORDS[base]}" if multiple else _WORDS[base]
        since = {"timestamp": " since 1970", "date": " since 1970", "time": " since midnight"}
        return units + since.get(self.name, "")

    def __str__(self) -> str:
        if self.name == "decimal":
            return f"decimal[{self.precision},{self.scale}]"
        if self.name == "null" or (self.name, self.unit) == ("date", "D"):
            return self.name
        return f"{self.name}[{','.join(filter(None, (self.unit, self.zone)))}]"


NULL = Logical("null")
_SPELLING = (
    r"(timestamp|date|time|duration|decimal)(32|64|128|256)?"
    r"(?:[\[(]([A-Za-z][^\])]*|\d+[A-Za-z][^\])]*|(?<=[l2468][\[(])[-\d,]+)[\])])?(?=\[|$)"
)


def split_logical(text: str) -> tuple[Logical | None, str]:
    """The logical type that `text` starts with, and the rest. Arrow's spellings do too."""
    if not (match := re.match(_SPELLING, text)):
        return None, text
    name, bits, arguments = match.groups("")
    first, _, second = arguments.partition(",")
    if name == "decimal":
        digits = re.fullmatch(r"(\d\d?)(?:,(-?\d{1,4}))?", arguments)
        if not digits or not 0 < int(first) <= MOST_DIGITS:
            raise UsageError(
                f"'{text}' needs its digits (1 to {MOST_DIGITS}) and how many of them follow "
                "the point, as in decimal[10,2]"
            )
        return Logical(name, precision=int(first), scale=int(second or 0)), text[match.end() :]
    unit = first or ("us" if name != "date" else "ms" if bits == "64" else "D")
    unit = "D" if unit == "day" else unit
    base = unit if name == "time" else re.sub(r"^[1-9]\d{0,9}", "", unit)
    if base not in _UNITS[name]:
        raise UsageError(f"'{unit}' is no unit of a {name}; choose from {', '.join(_UNITS[name])}")
    if second and name != "timestamp":
        raise UsageError(f"'{text}' is not a type: only a timestamp has a zone")
    return Logical(name, unit, second.removeprefix("tz=")), text[match.end() :]


def stored_logical(text: str, dtype: str) -> Logical:
    """What `str` made of one, in a file. Raises ValueError if it is none that `dtype` can hold."""
    try:
        logical, rest = (NULL, "") if text == "null" else split_logical(text)
    except UsageError as error:
        raise ValueError(error.cause) from None
    if not logical or rest or dtype not in (logical.dtype, "loose", "int64" * logical.is_time):
        raise ValueError(f"bad logical type {text!r} for {dtype}")
    return logical


def of_numpy(dtype: str) -> Logical | None:
    """For a dtype's `str`, such as <M8[ms]."""
    match = re.fullmatch(r"[<>]([Mm])8\[((?:[1-9]\d{0,9})?(\w+))\]", dtype)
    if not match or match[3] not in _UNITS["duration"]:
        return None
    if match[1] == "m":
        return Logical("duration", match[2])
    return Logical("timestamp" if match[3] in _UNITS["timestamp"] else "date", match[2])


def numpy_dtype(time: Logical) -> str:
    """NumPy has no time of day, so that is the time since midnight."""
    return f"{'M' if time.name in ('timestamp', 'date') else 'm'}8[{time.unit}]"


def of_arrow(arrow_type: Any) -> Logical | None:
    import pyarrow as pa

    if pa.types.is_null(arrow_type):
        return NULL
    if pa.types.is_decimal(arrow_type):
        return Logical("decimal", precision=arrow_type.precision, scale=arrow_type.scale)
    if pa.types.is_date(arrow_type):
        return Logical("date", "D" if arrow_type.bit_width == 32 else "ms")
    if pa.types.is_timestamp(arrow_type):
        return Logical("timestamp", arrow_type.unit, arrow_type.tz or "")
    if pa.types.is_time(arrow_type) or pa.types.is_duration(arrow_type):
        return Logical("time" if pa.types.is_time(arrow_type) else "duration", arrow_type.unit)
    return None


def of_hints(dtype: str, hints: dict[str, str]) -> Logical | None:
    """Files from before logical types have NumPy's dtype, or a serialized Arrow type, as a hint."""
    if "arrow" not in hints:
        return of_numpy(hints.get("numpy", "")) if dtype == "int64" else None
    import pyarrow as pa

    try:
        stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(hints["arrow"])))
        logical = of_arrow(stored[0].type)
    except (pa.ArrowException, OSError, IndexError) as error:
        raise ValueError(f"bad Arrow type: {error}") from None
    return logical if logical and logical.dtype == dtype else None


def common_logical(a: Logical, b: Logical) -> Logical | None:
    """The one that holds the values of both exactly, unless they are out of its range."""
    if a.name != b.name or (a.zone != b.zone and not (a.is_utc and b.is_utc)):
        return None
    if a.name == "decimal":
        scale = max(a.scale, b.scale)
        digits = scale + max(a.precision - a.scale, b.precision - b.scale)
        return a._replace(precision=min(digits, MOST_DIGITS), scale=scale)
    for fine, coarse in ((a, b), (b, a)):
        small, large = fine.tick, coarse.tick
        divides = (large.step * small.per_second) % (small.step * large.per_second) == 0
        if divides and small.months == large.months:
            return fine._replace(zone=a.zone)
    if a.name == "date":
        return Logical("date", "D")
    return None
