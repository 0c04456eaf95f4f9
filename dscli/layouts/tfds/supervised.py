"""The pair of fields that TFDS gives with `as_supervised=True`."""

from collections.abc import Sequence
from typing import Any

from dscli.layouts.tfds.features import FeatureSet
from dscli.runtime.errors import UsageError, suggestion


def require_supervised(features: FeatureSet, names: Sequence[str]) -> None:
    """TFDS looks only among the top-level features."""
    known = features.schema.as_record().fields
    if unknown := [name for name in names if name not in known]:
        raise UsageError(
            f"--supervised: there is no top-level field '{unknown[0]}'"
            f"{suggestion(unknown[0], known)}"
        )


def supervised_keys(names: Sequence[str]) -> dict[str, Any]:
    """The part of dataset_info.json that says so."""
    items = [{"featureKey": name} for name in names]
    return {"supervisedKeys": {"tuple": {"items": items}}} if names else {}
