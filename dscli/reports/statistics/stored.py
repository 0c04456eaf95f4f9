"""Statistics, and the file that holds them. docs/contributing/stored-formats.md describes it."""

import base64
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias

from dscli.runtime.errors import MALFORMED, DataError, UsageError, suggestion
from dscli.runtime.origins import translate_errors
from dscli.runtime.versions import require_readable
from dscli.storage.store import read_named

FORMAT, VERSION = "dscli-statistics", 1
MOST_DIMENSIONS = 4096
Value: TypeAlias = bool | int | str | bytes


@dataclass(frozen=True)
class Distribution:
    """Of finite numbers."""

    count: int
    min: float
    max: float
    mean: float
    std: float
    quantiles: tuple[float, ...]
    """The 101 percentiles."""
    values: tuple[tuple[int, int], ...] = ()
    mean_rest: float | None = None
    """What the exact mean has beyond `mean`, where `is_coarse` holds."""


@dataclass(frozen=True)
class Dimension:
    """The finite numbers at one place in a field's vectors. Without any, its figures are 0."""

    count: int
    min: float = 0.0
    max: float = 0.0
    mean: float = 0.0
    std: float = 0.0
    mean_rest: float | None = None


def is_coarse(mean: float, std: float) -> bool:
    """Whether rounding the mean to a float may show in a standard score."""
    return abs(mean) >= 2**53 if not std else math.ulp(mean) > std / 2**30


@dataclass(frozen=True)
class FieldStatistics:
    present: int
    """The records in which it is not null."""
    logical: str | None = None
    kinds: Mapping[str, int] = field(default_factory=dict)
    numbers: Distribution | None = None
    values: tuple[tuple[Value, int], ...] = ()
    """Every value with its count, in order; or none, if they are too many or not all countable."""
    text_lengths: Distribution | None = None
    list_lengths: tuple[Distribution, ...] = ()
    dimensions: tuple[Dimension, ...] = ()
    """If all its numbers lie in innermost lists of one length, up to `MOST_DIMENSIONS`."""
    names: tuple[str, ...] = ()
    """Of its classes, by id."""


@dataclass(frozen=True)
class Statistics:
    records: int
    fields: Mapping[str, FieldStatistics]
    path: str | None = field(default=None, compare=False)

    def field(self, name: str) -> FieldStatistics:
        if name not in self.fields:
            cause = f"the statistics have no field '{name}'{suggestion(name, self.fields)}"
            raise UsageError(cause, file=self.path)
        return self.fields[name]

    def to_bytes(self) -> bytes:
        """Each figure of a field has one line, so that two files diff well."""
        blocks = (
            f"    {_json(name)}: {{\n" + ",\n".join(_lines(self.fields[name])) + "\n    }"
            for name in sorted(self.fields)
        )
        rest = f'"format": "{FORMAT}",\n  "format_version": {VERSION},\n  "records": {self.records}'
        return ('{\n  "fields": {\n' + ",\n".join(blocks) + f"\n  }},\n  {rest}\n}}\n").encode()


def _lines(statistics: FieldStatistics) -> Iterator[str]:
    return (f'      "{key}": {_json(each)}' for key, each in sorted(_plain(statistics).items()))


def _json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=_plain)


def _plain(value: Any) -> dict[str, Any]:
    if isinstance(value, bytes):
        return {"$b64": base64.b64encode(value).decode()}
    parts = {each.name: getattr(value, each.name) for each in fields(value)}
    return {name: part for name, part in parts.items() if part not in (None, (), {})}


def load_statistics(path: str) -> Statistics:
    with translate_errors():
        content = read_named(path)
    try:
        plain = json.loads(content)
        if not isinstance(plain, dict) or plain.get("format") != FORMAT:
            raise UsageError("this is not a file that inspect --write-stats wrote", file=path)
        require_readable(plain, VERSION, "the statistics file", path)
        records = _count(plain["records"])
        found = {name: _field(each, records) for name, each in plain["fields"].items()}
        return Statistics(records, found, path)
    except MALFORMED as error:
        raise DataError(f"the statistics file is damaged ({error!r})", file=path) from None


def _field(plain: dict[str, Any], records: int) -> FieldStatistics:
    if _count(plain["present"]) > records:
        raise ValueError("a field is in more records than there are")
    return FieldStatistics(
        present=plain["present"],
        logical=str(plain["logical"]) if "logical" in plain else None,
        kinds={kind: _count(times, 1) for kind, times in plain.get("kinds", {}).items()},
        numbers=_distribution(plain["numbers"]) if "numbers" in plain else None,
        values=_values(plain),
        text_lengths=_distribution(plain["text_lengths"]) if "text_lengths" in plain else None,
        list_lengths=tuple(map(_distribution, plain.get("list_lengths", ()))),
        dimensions=tuple(map(_dimension, plain.get("dimensions", ()))),
        names=tuple(map(str, plain.get("names", ()))),
    )


def _distribution(plain: dict[str, Any]) -> Distribution:
    least, most, mean, std = (plain[key] for key in ("min", "max", "mean", "std"))
    quantiles, values = tuple(plain["quantiles"]), _values(plain)
    figures = (least, most, mean, std, *quantiles, *(value for value, _ in values))
    if len(quantiles) != 101 or std < 0 or not all(map(math.isfinite, figures)):
        raise ValueError("bad figures")
    count = _count(plain["count"], 1)
    return Distribution(count, least, most, mean, std, quantiles, values, _mean_rest(plain))


def _dimension(plain: dict[str, Any]) -> Dimension:
    least, most, mean, std = figures = [plain[key] for key in ("min", "max", "mean", "std")]
    if std < 0 or not all(map(math.isfinite, figures)):
        raise ValueError("bad figures")
    return Dimension(_count(plain["count"]), least, most, mean, std, _mean_rest(plain))


def _mean_rest(plain: dict[str, Any]) -> float | None:
    if (rest := plain.get("mean_rest")) is not None and not math.isfinite(rest):
        raise ValueError("bad figures")
    return None if rest is None else float(rest)


def _values(plain: dict[str, Any]) -> tuple[tuple[Any, int], ...]:
    values = tuple((_value(value), _count(times, 1)) for value, times in plain.get("values", ()))
    if len({(type(value), value) for value, _ in values}) < len(values):
        raise ValueError("a value is listed twice")
    return values


def _value(plain: Any) -> Value:
    if isinstance(plain, str):
        return plain.encode().decode()  # refuses a lone surrogate
    return plain if isinstance(plain, int) else base64.b64decode(plain["$b64"], validate=True)


def _count(plain: Any, least: int = 0) -> int:
    if type(plain) is not int or not least <= plain < 2**64:
        raise ValueError(f"bad count {plain!r}")
    return plain
