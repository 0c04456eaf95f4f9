"""Resizes the image in each record, and keeps the record's other fields true of it."""

import shlex
from array import array
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from dscli import kernel
from dscli.batch.batches import PAUSE
from dscli.batch.field_values import field_reader, file_content, only
from dscli.batch.python_values import packed, records_in
from dscli.formats.images import BadImage, BadLabel, UnfitImage, kind_of_name
from dscli.formats.images.descriptions import new_descriptions
from dscli.formats.images.followers import Followers
from dscli.formats.images.framing import DRAWS, Framing
from dscli.formats.images.labels import may_be_boxes, untrue_labels
from dscli.formats.images.naming import (
    IMAGE_WORDS,
    MASK_HINTS,
    file_name,
    image_error,
    image_name,
    words_of,
)
from dscli.formats.images.resizing import Resized, Resizer
from dscli.formats.tfrecord.placement import example_node
from dscli.kernel import Converter, Rows
from dscli.nodes.randomness import uniform_draws
from dscli.runtime.errors import DataError, DscliError, TypeConflictError
from dscli.runtime.origins import error_at
from dscli.schema.features import tfds_class
from dscli.schema.nodes import conformer
from dscli.schema.paths import join_path, leaves, lies_within, type_at
from dscli.schema.types import LOOSE, Type, list_of, struct

_NEW = "feature"
_SKIP = "--skip-bad leaves it out"


class Result(NamedTuple):
    rows: Rows
    skipped: list[tuple[Rows, str, str]]
    """Each record, what is wrong with it, and its name."""
    error: DscliError | None
    """It comes after the rows."""


class RecordResizer:
    """What a thread does with a few records."""

    def __init__(
        self, resize: Resizer, field: str, followers: Followers, schema: Type, skips: bool
    ) -> None:
        self._resize, self._field, self._schema, self._skips = resize, field, schema, skips
        self._read, self._followers, words = field_reader(field), followers, set(words_of(field))
        self._is_label, self._is_picture = bool(words & MASK_HINTS), bool(words & IMAGE_WORDS)
        self._boxes = {
            path for path, leaf in leaves(schema) if tfds_class(leaf.element) == "BBoxFeature"
        }

    def __call__(self, rows: Rows) -> Result:
        """If the framing is random, the rows have their seeds."""
        draws: list[list[float]] = [[]] * len(rows)
        if self._resize.framing.is_random:
            draws, rows = list(uniform_draws(rows, DRAWS)), kernel.strip_keys(rows)
        made: list[tuple[int, dict[str, Any]]] = []
        skipped: list[tuple[Rows, str, str]] = []
        error: DscliError | None = None
        # All pixels come first, since their work would drive the rest out of the caches.
        images = list(self._images(rows, draws))
        for at, (image, fields) in enumerate(zip(images, records_in(rows), strict=True)):
            record = rows[at : at + 1]
            try:
                if isinstance(image, Exception):
                    raise image
                made.append((at, self._changes(image, fields) if image else {}))
            except TypeConflictError as conflict:
                field = conflict.field or self._field
                error = error_at(TypeConflictError, rows.origin(at), conflict.cause, field)
            except UnfitImage as problem:
                error = image_error(record, self._field, str(problem), TypeConflictError)
            except BadImage as problem:
                if self._skips:
                    name = image_name(record, self._field)
                    skipped.append((record, f"the image {problem}", name))
                else:
                    error = image_error(record, self._field, f"{problem}; {_SKIP}")
            except BadLabel as problem:
                if self._skips:
                    skipped.append((record, f"{problem.field}: {problem.cause}", ""))
                else:
                    cause = f"{problem.cause}; {_SKIP}"
                    error = error_at(DataError, rows.origin(at), cause, problem.field)
            if error:
                break
        runs = groupby(
            made, lambda each: [(path, _feature_kind(new)) for path, new in each[1].items()]
        )
        parts = [self._changed(rows, *zip(*run, strict=True)) for _, run in runs]
        return Result(kernel.join_rows(parts) if parts else PAUSE, skipped, error)

    def _images(self, rows: Rows, draws: list[list[float]]) -> Iterator[Resized | Exception | None]:
        for at, value in enumerate(map(only, records_in(self._read(rows)))):
            is_hinted = partial(self._is_hinted, rows[at : at + 1])
            try:
                yield None if value is None else self._resize(_source(value), draws[at], is_hinted)
            except (TypeConflictError, UnfitImage, BadImage) as problem:
                yield problem

    def _changes(self, image: Resized, whole: Any) -> dict[str, Any]:
        """The new values, by path."""
        self._require_true_name(image)
        single = dict(_fields(whole if isinstance(whole, dict) else {}, self._field))
        following = self._followers.moved(single, image)
        fields = {path: list(_values(each)) for path, each in single.items()}
        for path, each in single.items():
            for inner, item in _in_lists(each, path):
                fields.setdefault(inner, []).extend(_values(item))
        if following.paths:
            fields = {p: each for p, each in fields.items() if not lies_within(p, following.paths)}
        # Masks may be resized one by one, and then their image.
        is_label = self._is_label or (image.is_mask and not self._is_picture)
        framing = self._resize.framing
        if any(untrue := untrue_labels(fields, image, framing, self._boxes, is_label)):
            raise _refusal(*untrue, fields, image, framing)
        descriptions = new_descriptions(single, self._field, image)
        return {self._field: image.value, **descriptions, **following.changes}

    def _is_hinted(self, record: Rows) -> bool:
        name = " ".join([self._field, *(file_name(record, self._field) or "").split("/")[-2:]])
        return not MASK_HINTS.isdisjoint(words_of(name))

    def _require_true_name(self, image: Resized) -> None:
        """A WebDataset's field is the suffix of its file."""
        claimed = kind_of_name(f".{self._field}")
        if claimed and image.kind not in (None, claimed, image.old_kind):
            rename = shlex.quote(f"{self._field}=image")
            raise TypeConflictError(
                f"its name says {claimed}, but it would hold a {image.kind}; "
                f"rename it first, with select --rename {rename}"
            )

    def _changed(
        self, rows: Rows, positions: tuple[int, ...], changes: tuple[dict[str, Any], ...]
    ) -> Rows:
        rows = kernel.take_rows(rows, array("q", positions))
        for path, first in changes[0].items():
            new = packed([each[path] for each in changes], rows)
            is_loose = (
                path != self._field and (type_at(self._schema, path) or LOOSE).kind == "loose"
            )
            is_feature = self._followers.wraps_scalars or path not in self._followers.named
            if is_loose and is_feature and (kind := _feature_kind(first)):
                new = _as_feature(kind)(new)
            rows = kernel.set_values(rows, path, new)
        return rows


def _feature_kind(value: Any) -> str | None:
    """The dtype of the feature of an Example that holds this value, if one does."""
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return {"int64": "int64", "float32": "float32"}.get(value.dtype.name)
    is_text = isinstance(value, list) and all(isinstance(each, bytes | str) for each in value)
    return "bytes" if is_text else None


@lru_cache(maxsize=8)
def _as_feature(kind: str) -> Converter:
    """Expressions take an Example's list of one for its value, which no other list allows."""
    schema = struct({_NEW: list_of(Type(kind))})
    encode = conformer(schema, "cast").then(kernel.encode_example(example_node(schema)))
    return (
        kernel.nest_under(_NEW)
        .then(encode)
        .then(kernel.decode_loose_example([]))
        .then(field_reader(_NEW))
    )


def _source(value: Any) -> Any:
    if (content := file_content(value)) is not None:
        return content
    shape = getattr(value, "shape", ()) if getattr(value, "dtype", None) == "uint8" else ()
    if shape and all(shape) and (len(shape) == 2 or shape[2:] in ((1,), (3,), (4,))):
        return value
    if isinstance(value, dict) and "path" in value:
        raise BadImage("is only a path, without its bytes")
    raise TypeConflictError("it is neither an image file's bytes nor an array of uint8[H,W,3]")


def _fields(
    record: dict[str, Any], but: str | None = None, parent: str = ""
) -> Iterator[tuple[str, Any]]:
    """Those outside lists. Hugging Face's {bytes, path} is one, its bytes."""
    for name, value in record.items():
        path = join_path(parent, name)
        if path == but:
            continue
        if not isinstance(value, dict):
            yield path, value
        elif value.keys() == {"bytes", "path"} and but != f"{path}/bytes":
            yield path, value["bytes"] or value["path"]
        else:
            yield from _fields(value, but, path)


def _in_lists(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """The fields of the objects in a list."""
    for item in value if isinstance(value, list) else ():
        found = _fields({"": item}) if isinstance(item, dict) else [("", item)]
        for name, field in found:
            inner = join_path(path, name) if name else path
            if isinstance(item, dict):
                yield inner, field
            yield from _in_lists(field, inner)


def _values(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _values(item)
    elif value is not None and not isinstance(value, dict):
        yield value


def _refusal(
    masks: list[str],
    places: list[str],
    fields: Mapping[str, list[Any]],
    image: Resized,
    framing: Framing,
) -> TypeConflictError:
    ways = {
        "turned by its EXIF": image.turn,
        "cropped": framing.crop == "random" or image.placement.is_cropped,
        "flipped": framing.flip,
        "padded": image.placement.is_padded,
    }
    how = next((way for way, holds in ways.items() if holds), "scaled")
    drop = f"select --drop {shlex.quote(','.join([*places, *masks]))}"
    if not places:
        what = "this mask"
        cure = f"add --masks {shlex.quote(','.join(masks))}, or drop it first with {drop}"
    else:
        what = "these boxes, points or outlines"
        cure = f"drop them first, with {drop}, or rename what is no place in the image"
        if boxes := next((path for path in places if may_be_boxes(path, fields[path])), None):
            places = [boxes, *places]
            flag = f"--boxes {shlex.quote(boxes)}:FORM"
            cure = f"add {flag}, where FORM is xywh, xyxy or yxyx; or {cure}"
        elif words_of(places[0])[-1] in ("area", "areas"):
            cure = f"add --box-fields {shlex.quote(places[0])}, or {cure}"
    cause = f"{what} would not fit the image once it is {how}; {cure}"
    return TypeConflictError(cause, field=[*places, *masks][0])
