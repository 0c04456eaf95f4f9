"""Values that users write themselves, as in --fill and --pad-value."""

import json
from collections.abc import Mapping
from typing import Any

from dscli import kernel
from dscli.kernel import Fault, from_python, rows_from_list
from dscli.runtime.errors import TypeConflictError
from dscli.schema.nodes import conformer
from dscli.schema.types import LOOSE, TEXT, Type


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError


def packed_literal(value: Any, wanted: Type, what: str) -> bytes:
    """A Python value as a packed value of the `wanted` type, which may be loose."""
    if wanted.kind in TEXT and isinstance(value, int | float):
        value = json.dumps(value)
    try:
        try:
            # Through JSON, so that {"$b64": ...} means bytes, as it does in a file.
            rows = kernel.parse_json()(rows_from_list([json.dumps(value, default=_plain).encode()]))
        except TypeError:
            rows = from_python([value])
        return conformer(wanted, "adopt", source=LOOSE)(rows).to_list()[0]
    except Fault as fault:
        raise TypeConflictError(f"{what}: {fault.message}") from None
