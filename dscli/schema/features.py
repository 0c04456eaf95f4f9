"""What values stand for: an encoded image, or the id of a class that has a name.

`as_image` and `with_class_names` say so in a hint, which lasts while no stage changes the field.
The questions also answer for the features that a field brought from TFDS or Hugging Face.
"""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from dscli.runtime.errors import TypeConflictError
from dscli.runtime.text import shortened
from dscli.schema.types import INTEGERS, LOOSE_DTYPE, Type

HUGGING_FACE = "huggingface"
"""The hint that holds `{"feature": ...}`, as `formats/arrow/huggingface.py` read it."""
TFDS_NAMES = "labelNames"
"""dscli's own key in a TFDS feature, for the lines of its label file."""


def as_image(leaf: Type) -> Type:
    """For bytes that are an image file."""
    return leaf.with_hints(image="yes") if leaf.kind == "bytes" else leaf


def with_class_names(leaf: Type, names: Sequence[str]) -> Type:
    """For integers that are positions in `names`."""
    return leaf.with_hints(classes=json.dumps({"names": list(names)}, separators=(",", ":")))


def is_marked_image(node: Type) -> bool:
    """Only `as_image` changes how a field is stored or parsed, since programs rely on both."""
    return node.kind == "bytes" and node.hint("image") is not None


def has_own_classes(node: Type) -> bool:
    """They came from `with_class_names`, and not with another program's feature."""
    return node.hint("classes") is not None


def is_image(node: Type) -> bool:
    """It is an image's bytes, or Hugging Face's `{bytes, path}` around them."""
    if node.kind == "struct":
        return "bytes" in node.fields and _hugging_face(node).get("_type") == "Image"
    is_from_tfds = node.kind == "bytes" and tfds_class(node) in ("Image", "LabeledImage")
    return is_from_tfds or is_marked_image(node)


def class_names(node: Type) -> Sequence[str] | None:
    if not node.hints or (node.hint(LOOSE_DTYPE) or node.kind) not in INTEGERS:
        return None
    names = (
        _parsed(node.hint("classes")).get("names")
        or _parsed(node.hint("tfds")).get(TFDS_NAMES)
        or _hugging_face(node).get("names")
    )
    return names if names and isinstance(names, list) else None


def tfds_class(node: Type) -> str | None:
    """The class of the TFDS feature that it was read with, such as Tensor."""
    return str(_parsed(node.hint("tfds")).get("pythonClassName", "")).rpartition(".")[2] or None


def with_shared_features(
    joined: Type, first: Type, second: Type, inputs: tuple[str, str], path: str
) -> Type:
    """For the type that holds two inputs' values. Ids of different classes must not mix."""
    if joined.kind == "bytes" and is_image(first) and is_image(second):
        return as_image(joined) if is_marked_image(first) or is_marked_image(second) else joined
    if not (has_own_classes(first) or has_own_classes(second)):
        return joined
    ours, theirs = class_names(first), class_names(second)
    if ours and theirs and ours != theirs:
        here, there = (shortened(", ".join(map(str, names)), 60) for names in (ours, theirs))
        cause = (
            f"its classes are [{here}] in {inputs[0]} but [{there}] in {inputs[1]}, so their ids "
            f"differ in meaning; --cast {path}=int64 joins them anyway"
        )
        raise TypeConflictError(cause, field=path)
    return with_class_names(joined, ours) if ours and theirs else joined


def _hugging_face(node: Type) -> Mapping[str, Any]:
    feature = _parsed(node.hint(HUGGING_FACE)).get("feature")
    return feature if isinstance(feature, dict) else {}


@lru_cache(maxsize=64)
def _parsed(hint: str | None) -> Mapping[str, Any]:
    """A sidecar can hold any text as a hint."""
    try:
        plain = json.loads(hint or "{}")
    except (ValueError, RecursionError):
        return {}
    return plain if isinstance(plain, dict) else {}
