"""Adds up an expression over records, exactly, so that no division of the work changes the sum."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple, TypeAlias

from dscli import kernel
from dscli.kernel import Rows, Summand
from dscli.nodes.aggregate import Aggregate, aggregate
from dscli.nodes.fields import requiring_fields
from dscli.nodes.stream import Paths, Stream, Task
from dscli.reports.count import Count
from dscli.runtime.errors import TypeConflictError
from dscli.schema.editing import type_of_field

Number: TypeAlias = int | float | Decimal
SUMMED = "(sum)"
"""The field that holds each record's amount."""
_ZERO = kernel.merge_sums([])


class Sums(NamedTuple):
    """As JSON, since Python prints no decimal or very long integer as that."""

    total: str
    files: list[str]
    is_decimal: bool

    @property
    def number(self) -> Number:
        return number_of(self.total, self.is_decimal)


def number_of(text: str, is_decimal: bool) -> Number:
    if is_decimal:
        return Decimal(text)
    return int(Decimal(text)) if text.lstrip("-").isdecimal() else float(text)


@dataclass
class Totals:
    """The records from each source, and their sum as the kernel saves it."""

    records: Counter[int] = field(default_factory=Counter)
    sums: dict[int, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows, summand: Summand | None) -> "Totals":
        sums = kernel.sum_by_source(rows, summand) if summand else {}
        return cls(Counter(rows.count_by_source()), sums)

    @classmethod
    def merged(cls, parts: Iterable["Totals"]) -> "Totals":
        whole = cls()
        for part in parts:
            whole.add(part)
        return whole

    def add(self, other: "Totals") -> None:
        self.records.update(other.records)
        for source, saved in other.sums.items():
            self.sums[source] = kernel.merge_sums([saved, self.sums.get(source, _ZERO)])

    def count(self, stream: Stream) -> Count:
        files = [(file.path, self.records[file.source]) for file in dict.fromkeys(stream.files)]
        return Count(self.records.total(), files, [count for _, count in files])

    def printed(self, stream: Stream, summand: Summand) -> Sums:
        saved = [self.sums.get(file.source, _ZERO) for file in dict.fromkeys(stream.files)]
        saved.append(kernel.merge_sums(self.sums.values()))
        *files, total = (kernel.print_sum(each, summand.scale) for each in saved)
        return Sums(total, files, summand.is_decimal)


def with_summand(stream: Stream, text: str, keys: Iterable[str] = ()) -> tuple[Stream, Summand]:
    """Values that hold the fields `keys`, and the expression as `SUMMED`."""
    from dscli.expressions import (  # a plain count needs none
        advice_on,
        compile_expression,
        with_value,
    )

    expression = compile_expression(text)
    paths = list(dict.fromkeys([*keys, *expression.paths]))
    stream = requiring_fields(stream.with_json_opened(), paths, advise=advice_on([text]))
    stream = with_value(stream.values(paths or [SUMMED]), SUMMED, expression)
    amount = type_of_field(stream.schema, SUMMED).element
    if amount.is_time:
        raise TypeConflictError(
            f"--sum needs a real number, but `{expression.text}` is a {amount.logical}; "
            'a duration divided by "PT1S" is its seconds'
        )
    decimal = amount.logical if amount.logical and amount.logical.name == "decimal" else None
    return stream, Summand(SUMMED, expression.text, bool(decimal), decimal.scale if decimal else 0)


def summing(stream: Stream, text: str) -> Aggregate[tuple[Count, Sums]]:
    stream.require_finite("count --sum")
    stream, summand = with_summand(stream, text)

    def work(task: Task, stream: Stream) -> Totals:
        return Totals.merged(stream.reduce_batches(lambda rows: Totals.of(rows, summand), task))

    def add_up(found: list[Totals]) -> tuple[Count, Sums]:
        totals = Totals.merged(found)
        return totals.count(stream), totals.printed(stream, summand)

    return aggregate([stream], work, add_up, fields=Paths([SUMMED]), any_order=True)
