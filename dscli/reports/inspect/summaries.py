"""What a dataset and each field hold: exact figures from the profile, the rest from a draw."""

import math
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from dscli.batch.codec import Codec
from dscli.kernel import (
    Rows,
    abridge,
    from_python,
    join_rows,
    rows_from_list,
    sample_values,
    to_python,
    validate_values,
)
from dscli.nodes.inputs import DatasetInfo, InputFile
from dscli.reports.inspect.blobs import Blob, as_bytes, recognise
from dscli.reports.inspect.histogram import Histogram, Measure, histogram
from dscli.reports.inspect.sampling import Sample
from dscli.reports.tokens import TokenText
from dscli.runtime.origins import translate_errors
from dscli.schema.conversions import as_iso_text
from dscli.schema.features import is_image
from dscli.schema.field_table import Field, fields_of
from dscli.schema.profile import EMPTY_PROFILE, Extent, Profile
from dscli.schema.types import COMPLEX, FLOATS, INTEGERS, TEXT, Type

COMMONEST = 10
SHOWN_ITEMS = 6
_SHOWN_VALUES = 400
_VALUES_IN_ALL = 100_000
_VALUES_PER_FIELD = range(20, 5001)
_REALS = (*INTEGERS, *FLOATS, "number")
_KINDS = (*_REALS, *COMPLEX, *TEXT, "bool", "list", "object")
_UNSAMPLED: dict[str, Any] = {"scalars": [], "lengths": [], "item": None, "fields": {}}


class Spread(NamedTuple):
    least: float
    most: float
    mean: float | None


class BlobGroup(NamedTuple):
    kind: str
    times: int
    mean_size: int
    details: list[str]
    """The distinct dimensions or sound formats, commonest first."""


@dataclass(frozen=True)
class FieldSummary:
    field: Field
    shape: tuple[int, ...]
    kinds: dict[str, int]
    """How many values are of each dtype, lists or objects. Inside lists, each item counts."""
    numbers: Spread | None
    """Of the finite ones."""
    nans: int
    infinities: int
    nulls_in_lists: int
    lengths: Spread | None
    """Of the first dimension that varies."""
    sizes: Spread | None
    """Of text and bytes, in bytes."""
    sampled: int
    """The number of values behind what follows."""
    distinct: int
    commonest: list[tuple[Any, int]]
    """Empty if no value repeats."""
    example: Any
    blobs: list[BlobGroup]
    histograms: list[Histogram]
    std: float | None = None
    """The population standard deviation of `numbers`."""

    @property
    def dtype(self) -> str:
        return self.field.leaf.kind

    @property
    def holds_images(self) -> bool:
        levels = self.field.levels
        return self.dtype == "bytes" and any(is_image(node.element) for _, node in levels)

    @property
    def is_estimate(self) -> bool:
        return self.sampled < sum(self.kinds.values())


class FileSummary(NamedTuple):
    file: InputFile
    records: int | None


@dataclass(frozen=True)
class DatasetSummary:
    """What the terminal, the page and the JSON are all made from."""

    records: int | None
    """None unless it was declared, or the stream was read to its end."""
    estimated_records: int | None
    endless: bool
    ordered: bool
    files: list[FileSummary]
    is_plain_read: bool
    """The records are just those of the files, which are therefore shards."""
    tfds: DatasetInfo | None
    schema: Type
    fields: list[FieldSummary]
    sample: Sample
    codec: Codec
    texts: Sequence[Sequence[TokenText]] = ()
    """The token lists of the first records, if a tokenizer was given."""

    @property
    def read(self) -> int:
        """The number of records behind the counts and ranges."""
        return self.sample.profile.count

    def abridged(self, row: Rows) -> Any:
        """A record as Python values. A list longer than `SHOWN_ITEMS` keeps just one item more."""
        with translate_errors():
            shown = self.codec.decoder().then(as_iso_text(self.schema))
            shortened = shown.then(abridge(SHOWN_ITEMS + 1, _SHOWN_VALUES))
            return to_python(shortened(row))[0]


def summarise_fields(schema: Type, sample: Sample, codec: Codec) -> Iterator[FieldSummary]:
    fields = list(fields_of(schema, sample.profile))
    capacity = _VALUES_IN_ALL // max(1, len(fields))
    capacity = max(_VALUES_PER_FIELD[0], min(_VALUES_PER_FIELD[-1], capacity))
    with translate_errors():
        rows = join_rows([row for _, row in sorted(sample.drawn)])
        drawn = sample_values(rows, codec.decoder(), capacity)
    for field in fields:
        yield _summarise(field, sample.profile, drawn, schema.is_bare)


def _summarise(field: Field, seen: Profile, drawn: dict[str, Any], is_bare: bool) -> FieldSummary:
    shape: list[int] = []
    lengths, charts = None, []
    for depth, (name, node) in enumerate(field.levels):
        if depth or not is_bare:
            seen = seen.fields.get(name, EMPTY_PROFILE)
            drawn = drawn["fields"].get(name, _UNSAMPLED)
        for size in node.shape:
            if size < 0 and seen.lengths and (not lengths or lengths.least == lengths.most):
                lengths = _spread(seen.lengths, seen.times("list"))
                charts = _chart("lengths", drawn["lengths"], lengths)
            shape.append(size)
            seen, drawn = seen.item or EMPTY_PROFILE, drawn["item"] or _UNSAMPLED

    values = to_python(validate_values()(rows_from_list(drawn["scalars"])))
    numbers = _numbers(seen, field.leaf.kind)
    sizes = seen.text_bytes and _spread(seen.text_bytes, sum(map(seen.times, TEXT)))
    texts = [value for value in values if isinstance(value, str | bytes)] if sizes else []
    reals = [value for value in values if type(value) in (int, float)] if numbers else []
    charts += _chart("values", reals, numbers)
    if not field.leaf.logical:
        charts += _chart("bytes", [len(as_bytes(text)) for text in texts], sizes)
    # The packed form keeps true apart from 1, and makes NaN equal to itself.
    by_packed = dict(zip(drawn["scalars"], values, strict=True))
    tally = Counter(drawn["scalars"]).most_common(COMMONEST)
    repeats = tally and tally[0][1] > 1
    return FieldSummary(
        field=field,
        shape=tuple(shape),
        kinds={
            kind: observation.times
            for kind, observation in seen.observations.items()
            if kind in _KINDS and observation.times
        },
        numbers=numbers,
        nans=seen.times("nan"),
        infinities=seen.infinities,
        nulls_in_lists=seen.times("null") if shape else 0,
        lengths=lengths,
        sizes=sizes,
        sampled=len(values),
        distinct=len(by_packed),
        commonest=[(by_packed[packed], times) for packed, times in tally] if repeats else [],
        example=values[0] if values else None,
        blobs=_group_blobs([blob for text in texts if (blob := recognise(text))]),
        histograms=charts,
        std=_deviation(seen) if numbers else None,
    )


def _chart(of: Measure, numbers: list[Any], spread: Spread | None) -> list[Histogram]:
    chart = spread and histogram(of, numbers, spread.least, spread.most)
    return [chart] if chart else []


def _spread(extent: Extent, count: int) -> Spread | None:
    return Spread(extent.least, extent.most, extent.total / count) if count else None


def _deviation(seen: Profile) -> float | None:
    if not math.isfinite(seen.squares):
        return None
    return float(f"{math.sqrt(max(0, seen.squares) / seen.finite):.9g}")


def _numbers(seen: Profile, dtype: str) -> Spread | None:
    if seen.least is None or seen.most is None:
        return None
    count = seen.finite
    is_sound = math.isfinite(seen.total) and not seen.times("bool")  # the total counts bools
    # The last digits of a sum depend on where the batches were cut.
    mean = float(f"{seen.total / count:.12g}") if is_sound else None
    return Spread(_as_printed(seen.least, dtype), _as_printed(seen.most, dtype), mean)


def _as_printed(number: float, dtype: str) -> float:
    """The shortest decimal that restores a narrow float."""
    if dtype == "bfloat16":
        bits = struct.pack("<f", number)[2:]
        return float(to_python(from_python([object()], unpack=lambda _: (dtype, (), bits)))[0])
    if code := {"float16": "e", "float32": "f"}.get(dtype):
        for digits in range(1, 10):
            short = float(f"{number:.{digits}g}")
            with suppress(OverflowError):
                if struct.unpack(code, struct.pack(code, short))[0] == number:
                    return short
    return number


def _group_blobs(blobs: list[Blob]) -> list[BlobGroup]:
    groups = []
    for kind, times in Counter(blob.kind for blob in blobs).most_common():
        alike = [blob for blob in blobs if blob.kind == kind]
        details = Counter(blob.detail for blob in alike if blob.detail).most_common()
        size = sum(blob.size for blob in alike) // times
        groups.append(BlobGroup(kind, times, size, [detail for detail, _ in details]))
    return groups
