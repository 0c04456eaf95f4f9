"""Finds the fields of a record that say where things are in its image: masks, boxes and points."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from dscli.formats.images import BadImage, kind_of_name
from dscli.formats.images.boxes import SLACK
from dscli.formats.images.decoding import ImageFile
from dscli.formats.images.framing import Framing, Size
from dscli.formats.images.headers import form_of
from dscli.formats.images.masks import looks_like_mask
from dscli.formats.images.naming import MASK_HINTS, MASK_WORDS, words_of
from dscli.formats.images.resizing import Resized
from dscli.formats.images.samples import deep_samples

_PLACES = re.compile(
    r"b?box(es)?|bndbox|rects?|rois?|keypoints?|kpts|landmarks?|polygons?|contours?|"
    r"segmentations?|rle"
)
_OF_OBJECTS = re.compile(r"(objects?|annotations?|shapes|regions)\b.*\b(area|points?)")
_ABOUT_PLACES = re.compile(
    r"labels?|class(es)?|categor(y|ies)|ids?|names?|text|types?|scores?|conf(idence)?|count|num|"
    r"visib(le|ility)|occluded|truncated|difficult|iscrowd|format|path|3d"
)
_EDGE = re.compile(r"\b([xy] ?(min|max)s?|(min|max) [xy]|(\w*eye|nose|\w*mouth)\b.* [xy])$")
_COORDINATE = re.compile(r"[xywh]\d?|c[xy]|width|height|left|top|right|bottom|counts|\d+")
_CORNERS = [
    {"x1", "y1", "x2", "y2"},
    {"x0", "y0", "x1", "y1"},
    *({x, y, *sides} for x, y in (("x", "y"), ("cx", "cy"), ("xcenter", "ycenter"), ("left", "top"))
      for sides in (("w", "h"), ("width", "height"))),
    {"left", "top", "right", "bottom"},
]  # fmt: skip
_NUMBER = re.compile(r"\d+\.?\d*(?:e-\d+)?")


def untrue_labels(
    fields: Mapping[str, list[Any]],
    image: Resized,
    framing: Framing,
    boxes: Collection[str],
    is_label: bool,
) -> tuple[list[str], list[str]]:
    """The masks, and the other fields, that would still describe the old image.

    `fields` has the values at each path. `boxes` are paths whose type says so. If the image
    `is_label` itself, other masks are not held to it.
    """
    is_moved = bool(image.turn or framing.is_random)  # even if these draws leave it in place
    keeps_frame = not (is_moved or image.placement.is_cropped or image.placement.is_padded)
    if image.size == image.old_size and keeps_frame:
        return [], []
    masks = {} if is_label else _masks(fields, image.old_size)
    sure = {*boxes, *_corners(tuple(fields))}

    def is_untrue(path: str, values: list[Any]) -> bool:
        if not (masks or is_label) and _names_a_mask_file(path, values):
            return True
        numbers = _coordinates(path, values, path in sure)
        # Those from 0 to 1 are shares of the sides, and stay true while all of the image stays.
        return len(numbers) > 0 and not (keeps_frame and all(np.abs(numbers - 0.5) <= 0.5 + SLACK))

    return (
        [path for path, sizes in masks.items() if is_moved or set(sizes) != {image.size}],
        [path for path, values in fields.items() if path not in masks and is_untrue(path, values)],
    )


def may_be_boxes(path: str, values: list[Any]) -> bool:
    is_named = not {"box", "boxes", "bbox", "bboxes", "rect", "rects"}.isdisjoint(
        words_of(path)[-1:]
    )
    return is_named and all(np.size(each) % 4 == 0 for each in values)


def _masks(fields: Mapping[str, list[Any]], size: Size) -> dict[str, list[Size | None]]:
    found = {}
    for path, values in fields.items():
        if sizes := [each for value in values for each in _mask_size(path, value, size)]:
            found[path] = sizes
    return found


def _mask_size(path: str, value: Any, size: Size) -> Iterator[Size | None]:
    """Nothing if the value is no mask, and None if its size is not known."""
    words = set(words_of(path))
    is_named = bool(words & MASK_WORDS) and "attention" not in words
    is_hinted = bool(words & MASK_HINTS)
    if isinstance(value, np.ndarray) and value.ndim > 1 and value.size:
        sides = [(value.shape[at + 1], value.shape[at]) for at in range(value.ndim - 1)]
        if size in sides and (is_hinted or value.ndim == 2):
            yield size
        elif is_named and "segmentation" not in words:  # which may be polygons
            yield max(sides, key=min)
    elif isinstance(value, np.ndarray):
        if is_hinted and value.size == size[0] * size[1] > 1:
            yield size
    elif isinstance(value, bytes) and form_of(value):
        with suppress(BadImage):
            file = ImageFile(value)
            if is_hinted and (is_named or file.size == size or words & {"label", "annotation"}):
                yield file.size
            elif file.size == size and not file.is_lossy:
                pixels = file.upright()
                deep = deep_samples(file, pixels)
                if looks_like_mask(pixels if deep is None else deep, False):
                    yield size
    elif is_named and (isinstance(value, bytes | str) and len(value) >= size[0] * size[1] > 255):
        yield None  # raw pixels


def _names_a_mask_file(path: str, values: list[Any]) -> bool:
    is_named = not MASK_WORDS.isdisjoint(words_of(path))
    return is_named and any(isinstance(each, str) and kind_of_name(each) for each in values)


@lru_cache(maxsize=64)
def _corners(paths: tuple[str, ...]) -> list[str]:
    """Names such as x and width make a box only together."""
    by_parent: dict[str, dict[str, str]] = {}
    for path in paths:
        parent, _, name = path.rpartition("/")
        by_parent.setdefault(parent, {})["".join(words_of(name))] = path
    boxes = ((names, each) for names in by_parent.values() for each in _CORNERS)
    return [names[name] for names, corners in boxes if corners <= names.keys() for name in corners]


def _coordinates(path: str, values: list[Any], is_sure: bool) -> np.ndarray[Any, Any]:
    """The field's finite numbers, if they are places."""
    if not (least := 1 if is_sure else _least_numbers(path)):
        return np.empty(0)
    parts = [np.empty(0)]
    for value in values:
        if isinstance(value, str | bytes):  # as a CSV holds a list
            text = value if isinstance(value, str) else value.decode("latin-1")
            is_prose = text[:1].isalpha() and not text.startswith(("POLYGON", "MULTI"))
            parts.append(np.array([] if is_prose else _NUMBER.findall(text), float))
        elif np.asarray(value).dtype.kind in "iuf":
            parts.append(np.ravel(value))
    numbers = np.concatenate(parts)
    finite: np.ndarray[Any, Any] = numbers[np.isfinite(numbers)]
    return finite if len(numbers) >= least else np.empty(0)


@lru_cache(maxsize=4096)
def _least_numbers(path: str) -> int:
    """How many make a place of a field of this name, or 0. A lone box_office is none."""
    words = words_of(path)
    if _EDGE.search(" ".join(words)) or _OF_OBJECTS.search(" ".join(words)):
        return 1
    at = next((at for at, word in enumerate(words) if _PLACES.fullmatch(word)), None)
    if at is None or any(map(_ABOUT_PLACES.fullmatch, words[at:])):
        return 0
    return 1 if _COORDINATE.fullmatch(words[-1]) else 2
