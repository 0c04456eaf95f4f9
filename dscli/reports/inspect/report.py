"""Everything that one look at a stream found."""

import base64
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from dscli.kernel import Rows, abridge, to_python
from dscli.reports.inspect.sampling import Survey, survey
from dscli.reports.inspect.summaries import FieldSummary, Spread, summarise_fields
from dscli.reports.inspect.tfds import TfdsSummary, feature_of, summarise_tfds
from dscli.runtime.origins import translate_errors
from dscli.schema.field_table import table_entry, unique_paths
from dscli.schema.settling import FormatLimits, settle
from dscli.schema.types import Type
from dscli.stream.codec import Codec
from dscli.stream.stream import InputFile, Stream

SHOWN_ITEMS = 6
_SHOWN_VALUES = 400
_LONGEST_JSON_VALUE = 200
_FRAMING_BYTES = {"tfrecord": 16, "jsonl": 1}


class FileSummary(NamedTuple):
    file: InputFile
    records: int | None


@dataclass(frozen=True)
class Inspection:
    """What `Dataset.inspect` found. `to_json` gives it as `dscli inspect --json` prints it."""

    records: int | None
    """None unless it was declared, or the stream was read to its end."""
    estimated_records: int | None
    endless: bool
    ordered: bool
    files: list[FileSummary]
    is_plain_read: bool
    """The records are just those of the files, which are therefore shards."""
    tfds: TfdsSummary | None
    schema: Type
    fields: list[FieldSummary]
    survey: Survey
    codec: Codec

    @property
    def read(self) -> int:
        """The number of records behind the counts and ranges."""
        return self.survey.profile.count

    def abridged(self, row: Rows) -> Any:
        """A record as Python values. A list longer than `SHOWN_ITEMS` keeps just one item more."""
        with translate_errors():
            return to_python(
                self.codec.decoder().then(abridge(SHOWN_ITEMS + 1, _SHOWN_VALUES))(row)
            )[0]

    def to_json(self) -> dict[str, Any]:
        names = unique_paths(summary.field for summary in self.fields)
        plain = {
            "records": self.records,
            "sampled": self.read,
            "complete": not self.survey.limit,
            "ordered": self.ordered,
            "files": [_file_json(file) for file in self.files],
            "fields": {
                name: {**table_entry(summary.field, self.schema.is_bare, name), **_figures(summary)}
                for name, summary in zip(names, self.fields, strict=True)
            },
        }
        extras = {
            "estimated_records": self.estimated_records,
            "endless": self.endless,
            "tfds": self.tfds and self.tfds._asdict(),
        }
        return plain | {name: extra for name, extra in extras.items() if extra}

    def to_html(self) -> str:
        """One page that needs no other file."""
        from dscli.reports.inspect.page import page

        return page(self)


def inspect(stream: Stream, whole: bool) -> Inspection:
    found = survey(stream, whole)
    schema = settle(stream.schema, found.profile, FormatLimits("a table of fields", lenient=True))
    records = stream.count if found.limit else found.profile.count
    return Inspection(
        records=records,
        estimated_records=_estimate(stream, found) if records is None else None,
        endless=stream.endless and bool(found.limit),
        ordered=stream.ordered,
        files=_files(stream, found),
        is_plain_read=stream.runs is not None,
        tfds=summarise_tfds(stream.provenance, {file.path for file in stream.files}),
        schema=schema,
        fields=list(summarise_fields(schema, found, stream.codec)),
        survey=found,
        codec=stream.codec,
    )


def _files(stream: Stream, found: Survey) -> list[FileSummary]:
    """A file has a count only while the stream is just its files' records."""
    if stream.runs is None:
        return [FileSummary(file, None) for file in stream.files]
    listed = Counter(run.file.source for run in stream.runs)
    return [
        FileSummary(run.file, run.declared)
        if found.limit or listed[run.file.source] > 1
        else FileSummary(run.file, found.by_source[run.file.source])
        for run in stream.runs
    ]


def _estimate(stream: Stream, found: Survey) -> int | None:
    """To two digits, from the files' sizes, where the rows are the stored bytes."""
    if not stream.runs or stream.endless or stream.codec.name == "values":
        return None
    files = [run.file for run in stream.runs]
    framing = _FRAMING_BYTES.get(files[0].format.partition(":")[0])
    if not framing or any(file.compression or file.size is None for file in files):
        return None
    read = found.profile.count
    estimate = sum(file.size or 0 for file in files) / (found.row_bytes / read + framing)
    rounded = int(float(f"{estimate:.2g}"))
    return rounded if rounded > read else None


def _file_json(summary: FileSummary) -> dict[str, Any]:
    file = summary.file
    plain = {
        "path": file.path,
        "format": file.format,
        "compression": file.compression,
        "bytes": file.size,
    }
    return plain if summary.records is None else {**plain, "records": summary.records}


def _spread_json(spread: Spread | None) -> dict[str, Any]:
    return {"min": spread.least, "max": spread.most, "mean": spread.mean} if spread else {}


def _figures(summary: FieldSummary) -> dict[str, Any]:
    sample = {
        "values": summary.sampled,
        "distinct": summary.distinct,
        "example": _json_value(summary.example),
        "commonest": [{"value": _json_value(value), "count": n} for value, n in summary.commonest],
        "histograms": {
            chart.of: {"edges": chart.edges, "counts": chart.counts} for chart in summary.histograms
        },
        "blobs": [
            {
                "kind": blobs.kind,
                "count": blobs.times,
                "mean_bytes": blobs.mean_size,
                "details": blobs.details[:10],
            }
            for blobs in summary.blobs
        ],
    }
    extras = {
        "nan": summary.nans,
        "infinite": summary.infinities,
        "null_items": summary.nulls_in_lists,
        "kinds": len(summary.kinds) > 1 and summary.kinds,
        "length": _spread_json(summary.lengths),
        "bytes": _spread_json(summary.sizes),
        "tfds": feature_of(summary.field),
        "sample": summary.sampled and sample,
    }
    return {
        "present": summary.field.present,
        **_spread_json(summary.numbers),
        **{name: extra for name, extra in extras.items() if extra},
    }


def _json_value(value: Any) -> Any:
    """Strict JSON, and short: a long value is its start and its size."""
    if isinstance(value, str | bytes):
        data = value.encode() if isinstance(value, str) else value
        try:
            text = data.decode()
        except UnicodeDecodeError:
            is_short = len(data) <= _LONGEST_JSON_VALUE
            return {"$b64": base64.b64encode(data).decode()} if is_short else {"bytes": len(data)}
        is_short = len(text) <= _LONGEST_JSON_VALUE
        return text if is_short else {"start": text[:_LONGEST_JSON_VALUE], "bytes": len(data)}
    if isinstance(value, complex):
        return [_json_value(value.real), _json_value(value.imag)]
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value
