"""Inspects a stream, and gives the findings as JSON or as a page."""

import base64
import json
import math
from collections import Counter
from typing import Any

from dscli.batch.codec import VALUES
from dscli.formats.registry import format_of
from dscli.nodes.stream import Stream, Task
from dscli.reports.inspect.blobs import as_bytes
from dscli.reports.inspect.page import page
from dscli.reports.inspect.sampling import Sample, take_sample
from dscli.reports.inspect.summaries import (
    DatasetSummary,
    FieldSummary,
    FileSummary,
    Spread,
    summarise_fields,
)
from dscli.reports.inspect.text import type_name
from dscli.schema.features import class_names, tfds_class
from dscli.schema.field_table import table_entry, unique_paths
from dscli.schema.settling import FormatLimits, settle

_LONGEST_JSON_VALUE = 200


class Inspection(DatasetSummary):
    """What `Dataset.inspect` found. Printed, it is what the command shows."""

    def __repr__(self) -> str:
        from dscli.reports.inspect.drawing import drawn

        return drawn(self, coloured=False)

    def to_json(self) -> dict[str, Any]:
        """As `dscli inspect --json` prints it."""
        names = unique_paths(summary.field for summary in self.fields)
        plain = {
            "records": self.records,
            "sampled": self.read,
            "complete": not self.sample.limit,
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
        return page(self)


def inspection_of(stream: Stream, sample: Sample) -> Inspection:
    schema = settle(stream.schema, sample.profile, FormatLimits("a table of fields", lenient=True))
    records = stream.count if sample.limit else sample.profile.count
    paths = {file.path for file in stream.files}
    return Inspection(
        records=records,
        estimated_records=_estimate(stream, sample) if records is None else None,
        endless=stream.endless and bool(sample.limit),
        ordered=stream.ordered,
        files=_files(stream, sample),
        is_plain_read=stream.runs is not None,
        tfds=stream.dataset.summary(paths) if stream.dataset else None,
        schema=schema,
        fields=list(summarise_fields(schema, sample, stream.codec)),
        sample=sample,
        codec=stream.codec,
    )


def field_types(stream: Stream) -> dict[str, str]:
    """A pipe keeps what is read for this."""
    replayed = stream.with_source(
        lambda task: stream.batches(Task(replay=True)), count=stream.count
    )
    fields = inspection_of(replayed, take_sample(replayed, whole=False)).fields
    return dict(
        zip(unique_paths(each.field for each in fields), map(type_name, fields), strict=True)
    )


def _files(stream: Stream, sample: Sample) -> list[FileSummary]:
    """A file has a count only while the stream is just its files' records."""
    if stream.runs is None:
        return [FileSummary(file, None) for file in stream.files]
    listed = Counter(run.file.source for run in stream.runs)
    files: list[FileSummary] = []
    for run in stream.runs:
        is_read = not sample.limit and listed[run.file.source] == 1
        count = sample.by_source[run.file.source] if is_read else run.declared
        if files and files[-1].file == run.file and not format_of(run.file):
            # A folder of images is cut into runs, which are no files.
            earlier = files.pop().records
            count = None if earlier is None or count is None else earlier + count
        files.append(FileSummary(run.file, count))
    return files


def _estimate(stream: Stream, sample: Sample) -> int | None:
    """To two digits, from the files' sizes, where the rows are the stored bytes."""
    if not stream.runs or stream.endless or stream.codec == VALUES:
        return None
    files = [run.file for run in stream.runs]
    first = format_of(files[0])
    framing = first.framing if first else None
    if not framing or any(file.compression or file.size is None for file in files):
        return None
    read = sample.profile.count
    estimate = sum(file.size or 0 for file in files) / (sample.row_bytes / read + framing)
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
        "tfds": tfds_class(summary.field.leaf),
        "image": summary.holds_images,
        "names": class_names(summary.field.leaf),
        "sample": summary.sampled and sample,
    }
    return {
        "present": summary.field.present,
        **_spread_json(summary.numbers),
        **({"std": summary.std} if summary.numbers else {}),
        **{name: extra for name, extra in extras.items() if extra},
    }


def _json_value(value: Any) -> Any:
    """Strict JSON, and short: a long value is its start and its size."""
    if isinstance(value, str | bytes):
        data = as_bytes(value)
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
        return json.dumps(value)
    return value
