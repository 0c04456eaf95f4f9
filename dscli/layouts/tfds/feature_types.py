"""The type of the records that TFDS features describe.

Each node of the type keeps the feature that it came from in a hint, so that the feature
survives any stage that leaves its field alone.
"""

import json
from dataclasses import replace

from dscli.layouts.tfds.feature_json import (
    Feature,
    class_of,
    make_feature,
    settings_of,
    shape_json,
    shape_of,
    size_of,
    walk,
)
from dscli.schema.types import NUMERIC, VARIES, Type, list_of, struct

_TEXT = make_feature("Text")
_PLAIN_DICT = make_feature("FeaturesDict")
_STRING_DTYPES = ("string", "object", "str", "bytes")


def record_type(features: Feature) -> Type:
    """It is open, because TFDS ignores further keys, and features of unknown classes are such."""
    root, lists = feature_type(features), []
    while root and root.kind == "list":
        lists.append(root)
        root = root.item
    if not root or root.kind != "struct":
        return struct({}, open=True)
    # A record that is a sequence of objects has the keys of an object of sequences.
    for outer in reversed(lists):
        root = root.with_fields({name: outer.with_item(field) for name, field in root.children})
    return replace(root, open=True)


def unknown_features(features: Feature) -> list[str]:
    """Names the features that `record_type` leaves loose."""
    found: dict[tuple[str, ...], str] = {}
    depths: dict[tuple[str, ...], int] = {}
    for path, feature in walk(features):
        depth = depths.get(path, depths.get(path[:-1], 0))
        depths[path] = depth + (class_of(feature) in ("Sequence", "Dataset"))
        is_container = class_of(feature) in ("FeaturesDict", "Sequence", "Dataset")
        if not is_container and not feature_type(feature, depth):
            found[path] = feature["pythonClassName"]
    return [f"'{'/'.join(path)}' ({name})" for path, name in found.items()]


def kept_feature(node: Type) -> Feature | None:
    """The feature that a node came from. A dictionary or a sequence comes without its content."""
    hint = node.hint("tfds")
    return json.loads(hint) if hint else None


def _keeping(node: Type, feature: Feature) -> Type:
    return node.with_hints(tfds=json.dumps(feature, sort_keys=True, separators=(",", ":")))


def feature_type(feature: Feature, depth: int = 0) -> Type | None:
    """None if it is not known how it is stored. `depth` counts the sequences around the feature."""
    name, settings = class_of(feature), settings_of(feature)
    if name == "FeaturesDict":
        types = {key: feature_type(child, depth) for key, child in settings["features"].items()}
        fields = struct({key: field for key, field in types.items() if field})
        shell = {**feature, "featuresDict": {}}
        if not fields.children:
            return None
        return fields if shell == _PLAIN_DICT else _keeping(fields, shell)
    if name in ("Sequence", "Dataset"):
        item = feature_type(settings["feature"], depth + 1)
        length = size_of(settings.get("length", 0))
        return item and _keeping(list_of(item, length), {**feature, "sequence": {}})
    if name == "Translation":
        text = _keeping(Type("string"), _TEXT)
        return _keeping(struct(dict.fromkeys(map(str, settings["languages"]), text)), feature)
    if name == "TranslationVariableLanguages":
        pair = dict.fromkeys(("language", "translation"), _keeping(Type("string"), _TEXT))
        return _keeping(list_of(struct(pair)), feature)
    if name == "Video":
        length, *frame_shape = shape_of(settings) or [VARIES, VARIES, VARIES, 3]
        shared = {key: settings[key] for key in ("dtype", "encodingFormat") if key in settings}
        frame = make_feature("Image", shape=shape_json(frame_shape), **shared)
        return _keeping(list_of(_keeping(Type("bytes"), frame), length), feature)
    if name in ("Image", "LabeledImage") or (name == "Audio" and settings.get("lazyDecode")):
        return _keeping(Type("bytes"), feature)
    if name in ("Text", "ClassLabel"):
        return _keeping(Type("string" if name == "Text" else "int64"), feature)
    if name == "BBoxFeature":
        return list_of(_keeping(Type("float32"), feature), 4)
    return _tensor_type(feature, depth) if name else None


def _tensor_type(feature: Feature, depth: int) -> Type | None:
    settings = settings_of(feature)
    dtype = "string" if settings["dtype"] in _STRING_DTYPES else settings["dtype"]
    encoding = (settings.get("encoding") or "none").lower()
    sizes = shape_of(settings)
    with_shape = sizes.count(VARIES) > 1
    if dtype not in (*NUMERIC, "string") or encoding not in ("none", "bytes", "zlib"):
        return None
    if with_shape and (encoding == "none" or depth > 1):
        return None
    node = _keeping(Type(dtype), feature)
    if encoding != "none":
        node = node.with_hints(
            encoding=encoding, cell_rank=str(len(sizes)), with_shape="yes" if with_shape else None
        )
    elif dtype == "float64":
        node = node.with_hints(encoding="none")
    for axis in reversed(range(len(sizes))):
        # In a sequence, only tensors that are stored one by one can differ in shape.
        node = list_of(node, sizes[axis], even=encoding == "none" if depth else axis > 0)
    return replace(node, optional=bool(settings.get("optional")) and not depth)
