"""Makes statistics of a stream's values."""

import math
from bisect import bisect_left
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate
from typing import Any

from dscli import kernel
from dscli.kernel import Rows
from dscli.nodes.stream import Stream
from dscli.reports.statistics.stored import (
    Dimension,
    Distribution,
    FieldStatistics,
    Statistics,
    Value,
    is_coarse,
)
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors
from dscli.schema.conversions import decimals_as_numbers, logical_leaves
from dscli.schema.features import class_names
from dscli.schema.paths import leaves


class Gatherer:
    """Give it the stream's values in any order, from one thread at a time."""

    def __init__(self, stream: Stream) -> None:
        self._statistician = kernel.Statistician()
        self._prepare = decimals_as_numbers(stream.schema)
        self._logical = {path: str(logical) for path, logical in logical_leaves(stream.schema)}
        self._names = {
            path: tuple(map(str, class_names(leaf.element) or ()))
            for path, leaf in leaves(stream.schema)
        }
        self._memory = stream.settings.memory

    def observe(self, values: Rows) -> None:
        with translate_errors():
            self._statistician.observe(self._prepare(values))
        self._require_room()

    def saved(self) -> bytes:
        return self._statistician.saved()

    def merge(self, saved: bytes) -> None:
        """Adds what another has `saved`, as if this one had seen those values too."""
        self._statistician.merge(saved)
        self._require_room()

    def _require_room(self) -> None:
        if self._statistician.held > self._memory:
            raise UsageError(
                f"the counts of values in {len(self._statistician.paths())} fields need more "
                "than --memory; raise it, or name fewer with --fields"
            )

    def statistics(self) -> Statistics:
        fields = {}
        for path in map(bytes.decode, self._statistician.paths()):
            report = self._statistician.report(path.encode())
            fields[path] = _field(report, self._logical.get(path), self._names.get(path, ()))
        return Statistics(self._statistician.records, fields)


def _field(report: dict[str, Any], logical: str | None, names: tuple[str, ...]) -> FieldStatistics:
    numbers, text_lengths = _distribution(report["numbers"]), _distribution(report["text_lengths"])
    booleans = [(bool(at), times) for at, times in enumerate(report["booleans"]) if times]
    texts = [(_text(data), times) for data, times in sorted(report["texts"])]
    values: list[tuple[Value, int]] = [*booleans, *((numbers and numbers.values) or ()), *texts]
    is_listed = (not numbers or numbers.values) and (not text_lengths or texts)
    kinds = {
        "boolean": sum(report["booleans"]),
        "number": numbers.count if numbers else 0,
        "text": text_lengths.count if text_lengths else 0,
        **{kind: report[kind] for kind in ("nan", "infinite", "complex")},
    }
    dimensions = tuple(_dimension(*each) for each in report["dimensions"])
    are_all_vectors = numbers and numbers.count == sum(each.count for each in dimensions)
    return FieldStatistics(
        present=report["present"],
        logical=logical,
        kinds={kind: times for kind, times in kinds.items() if times},
        numbers=numbers and replace(numbers, values=()),
        values=tuple(values) if is_listed else (),
        text_lengths=text_lengths,
        list_lengths=tuple(filter(None, map(_distribution, report["list_lengths"]))),
        dimensions=dimensions if are_all_vectors else (),
        names=names,
    )


def _dimension(count: int, least: float, most: float, sums: list[tuple[int, bytes]]) -> Dimension:
    if not count:
        return Dimension(0)
    return Dimension(count, least, most, *_moments(count, *_exact_sums(sums)))


def _moments(count: int, total: Fraction, squares: Fraction) -> tuple[float, float, float | None]:
    """The mean, the deviation, and the rest of the mean if it matters."""
    exact = total / count
    mean, std = float(exact), _root(squares / count - exact**2)
    return mean, std, float(exact - Fraction(mean)) if is_coarse(mean, std) else None


def _text(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _distribution(report: dict[str, Any]) -> Distribution | None:
    values = sorted(report["integers"])
    counts = values or sorted(report["bins"])
    if not counts:
        return None
    least, most = (values[0][0], values[-1][0]) if values else (report["least"], report["most"])
    ranks = list(accumulate(times for _, times in counts))
    count = ranks[-1]
    total, squares = _exact_sums(report["sums"])
    total += sum(value * times for value, times in values)
    squares += sum(value * value * times for value, times in values)
    inner = (counts[bisect_left(ranks, -(-count * at // 100))][0] for at in range(1, 100))
    mean, std, mean_rest = _moments(count, total, squares)
    return Distribution(
        count=count,
        min=least,
        max=most,
        mean=mean,
        std=std,
        mean_rest=mean_rest,
        quantiles=(least, *(min(max(type(least)(each), least), most) for each in inner), most),
        values=tuple(values),
    )


def _exact_sums(by_exponent: list[tuple[int, bytes]]) -> tuple[Fraction, Fraction]:
    """Of the numbers, and of their squares."""
    total = squares = 0
    lowest = min((key >> 1 for key, _ in by_exponent), default=0)
    for key, packed in by_exponent:
        size, high, mixed, low = (
            int.from_bytes(packed[at : at + 16], "little") for at in range(0, 64, 16)
        )
        shift = (key >> 1) - lowest
        total += (-size if key & 1 else size) << shift
        squares += ((high << 64) + (mixed << 33) + low) << 2 * shift
    unit = Fraction(2) ** lowest
    return total * unit, squares * unit * unit


def _root(variance: Fraction) -> float:
    """The variance itself may be beyond a float."""
    half = (variance.numerator.bit_length() - variance.denominator.bit_length()) // 2
    return math.ldexp(math.sqrt(variance / Fraction(4) ** half), half)
