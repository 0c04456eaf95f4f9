"""The sampled records' images and sounds, with the values that label them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from dscli.formats.images.headers import png_file
from dscli.kernel import Rows, abridge, keep_fields, to_python
from dscli.reports.inspect.blobs import as_bytes, recognise
from dscli.reports.inspect.summaries import DatasetSummary, FieldSummary
from dscli.reports.inspect.text import is_categorical
from dscli.runtime.origins import translate_errors

_MOST_FIELDS = 6
_MOST_MEDIA_SAMPLES = 48
_MOST_TRIED = 500
_MOST_LABELS = 3
_LONGEST_LABEL = 30
_MEDIA_BYTES = 12_000_000
_SMALLEST_SIDE = 4
_LARGEST_SIDE = 320
_LABEL_NAMES = re.compile("label|class|categor|caption|target|^y$", re.IGNORECASE)


class Media(NamedTuple):
    type: str
    data: bytes


class MediaSample(NamedTuple):
    position: int
    media: Media
    labels: list[tuple[FieldSummary, Any]]


class Gallery(NamedTuple):
    path: str
    media_samples: list[MediaSample]
    too_large: int
    """How many were left out to keep the page small."""


def galleries(dataset: DatasetSummary) -> Iterator[Gallery]:
    shown = [summary for summary in dataset.fields if _holds_media(summary)][:_MOST_FIELDS]
    candidates = [summary for summary in dataset.fields if _can_label(summary)]
    labels = sorted(candidates, key=_label_rank)[:_MOST_LABELS]
    for summary in shown:
        room, too_large = _MEDIA_BYTES // len(shown), 0
        media_samples: list[MediaSample] = []
        for position, row in dataset.sample.drawn[:_MOST_TRIED]:
            if len(media_samples) + too_large == _MOST_MEDIA_SAMPLES // min(len(shown), 2):
                break
            media = _media(_value(dataset, row, summary, whole=True))
            if media and len(media.data) > room:
                too_large += 1
            elif media:
                room -= len(media.data)
                values = [(label, _value(dataset, row, label)) for label in labels]
                present = [(label, value) for label, value in values if value is not None]
                media_samples.append(MediaSample(position, media, present))
        if media_samples or too_large:
            yield Gallery(summary.field.path, sorted(media_samples), too_large)


def _holds_media(summary: FieldSummary) -> bool:
    return bool(summary.blobs) or (summary.dtype == "uint8" and len(summary.shape) >= 2)


def _can_label(summary: FieldSummary) -> bool:
    if not summary.sampled or _holds_media(summary):
        return False
    is_short = bool(summary.sizes) or all(size == 1 for size in summary.shape)
    return bool(_LABEL_NAMES.search(summary.field.path)) or (is_short and summary.distinct > 1)


def _label_rank(summary: FieldSummary) -> tuple[bool, bool, bool]:
    """By name first. Then what reads like a caption, before paths and hashes."""
    is_long = bool(summary.sizes and summary.sizes.least > _LONGEST_LABEL)
    return not _LABEL_NAMES.search(summary.field.path), is_long, not is_categorical(summary)


def _value(dataset: DatasetSummary, row: Rows, summary: FieldSummary, whole: bool = False) -> Any:
    """A `whole` value has its numbers as arrays. Of a list of objects, the first stands for all."""
    convert = dataset.codec.decoder()
    names = [name for name, _ in summary.field.levels]
    if dataset.schema.is_bare:
        del names[0]
    else:
        convert = convert.then(keep_fields([summary.field.path]))
    with translate_errors():
        values = convert(row) if whole else convert.then(abridge(7, 100))(row)
        value = to_python(values, _array if whole else None)[0]
    for name in names:
        value = _first(value)
        value = value.get(name) if isinstance(value, dict) else None
    return value[0] if not whole and isinstance(value, list) and len(value) == 1 else value


def _first(value: Any) -> Any:
    while isinstance(value, list):
        value = value[0] if value else None
    return value


def _array(dtype: str, shape: tuple[int, ...], data: bytes) -> Any:
    import numpy

    return numpy.frombuffer(data, dtype).reshape(shape) if dtype == "uint8" else None


def _media(value: Any) -> Media | None:
    first = _first(value)
    if not isinstance(first, str | bytes):
        return _picture(value) if hasattr(first, "shape") else None
    blob = recognise(first)
    return Media(blob.media_type, as_bytes(first)) if blob and blob.media_type else None


def _picture(value: Any) -> Media | None:
    """Grey, RGB or RGBA, with its channels last or first. Of several, the first is taken."""
    import numpy

    try:
        pixels = numpy.asarray(value, numpy.uint8)
    except (ValueError, TypeError):  # ragged, or with nulls
        return _media(value[0])
    if not pixels.size or pixels.ndim < 2:
        return None
    while pixels.ndim > 3:
        pixels = pixels[0]
    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0) if len(pixels) == 3 else pixels[0]
    if min(pixels.shape[:2]) < _SMALLEST_SIDE:
        return None
    step = -(-max(pixels.shape[:2]) // _LARGEST_SIDE)
    small = numpy.atleast_3d(pixels[::step, ::step])
    lines = b"".join(b"\0" + line.tobytes() for line in small)
    return Media("image/png", png_file(small.shape, 8, lines))
