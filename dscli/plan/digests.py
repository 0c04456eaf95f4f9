"""Digests of arguments, which are the same in every process and version of Python."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from numbers import Integral, Real
from typing import Any

from dscli.operations.base import Operation
from dscli.runtime.settings import Settings

UNKNOWN = "\0unknown"
"""Stands for what cannot be described, such as a user's function."""


def described(value: Any) -> Any:
    """As plain JSON. A field at its default is left out, so that adding one changes nothing."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return {"float": float(value).hex()}
    if isinstance(value, bytes):
        return {"sha256": hashlib.sha256(value).hexdigest()}
    if isinstance(value, Settings):  # they decide how a run goes, and not its records
        return None
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, Mapping):
        return [[described(key), described(item)] for key, item in value.items()]
    if isinstance(value, tuple | list):
        return list(map(described, value))
    if is_dataclass(value) and not callable(value):
        own = (field for field in fields(value) if field.compare)
        given = ((field, described(getattr(value, field.name))) for field in own)
        return {field.name: item for field, item in given if not _is_default(field, item)}
    return UNKNOWN


def arguments_of(operation: Operation) -> list[Any]:
    is_ours = type(operation).__module__.startswith("dscli.")
    return [operation.name, described(operation.identity()) if is_ours else UNKNOWN]


def _is_default(field: Any, description: Any) -> bool:
    default = field.default if field.default_factory is MISSING else field.default_factory()
    return default is not MISSING and bool(description == described(default))


def is_known(description: Any) -> bool:
    return json.dumps(UNKNOWN) not in json.dumps(description)


def digest(description: Any) -> str:
    text = json.dumps(description, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]
