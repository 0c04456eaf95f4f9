"""The JSON of TFDS features, brought from any of its dialects to the current one.

Malformed JSON raises KeyError, TypeError, ValueError or AttributeError.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

Feature: TypeAlias = dict[str, Any]

_PACKAGE = "tensorflow_datasets.core.features."
# Each class's module, and the key under which its settings stand.
_CLASSES = {
    "FeaturesDict": ("features_dict", "featuresDict"),
    "Sequence": ("sequence_feature", "sequence"),
    "Dataset": ("dataset_feature", "sequence"),
    "Tensor": ("tensor_feature", "tensor"),
    "Scalar": ("scalar", "tensor"),
    "Text": ("text_feature", "text"),
    "ClassLabel": ("class_label_feature", "classLabel"),
    "Image": ("image_feature", "image"),
    "LabeledImage": ("labeled_image", "image"),
    "Video": ("video_feature", "video"),
    "Audio": ("audio_feature", "audio"),
    "BBoxFeature": ("bounding_boxes", "boundingBox"),
    "Translation": ("translation_feature", "translation"),
    "TranslationVariableLanguages": ("translation_feature", "translation"),
}
_MESSAGES = {
    "FeaturesDict": "featuresDict",
    "Sequence": "sequence",
    "ClassLabel": "classLabel",
    "BoundingBoxFeature": "boundingBox",
}


def make_feature(name: str, **settings: Any) -> Feature:
    module, key = _CLASSES[name]
    return {"pythonClassName": f"{_PACKAGE}{module}.{name}", key: settings}


def class_of(feature: Feature) -> str | None:
    """The short name of a class that dscli can read."""
    name = _known_class(feature["pythonClassName"])
    return name if name and _CLASSES[name][1] in feature else None


def _known_class(qualified: str) -> str | None:
    name = qualified.rpartition(".")[2]
    return name if qualified.startswith(_PACKAGE) and name in _CLASSES else None


def settings_of(feature: Feature) -> dict[str, Any]:
    name = class_of(feature)
    return feature[_CLASSES[name][1]] if name else {}


def shape_json(sizes: list[int]) -> dict[str, Any]:
    return {"dimensions": [str(size) for size in sizes]} if sizes else {}


def whole_number(written: Any, least: int = 0, most: int = 2**63 - 1) -> int:
    """Protobuf's JSON writes an integer as a number or as a string."""
    if type(written) not in (int, str) or not least <= int(written) <= most:
        raise ValueError(f"bad number {written!r}")
    return int(written)


def size_of(written: Any) -> int:
    return whole_number(written, -1, 2**32 - 2)


def shape_of(settings: dict[str, Any]) -> list[int]:
    return [size_of(size) for size in settings.get("shape", {}).get("dimensions", ())]


def camel_keys(plain: dict[str, Any]) -> dict[str, Any]:
    """Protobuf's JSON takes either spelling of a key, and null for its absence."""
    return {
        re.sub(r"_([a-z])", lambda match: match[1].upper(), key): value
        for key, value in plain.items()
        if value is not None
    }


def normalized(plain: Any) -> Feature:
    feature = _from_type_and_content(plain) if "type" in plain else camel_keys(plain)
    name = _known_class(feature["pythonClassName"])
    if not name:
        return feature
    key = _CLASSES[name][1]
    if "jsonFeature" in feature:
        content = json.loads(feature["jsonFeature"]["json"])
        if name == "Text" and "use_encoder" in content:
            return feature
        del feature["jsonFeature"]
        feature[key] = _from_old_content(name, content)
    settings = feature[key] = camel_keys(feature[key])
    if key == "featuresDict":
        children = settings.get("features", {})
        settings["features"] = {field: normalized(child) for field, child in children.items()}
    elif key == "sequence":
        settings["feature"] = normalized(settings["feature"])
    return feature


def _from_type_and_content(plain: Any) -> Feature:
    content, message = plain["content"], (plain.get("proto_cls") or "").rpartition(".")[2]
    if not message:
        return {"pythonClassName": plain["type"], "jsonFeature": {"json": json.dumps(content)}}
    key = _MESSAGES.get(message) or message.removesuffix("Feature").lower()
    settings = json.loads(content) if isinstance(content, str) else content
    return {"pythonClassName": plain["type"], key: settings}


def _from_old_content(name: str, content: dict[str, Any]) -> dict[str, Any]:
    if name == "FeaturesDict":
        return {"features": content}
    settings = camel_keys(content)
    if "shape" in settings:
        settings["shape"] = shape_json([-1 if size is None else size for size in content["shape"]])
    if name in ("Sequence", "Dataset"):
        settings["length"] = str(settings.get("length", -1))
    elif name == "Video":
        settings.setdefault("dtype", "uint8")
    elif name == "Audio":
        settings.setdefault("encoding", "none")
    elif name == "BBoxFeature":
        settings = {
            "shape": shape_json([4]),
            "dtype": "float32",
            "bboxFormat": "REL_YXYX",
            **settings,
        }
    elif name == "TranslationVariableLanguages":
        settings["variableLanguagesPerExample"] = True
    elif name == "LabeledImage":
        settings.setdefault("dtype", "uint8")
        settings["label"] = {"numClasses": settings.pop("labels", 0)}
    return settings


def walk(feature: Feature, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Feature]]:
    """Every feature, outermost first, with the field names that lead to it."""
    yield path, feature
    settings = settings_of(feature)
    for name, child in settings.get("features", {}).items():
        yield from walk(child, (*path, name))
    if "feature" in settings:
        yield from walk(settings["feature"], path)


def labelled(features: Feature) -> Iterator[tuple[str, Feature]]:
    """The features that may have label names, each with the name of the file for them."""
    for path, feature in walk(features):
        if class_of(feature) in ("ClassLabel", "LabeledImage"):
            yield "-".join(name.replace("/", ".") for name in path) + ".labels.txt", feature
