"""Holds the Image features that dscli declares to the images that it writes."""

import copy
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from dscli.batch.steps import on_rows
from dscli.formats.base import Encoding, Sink
from dscli.formats.images.headers import Form, add_forms, common_channels, common_dtype
from dscli.kernel import Rows
from dscli.layouts.tfds.feature_json import (
    Feature,
    class_of,
    settings_of,
    shape_json,
    shape_of,
    walk,
)
from dscli.layouts.tfds.features import FeatureSet
from dscli.nodes.stream import Stream
from dscli.runtime.errors import TypeConflictError
from dscli.schema.features import is_marked_image
from dscli.schema.paths import leaves
from dscli.storage.base import Output

_Seen: TypeAlias = dict[str, dict[Form, str]]
_DECODED = ("JPEG", "PNG", "BMP")
"""TFDS decodes a GIF to four dimensions, which no Image has."""


def watching_images(
    encoding: Encoding,
    stream: Stream,
    features: FeatureSet,
    on_features: Callable[[FeatureSet], None] | None,
) -> Encoding:
    """`on_features` is given those that suit the images. Without it, the images must suit these."""
    marked = {path for path, leaf in leaves(stream.schema) if is_marked_image(leaf.element)}
    declared = {path: each for path, each in _image_features(features) if path in marked}
    if not declared:
        return encoding
    seen: _Seen = {path: {} for path in declared}
    decode = stream.codec.decoder([*declared, "path"])

    def require_fit(found: _Seen) -> None:
        for path, forms in found.items():
            _require_fit(path, dict(forms), None if on_features else declared[path])

    def convert(rows: Rows) -> Rows:
        encoded = on_rows(encoding.convert)(rows)
        add_forms(seen, decode(rows))
        require_fit(seen)
        return encoded

    def open_sink(output: Output, count: int | None) -> Sink:
        sink = encoding.open_sink(output, count)
        vars(sink)["summary"] = seen  # so that a cluster's workers send it back
        return sink

    def conclude(last: Encoding, summaries: Sequence[Any]) -> Encoding:
        found: _Seen = {path: {} for path in declared}
        for summary in filter(None, summaries):
            for path, forms in summary.items():
                found[path] = forms | found[path]
        require_fit(found)
        if on_features:
            on_features(_described(features, found))
        return last

    return encoding._replace(convert=convert, open_sink=open_sink, conclude=conclude)


def _image_features(features: FeatureSet) -> Iterable[tuple[str, Feature]]:
    found = walk(features.tree)
    return (("/".join(path), each) for path, each in found if class_of(each) == "Image")


def _described(features: FeatureSet, seen: _Seen) -> FeatureSet:
    features = replace(features, tree=copy.deepcopy(features.tree))
    for path, feature in _image_features(features):
        if forms := seen.get(path):
            settings = settings_of(feature)
            shape = shape_json([*shape_of(settings)[:2], common_channels(forms)])
            settings.update(shape=shape, dtype=common_dtype(forms))
    return features


def _require_fit(path: str, forms: dict[Form, str], stored: Feature | None) -> None:
    settings = settings_of(stored) if stored else {}
    channels = shape_of(settings)[2:]
    for form, name in forms.items():
        if form.kind not in _DECODED:
            cause = f"is a {form.kind} file, which TFDS cannot decode; resize converts it, and"
        elif stored and (
            form.dtype != settings.get("dtype", "uint8")
            or (channels in ([1], [4]) and channels != [form.channels])
        ):
            cause = (
                f"is {form.dtype}[{form.channels}], but the folder's are "
                f"{settings.get('dtype')}{channels}; write all splits at once, or"
            )
        elif form.dtype == "uint16" and not common_dtype(forms):
            cause = (
                "has 16 bits where others have 8, and TFDS declares one depth; "
                "resize --output-type jpeg gives all 8, and"
            )
        else:
            continue
        cure = f"--cast {shlex.quote(f'{path}=bytes')} stores plain bytes"
        raise TypeConflictError(f"the image {name} {cause} {cure}", field=path)
