"""What values stand for: an encoded image, the id of a class that has a name, or a token's id.

`as_image`, `with_class_names` and `with_tokenizer` say so in a hint, which lasts while no stage
changes the field.
The questions also answer for the features that a field brought from TFDS or Hugging Face.
"""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from dscli.runtime.errors import TypeConflictError
from dscli.runtime.text import shortened
from dscli.schema.logical import NULL
from dscli.schema.paths import leaves
from dscli.schema.types import INTEGERS, LOOSE_DTYPE, NUMERIC, Type

HUGGING_FACE = "huggingface"
"""The hint that holds `{"feature": ...}`, as `formats/arrow/huggingface.py` read it."""
LABEL_NAMES = "labelNames"
"""dscli's own key in a TFDS feature, never in features.json, for the lines of its label file."""
IGNORED = -100
"""The label of a token that a trainer takes no loss on."""


def as_image(leaf: Type) -> Type:
    """For bytes that are an image file."""
    return leaf.with_hints(image="yes") if leaf.kind == "bytes" else leaf


def with_class_names(leaf: Type, names: Sequence[str]) -> Type:
    """For integers that are positions in `names`."""
    return leaf.with_hints(classes=json.dumps({"names": list(names)}, separators=(",", ":")))


def with_tokenizer(leaf: Type, digest: str | None) -> Type:
    """For integers that are the ids of the tokenizer whose vocabulary has this digest."""
    return leaf.with_hints(tokenizer=digest)


def tokenizer_of(node: Type) -> str | None:
    """The digest, for ids or for lists of them."""
    return node.element.hint("tokenizer")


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
        or _parsed(node.hint("tfds")).get(LABEL_NAMES)
        or _hugging_face(node).get("names")
    )
    return names if names and isinstance(names, list) else None


def tfds_class(node: Type) -> str | None:
    """The class of the TFDS feature that it was read with, such as Tensor."""
    return str(_parsed(node.hint("tfds")).get("pythonClassName", "")).rpartition(".")[2] or None


def require_same_meaning(first: Type, second: Type, inputs: Sequence[str], path: str) -> None:
    """Two inputs' numbers may share a field only if equal numbers stand for the same thing.

    An input that declares no meaning for its ids takes the other's word. A time needs its unit.
    """
    _require_same_side(first, second, inputs)
    first, second = first.element, second.element
    ours, theirs = class_names(first), class_names(second)
    anyway = f"so their ids differ in meaning; --cast {path}=int64 joins them anyway"
    if ours and theirs and ours[: len(theirs)] != theirs[: len(ours)]:
        here, there = _listed(ours), _listed(theirs)
        cause = f"its classes are {here} in {inputs[0]} but {there} in {inputs[1]}, {anyway}"
        raise TypeConflictError(cause, field=path)
    one, other = tokenizer_of(first), tokenizer_of(second)
    if one and other and one != other:
        cause = f"different tokenizers made it in {inputs[0]} and in {inputs[1]}, {anyway}"
        raise TypeConflictError(cause, field=path)
    for time, number in ((first, second), (second, first)):
        if time.logical and time.is_time and number.kind in NUMERIC and not number.logical:
            cause = (
                f"it is {first} in {inputs[0]} but {second} in {inputs[1]}, and a plain number "
                f"has no unit; --cast '{path}={time}' reads it as {time.logical.counts}, "
                f"and --cast {path}=int64 makes plain numbers of both"
            )
            raise TypeConflictError(cause, field=path)


def _require_same_side(first: Type, second: Type, inputs: Sequence[str]) -> None:
    """One mark, from `operations/lists/pad_marks.py`, tells `unbatch` where to cut all records."""
    marks = [each.hint("padding") for each in (first, second)]
    if len({'"left":true' in mark for mark in marks if mark}) > 1:
        raise TypeConflictError(
            f"{inputs[0]} and {inputs[1]} are padded on different sides; unbatch one, and batch "
            "it with the other's --pad-side"
        )


def require_stored_meanings(new: Type, stored: Type, inputs: Sequence[str]) -> None:
    """For an append, after which the `stored` type describes the `new` records too."""
    _require_same_side(new, stored, inputs)
    known = dict(leaves(stored))
    for path, leaf in leaves(new):
        if path not in known or known[path].element.logical == NULL:
            continue
        require_same_meaning(leaf, known[path], inputs, path)
        ours, theirs = class_names(leaf.element), class_names(known[path].element)
        if ours and theirs and len(ours) > len(theirs):
            cause = (
                f"its classes are {_listed(ours)} in {inputs[0]} but only {_listed(theirs)} in "
                f"{inputs[1]}; --cast {path}=int64 appends the ids anyway"
            )
            raise TypeConflictError(cause, field=path)


def with_shared_features(joined: Type, first: Type, second: Type) -> Type:
    """For the type that holds two inputs' values, where each says the same in its own way."""
    if joined.kind == "bytes" and is_image(first) and is_image(second):
        return as_image(joined) if is_marked_image(first) or is_marked_image(second) else joined
    ours, theirs = class_names(first), class_names(second)
    if ours and theirs and not class_names(joined):
        return with_class_names(joined, max(ours, theirs, key=len))
    return joined


def with_features_of(declared: Type, found: Type) -> Type:
    """For a type that cannot say what ids stand for, as a lock's cannot."""
    if declared.children:
        return declared.merge_children(found, with_features_of)
    if declared.kind in INTEGERS and not declared.logical:
        names = class_names(found) if declared.kind == found.kind else None
        declared = with_tokenizer(declared, tokenizer_of(found))
        return with_class_names(declared, names) if names else declared
    return declared


def _listed(names: Sequence[str]) -> str:
    return f"[{shortened(', '.join(map(str, names)), 60)}]"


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
