"""What TFDS metadata adds to an inspection of a field: its feature, and the names of labels."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from dscli.layouts.tfds.feature_json import LABEL_NAMES
from dscli.schema.field_table import Field


@lru_cache(maxsize=16)
def _feature(hint: str | None) -> Mapping[str, Any]:
    """A sidecar can hold any text as a hint."""
    try:
        feature = json.loads(hint or "{}")
    except (ValueError, RecursionError):
        return {}
    return feature if isinstance(feature, dict) else {}


def feature_of(field: Field) -> str | None:
    """The feature's class, such as Image or ClassLabel."""
    qualified = str(_feature(field.leaf.hint("tfds")).get("pythonClassName", ""))
    return qualified.rpartition(".")[2] or None


def class_name(field: Field, label: object) -> str | None:
    names = _feature(field.leaf.hint("tfds")).get(LABEL_NAMES)
    if isinstance(names, list) and type(label) is int and 0 <= label < len(names):
        return str(names[label])
    return None
