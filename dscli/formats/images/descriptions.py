"""New values for the fields that describe an image: its sides, channels, format and file name."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from dscli.batch.field_values import only
from dscli.formats.images import SUFFIXES, kind_of_name
from dscli.formats.images.naming import IMAGE_WORDS, words_of
from dscli.formats.images.resizing import Resized

_AROUND = {"size", "json", "meta", "metadata", "info", "num", "n", "file", "px", "pixel", "pixels"}
_SIDES = {"width": 0, "w": 0, "height": 1, "h": 1}
_SHAPES = ("shape", "size", "resolution", "dimensions")
_NAMES = ("path", "filepath", "filename", "name", "file")
_FORMATS = ("format", "ext", "extension", "mime", "mimetype")


def new_descriptions(fields: Mapping[str, Any], own: str, image: Resized) -> dict[str, Any]:
    """By path, for the `fields` outside lists. `own` is the path of the image."""
    own_words = set(words_of(own))
    is_other = any(
        isinstance(only(value), bytes) and set(words_of(path)[:1]) & IMAGE_WORDS
        for path, value in fields.items()
    )
    owners = own_words if is_other or image.is_mask else own_words | IMAGE_WORDS
    changes: dict[str, Any] = {}
    sides: dict[tuple[str, ...], dict[int, str]] = {}
    for path, value in fields.items():
        *before, last = words_of(path) or [""]
        if value is None or not set(before) <= owners | _AROUND:
            continue
        if before[:1] == ["image"] and image.is_mask and own_words - {*before, "encoded", "bytes"}:
            continue  # image/width is not of image/segmentation/class/encoded
        if last in _SIDES:
            sides.setdefault(tuple(before), {})[_SIDES[last]] = path
        elif last in _SHAPES and (shape := _shape(value, last, image)):
            changes[path] = _like(value, shape)
        elif last == "channels" and _number(value) in (1, 2, 3, 4):
            changes[path] = _like(value, [image.channels])
        elif image.kind != image.old_kind and (last != "name" or "file" in before):
            changes.update((path, _like(value, [text])) for text in _text(value, last, image))
    for before_side, paths in sides.items():
        old = {axis: _number(fields[path]) for axis, path in paths.items()}
        # A height that is not the image's may be a person's.
        stored = image.old_size[::-1] if image.turn else image.old_size
        fits = any(all(n == size[at] for at, n in old.items()) for size in (image.old_size, stored))
        if fits or (owners & set(before_side) and None not in old.values()):
            changes |= {path: _like(fields[path], [image.size[at]]) for at, path in paths.items()}
    return changes


def stated_size(fields: Mapping[str, Any]) -> tuple[float | None, float | None]:
    """The width and height that a record gives for its image."""
    sides = {}
    for path, value in fields.items():
        *before, last = words_of(path) or [""]
        if last in _SIDES and set(before) <= IMAGE_WORDS | _AROUND:
            sides[_SIDES[last]] = _number(value)
    return sides.get(0), sides.get(1)


def _number(value: Any) -> float | None:
    value = only(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
    if isinstance(value, str) and value.isdecimal() and len(value) < 10:
        return int(value)
    return value if type(value) in (int, float) else None


def _shape(value: Any, name: str, image: Resized) -> list[int]:
    if not (isinstance(value, np.ndarray) and value.shape in ((2,), (3,))):
        return []
    # Where both orders fit, a shape is NumPy's, and a size is Pillow's.
    for step in (-1, 1) if name == "shape" else (1, -1):
        if tuple(value[:2].tolist()) == image.old_size[::step]:
            return [*image.size[::step], image.channels][: len(value)]
    return []


def _text(value: Any, name: str, image: Resized) -> Iterator[str]:
    """For an image that has become another kind of file."""
    value = only(value)
    text = value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
    if not isinstance(text, str):
        return
    if name in _NAMES and image.kind and "://" not in text:
        if kind_of_name(text) not in (None, image.kind):
            # It is added, so that a.bmp and a.png keep different names.
            yield f"{text}.{SUFFIXES[image.kind][0]}"
    elif name in _FORMATS:
        prefix = next((each for each in ("image/", ".") if text.startswith(each)), "")
        if kind_of_name(f".{text.removeprefix(prefix)}") not in (None, image.kind):
            kind = image.kind or "RAW"
            yield prefix + (kind if text.isupper() else kind.lower())


def _like(old: Any, new: list[Any]) -> Any:
    """In the type and shape of the old value."""
    if isinstance(old, np.ndarray | np.generic):
        values = np.array(new).astype(old.dtype)
        if values.tolist() != new:
            return np.array(new).reshape(old.shape)[()]  # the output's type refuses it by name
        return values.reshape(old.shape)[()]
    if isinstance(old, list):
        return [_like(old[0], new)]
    if isinstance(old, bytes):
        return str(new[0]).encode(errors="surrogateescape")
    return type(old)(new[0])
