"""Resizes the image in each record, and keeps the record's other fields true of it."""

import shlex
from array import array
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from dscli import kernel
from dscli.batch.batches import PAUSE
from dscli.batch.field_values import field_reader, file_content, only
from dscli.batch.python_values import packed, records_in
from dscli.formats.images import BadImage, UnfitImage, kind_of_name
from dscli.formats.images.descriptions import new_descriptions
from dscli.formats.images.labels import untrue_labels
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
from dscli.runtime.errors import DscliError, TypeConflictError
from dscli.runtime.origins import error_at
from dscli.schema.features import tfds_class
from dscli.schema.nodes import conformer
from dscli.schema.paths import join_path, leaves, type_at
from dscli.schema.types import BARE_NAME, LOOSE, Type, list_of, struct

_NEW = "\0resized"


class Result(NamedTuple):
    rows: Rows
    skipped: list[tuple[Rows, str, str]]
    """Each record, what is wrong with it, and its name."""
    error: DscliError | None
    """It comes after the rows."""


class RecordResizer:
    """What a thread does with a few records."""

    def __init__(self, resize: Resizer, field: str, schema: Type, skips: bool) -> None:
        self._resize, self._field, self._schema, self._skips = resize, field, schema, skips
        self._read, words = field_reader(field), set(words_of(field))
        self._is_label, self._is_picture = bool(words & MASK_HINTS), bool(words & IMAGE_WORDS)
        self._boxes = {
            path for path, leaf in leaves(schema) if tfds_class(leaf.element) == "BBoxFeature"
        }

    def __call__(self, rows: Rows) -> Result:
        made: list[tuple[int, dict[str, Any]]] = []
        skipped: list[tuple[Rows, str, str]] = []
        error: DscliError | None = None
        values = map(only, records_in(self._read(rows)))
        for at, (value, fields) in enumerate(zip(values, records_in(rows), strict=True)):
            record = rows[at : at + 1]
            try:
                made.append((at, {} if value is None else self._changes(record, value, fields)))
            except TypeConflictError as conflict:
                field = conflict.field or self._field
                error = error_at(TypeConflictError, rows.origin(at), conflict.cause, field)
            except UnfitImage as problem:
                error = image_error(record, self._field, str(problem), TypeConflictError)
            except BadImage as problem:
                if self._skips:
                    skipped.append(
                        (record, f"the image {problem}", image_name(record, self._field))
                    )
                else:
                    error = image_error(record, self._field, f"{problem}; --skip-bad leaves it out")
            if error:
                break
        runs = groupby(made, lambda each: [(path, type(new)) for path, new in each[1].items()])
        parts = [self._changed(rows, *zip(*run, strict=True)) for _, run in runs]
        return Result(kernel.join_rows(parts) if parts else PAUSE, skipped, error)

    def _changes(self, record: Rows, value: Any, whole: Any) -> dict[str, Any]:
        """The new values, by path."""
        name = " ".join([self._field, *(file_name(record, self._field) or "").split("/")[-2:]])
        image = self._resize(_source(value), not MASK_HINTS.isdisjoint(words_of(name)))
        self._require_true_name(image)
        fields: dict[str, list[Any]] = {}
        single: dict[str, Any] = {}
        for path, each in _fields(whole if isinstance(whole, dict) else {}, self._field):
            fields.setdefault(path, []).extend(_values(each))
            single[path] = each
        for path, each in list(single.items()):
            for inner, item in _in_lists(each, path):
                fields.setdefault(inner, []).extend(_values(item))
        # Masks are resized one by one, and then their image.
        is_label = self._is_label or (image.is_mask and not self._is_picture)
        if any(untrue := untrue_labels(fields, image, self._boxes, is_label)):
            raise _refusal(*untrue, image)
        return {self._field: image.value, **new_descriptions(single, self._field, image)}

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
            new = packed([{_NEW: each[path]} for each in changes], rows)
            is_loose = (
                path != self._field and (type_at(self._schema, path) or LOOSE).kind == "loose"
            )
            if is_loose and np.shape(first) == (1,):
                new = _as_feature(np.asarray(first).dtype.kind)(new)
            rows = _setter(path, self._schema.is_bare)(kernel.bundle_across([rows, new]))
        return rows


@lru_cache(maxsize=64)
def _setter(path: str, is_bare: bool) -> Converter:
    return (
        kernel.merge_records([BARE_NAME, ""])
        .then(kernel.set_field(path, field_reader(_NEW)))
        .then(field_reader(BARE_NAME) if is_bare else kernel.drop_fields([_NEW]))
    )


@lru_cache(maxsize=8)
def _as_feature(kind: str) -> Converter:
    """Expressions take an Example's list of one for its value, which no other list allows."""
    schema = struct({_NEW: list_of(Type({"i": "int64", "f": "float32"}.get(kind, "bytes")))})
    encode = conformer(schema, "cast").then(kernel.encode_example(example_node(schema)))
    return encode.then(kernel.decode_loose_example([]))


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


def _refusal(masks: list[str], places: list[str], image: Resized) -> TypeConflictError:
    how = "turned by its EXIF" if image.is_turned else "cropped" if image.is_cropped else "scaled"
    drop = f"select --drop {shlex.quote(','.join([*places, *masks]))}"
    if places:
        what = "these boxes, points or outlines"
        cure = f"drop them first, with {drop}, or rename what is no place in the image"
    elif image.is_turned:
        what, cure = "this mask", f"drop it first, with {drop}"
    else:
        resize = f"resize --field {shlex.quote(masks[0])} and the same --size"
        what, cure = "this mask", f"resize it first, with {resize}, or drop it with {drop}"
    cause = f"{what} would not fit the image once it is {how}; {cure}"
    return TypeConflictError(cause, field=[*places, *masks][0])
