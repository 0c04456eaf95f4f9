"""dscli's version, and the refusal of what a later one stored."""

from collections.abc import Mapping
from typing import Any

from dscli.runtime.errors import DataError

VERSION = "0.2.0"


def require_readable(
    stored: Mapping[str, Any],
    newest: int,
    what: str = "",
    file: str | None = None,
    advice: str = "",
) -> None:
    """`what` names a file of dscli's own. Metadata inside another file has no name."""
    if (found := stored["format_version"]) > newest:
        problem = (
            f"{what} has format version {found}, which is newer than this dscli reads ({newest})"
            if what
            else f"a newer dscli wrote this (version {found})"
        )
        raise DataError(f"{problem}; upgrade dscli{advice}", file=file)
