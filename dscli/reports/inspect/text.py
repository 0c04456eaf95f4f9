"""The findings in words, for the terminal and the page alike. Users' text comes out printable."""

import json
import math
import os
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

from dscli.nodes.inputs import DatasetInfo
from dscli.reports.inspect.blobs import TENSOR_PROTO, recognise
from dscli.reports.inspect.sampling import FIRST_BYTES
from dscli.reports.inspect.summaries import (
    SHOWN_ITEMS,
    DatasetSummary,
    FieldSummary,
    FileSummary,
    Spread,
)
from dscli.runtime.settings import format_size
from dscli.runtime.text import printable
from dscli.schema.conversions import iso_text
from dscli.schema.features import class_names, tfds_class
from dscli.schema.types import type_text

_UNEVEN = 1.5
_KEY_WIDTH = 100
_MOSTLY_DISTINCT = 0.7


class Fact(NamedTuple):
    text: str
    tone: Literal["plain", "data", "quiet", "alarm"] = "plain"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percentage(part: int, whole: int) -> str:
    """Only none is 0%, and only all is 100%."""
    percent = 100 * part / whole if whole else 0
    if 0 < percent < 0.95:
        return f"{percent:.1f}%" if percent >= 0.05 else "<0.1%"
    if 99.05 < percent < 100:
        return f"{percent:.1f}%" if percent < 99.95 else ">99.9%"
    return f"{percent:.0f}%"


def number(value: float, digits: int = 4) -> str:
    if isinstance(value, int):
        return str(value)
    if not math.isfinite(value):
        return json.dumps(value)
    return f"{value:.0f}" if 10**digits - 1 <= abs(value) < 1e13 else f"{value:.{digits}g}"


def span(least: float, most: float) -> str:
    """With as many digits as it takes to tell the ends apart."""
    if least == most:
        return repr(least)
    digits = next((n for n in range(4, 17) if number(least, n) != number(most, n)), 17)
    return f"{number(least, digits)} … {number(most, digits)}"


def scalar(value: Any, width: int) -> str:
    """Text is cut after about `width` characters."""
    if isinstance(value, str | bytes):
        if blob := recognise(value):
            return f"<{blob.kind}, {format_size(blob.size)}>"
        try:
            text = value.decode() if isinstance(value, bytes) else value
        except UnicodeDecodeError:
            return f"<binary, {format_size(len(value))}>"
        quoted = printable(text[:width].replace("\\", "\\\\").replace('"', '\\"'))
        return f'"{quoted}{"…" if len(text) > width else ""}"'
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, complex):
        return repr(value).strip("()")
    return repr(value) if isinstance(value, int) or math.isfinite(value) else number(value)


def preview(value: Any, width: int, items: int = SHOWN_ITEMS) -> str:
    """An abridged value, much as JSON. Lists inside lists are cut shorter."""
    if isinstance(value, list):
        is_nested = any(isinstance(item, list | dict) for item in value)
        most = min(items, 2) if is_nested else items
        shown = [preview(item, width, 3) for item in value[:most]]
        return f"[{', '.join(shown + ['…'] * (len(value) > most))}]"
    if isinstance(value, dict):
        members = (
            f"{printable(key[:_KEY_WIDTH])}: {preview(item, width, items)}"
            for key, item in value.items()
        )
        return f"{{{', '.join(members)}}}"
    return scalar(value, width)


def labelled(summary: FieldSummary, value: Any, width: int) -> str:
    """A class label comes with its name, and a time as ISO 8601."""
    if summary.field.leaf.is_time and type(value) is int:
        return iso_text(summary.field.leaf, value)
    names = class_names(summary.field.leaf) or ()
    if type(value) is int and 0 <= value < len(names):
        return f"{value}={scalar(str(names[value]), width)}"
    return preview(value, width)


def type_name(summary: FieldSummary) -> str:
    return type_text(str(summary.field.leaf.logical or summary.dtype), summary.shape)


def is_categorical(summary: FieldSummary) -> bool:
    """Its commonest values say more than an example would."""
    if not summary.commonest or summary.blobs:
        return False
    top = summary.commonest[0][1]
    if summary.distinct == 1 or (top > 2 and top * 10 >= summary.sampled):
        return True
    return _repeats(summary) and top * (20 if summary.numbers else 100) >= summary.sampled


def _repeats(summary: FieldSummary) -> bool:
    return summary.distinct < _MOSTLY_DISTINCT * summary.sampled


def facts(summary: FieldSummary) -> Iterator[Fact]:
    """The first of them is what the field's first histogram spans."""
    lengths, numbers, sizes = summary.lengths, summary.numbers, summary.sizes
    is_ragged = bool(lengths and lengths.least < lengths.most)
    if lengths and is_ragged:
        yield Fact(f"length {span(lengths.least, lengths.most)}")
        yield from _mean(lengths)
    is_told_below = is_categorical(summary) or summary.dtype == "json"
    if numbers and summary.field.leaf.is_time:
        ends = dict.fromkeys(labelled(summary, end, 0) for end in numbers[:2])
        yield from [Fact(" … ".join(ends))] * (len(ends) > 1 or not is_told_below)
    elif numbers and (numbers.least < numbers.most or not is_told_below):
        yield Fact(f"{'items ' if is_ragged else ''}{span(numbers.least, numbers.most)}")
        yield from _mean(numbers)
    for blobs in summary.blobs:
        part = f" ({percentage_of(blobs.times, summary)})" if blobs.times < summary.sampled else ""
        yield Fact(f"{blobs.kind}, {format_size(blobs.mean_size)}{part}")
        if blobs.details:
            others = len(blobs.details) - 1
            yield Fact(blobs.details[0] + (f" and {plural(others, 'other')}" if others else ""))
        if blobs.kind == TENSOR_PROTO:
            yield Fact(f"--decode {printable(summary.field.path)}=tensor reads it", "quiet")
    is_text = not summary.field.leaf.logical
    if sizes and sizes.least < sizes.most and is_text and not is_categorical(summary):
        yield Fact(f"{format_size(sizes.least)} … {format_size(sizes.most)}")
    if lengths and not is_ragged:
        yield Fact(f"length {lengths.least}")
    counts = {"NaN": summary.nans, "infinite": summary.infinities, "null": summary.nulls_in_lists}
    yield from (Fact(f"{count:,} {what}", "alarm") for what, count in counts.items() if count)
    if len(summary.kinds) > 1 and (summary.dtype == "json" or "number" not in summary.kinds):
        for kind, count in summary.kinds.items():
            yield Fact(f"{'float' if kind == 'number' else kind}: {count:,}", "alarm")
    named = "ClassLabel" if class_names(summary.field.leaf) else None
    feature = tfds_class(summary.field.leaf) or ("Image" if summary.holds_images else named)
    if feature not in (None, "Tensor", "Scalar", "Text"):
        yield Fact(printable(str(feature)), "quiet")


def sample_facts(summary: FieldSummary, width: int, most: int) -> Iterator[Fact]:
    """The commonest values, or else an example."""
    if not summary.kinds:
        yield Fact("no values", "quiet")
    elif is_categorical(summary):
        for value, times in notable_values(summary, most):
            shown = labelled(summary, value, width)
            yield Fact(f"{shown} ({percentage_of(times, summary)})", "data")
    elif summary.sampled and not summary.blobs:
        example = summary.example
        shown = number(example) if isinstance(example, float) else labelled(summary, example, width)
        yield Fact(f"e.g. {shown}", "data")
    is_listed = is_categorical(summary) and summary.distinct <= max(1, most)
    if _repeats(summary) and not is_listed and not summary.blobs:
        yield Fact(f"{summary.distinct:,}{'+' if summary.is_estimate else ''} distinct", "quiet")


def notable_values(summary: FieldSummary, most: int) -> list[tuple[Any, int]]:
    """The commonest. Those under 1% are left out, unless they complete the list."""
    least = 0 if summary.distinct <= most else summary.sampled / 100
    return [(value, times) for value, times in summary.commonest[:most] if times >= least]


def percentage_of(times: int, summary: FieldSummary) -> str:
    return ("~" if summary.is_estimate else "") + percentage(times, summary.sampled)


def _mean(spread: Spread) -> Iterator[Fact]:
    if spread.mean is not None and spread.least < spread.most:
        yield Fact(f"mean {number(spread.mean)}")


def _common_start(paths: list[str]) -> str:
    return os.path.commonprefix(paths)  # noqa: RUF071 (shards' names start alike)


def title(dataset: DatasetSummary) -> str:
    paths = list(dict.fromkeys(summary.file.path for summary in dataset.files))
    if dataset.tfds and dataset.tfds.name:
        return printable(" ".join(filter(None, (dataset.tfds.name, dataset.tfds.version))))
    if len(paths) <= 1:
        return printable("".join(paths)) or "records"
    start = _common_start(paths).rstrip("0")
    return printable(f"{start}*") if start else plural(len(paths), "input")


def overview(dataset: DatasetSummary) -> list[str]:
    if dataset.records is not None:
        count = plural(dataset.records, "record")
    elif dataset.estimated_records:
        count = f"about {dataset.estimated_records:,} records"
    else:
        count = "endless" if dataset.endless else f"at least {plural(dataset.read, 'record')}"
    files = [summary.file for summary in dataset.files]
    sizes = [file.size for file in files]
    return [
        count,
        "a bare value" if dataset.schema.is_bare else plural(len(dataset.fields), "field"),
        *([plural(len(files), "file")] if len(files) > 1 else []),
        *dict.fromkeys(file.format for file in files if file.format),
        *dict.fromkeys(file.compression for file in files if file.compression),
        *([format_size(sum(filter(None, sizes)))] if sizes and None not in sizes else []),
        *(["ordered"] if dataset.ordered else []),
    ]


def coverage(dataset: DatasetSummary) -> str:
    """Which records the figures are of."""
    limit, sampled = dataset.sample.limit, len(dataset.sample.drawn)
    if limit:
        why = {
            "records": "",
            "bytes": f" ({format_size(FIRST_BYTES)} is the limit)",
            "fields": " (they have very many fields)",
        }[limit]
        more = "" if dataset.endless else "; --all reads every one"
        read = f"Read the first {plural(dataset.read, 'record')}{why}{more}."
    else:
        read = "Read every record."
    if not any(summary.is_estimate and summary.sampled for summary in dataset.fields):
        return read
    source = plural(sampled, "record") if sampled < dataset.read else "values"
    exact = "" if limit else " Counts, ranges and means are exact."
    return f"{read}{exact} Charts, blobs and ~shares come from a random sample of {source}."


Bar: TypeAlias = tuple[str, int, str]
"""A name, an amount, and that amount in words."""


def split_bars(tfds: DatasetInfo) -> list[Bar]:
    return [
        (printable(name) + ("" if name in tfds.read else " (not read)"), count, f"{count:,}")
        for name, count in tfds.splits.items()
    ]


class Balance(NamedTuple):
    """How the data is divided among the files."""

    amounts: list[int]
    in_records: bool

    def amount(self, value: int) -> str:
        return f"{value:,}" if self.in_records else format_size(value)

    def bars(self, files: list[FileSummary]) -> list[Bar]:
        named = zip(file_names(files), self.amounts, strict=True)
        return [(name, n, self.amount(n)) for name, n in named]


def balance_facts(dataset: DatasetSummary, balance: Balance) -> Iterator[Fact]:
    least, most = min(balance.amounts), max(balance.amounts)
    ends = " … ".join(dict.fromkeys(map(balance.amount, (least, most))))
    yield Fact(f"{ends}{' records' if balance.in_records else ''} each")
    are_alike = dataset.is_plain_read and not (dataset.tfds and dataset.tfds.read[1:])
    if not least and most:
        yield Fact(f"{balance.amounts.count(0):,} empty", "alarm")
    elif are_alike and most > _UNEVEN * least and most > least + 1:
        yield Fact(f"uneven: the largest is {most / least:.1f} times the smallest", "alarm")


def balance(files: list[FileSummary]) -> Balance | None:
    records = [summary.records for summary in files if summary.records is not None]
    sizes = [summary.file.size for summary in files if summary.file.size is not None]
    if len(files) < 2 or len(files) not in (len(records), len(sizes)):
        return None
    return Balance(records, True) if len(records) == len(files) else Balance(sizes, False)


def file_names(files: list[FileSummary]) -> list[str]:
    """Without their common folder."""
    paths = [summary.file.path for summary in files]
    folder = _common_start(paths).rfind("/") + 1
    return [printable(path[folder:]) for path in paths]
