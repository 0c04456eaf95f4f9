"""The fingerprint of a source, as stored states hold it."""

from typing import Any

from dscli.plan.digests import digest

_FORMER_DEFAULTS = {"pack": ("too_long", "cut"), "resize": ("output_type", "jpeg")}
"""A digest leaves out arguments at their defaults, which these were for the first fingerprints."""


def fingerprint_of(count: int, contents: Any) -> str:
    """An `IndexedSource`'s, which states of version 1 and Grain's checkpoints hold."""
    return digest([count, _without_former_defaults(contents)])[:16]


def _without_former_defaults(contents: Any) -> Any:
    match contents:
        case [str(name), dict(arguments)]:
            return [name, dict(p for p in arguments.items() if p != _FORMER_DEFAULTS.get(name))]
        case list():
            return list(map(_without_former_defaults, contents))
    return contents
