"""The --pad options, which `batch` and `group` share."""

from typing import Annotated, Any, TypeAlias

from dscli.cli.parsing import options_in, parse_pairs
from dscli.runtime.errors import UsageError

_option = options_in("Padding")

Pad: TypeAlias = Annotated[
    bool, _option("--pad", help="Pad lists to the longest among them, and add F_length for each.")
]
PadValue: TypeAlias = Annotated[
    list[str] | None,
    _option("--pad-value", metavar="[F=]V", help='Pad with V instead of 0, false or "".'),
]
PadTo: TypeAlias = Annotated[
    list[str] | None, _option("--pad-to", metavar="F=N", help="Pad the list F to N items.")
]
Truncate: TypeAlias = Annotated[
    bool, _option("--truncate", help="Cut lists that are longer than --pad-to.")
]


def pad_arguments(
    pad: bool, values: list[str] | None, lengths: list[str] | None, truncate: bool
) -> dict[str, Any]:
    pad_to = {}
    for path, text in parse_pairs("--pad-to", lengths).items():
        if not text.isdecimal():
            raise UsageError(f"--pad-to is written F=N, as in tokens=128, not '{path}={text}'")
        pad_to[path] = int(text)
    pad_value = _parse_values(values) if values else None
    return {"pad": pad, "pad_value": pad_value, "pad_to": pad_to, "truncate": truncate}


def _parse_values(texts: list[str]) -> dict[str | None, Any]:
    from dscli.schema.literals import parse_literal

    common = [text for text in texts if "=" not in text or parse_literal(text) != text]
    if len(common) > 1:
        raise UsageError("only one --pad-value can go without a field; write the others as F=V")
    named = parse_pairs("--pad-value", (text for text in texts if text not in common))
    pairs = [*named.items(), *((None, text) for text in common)]
    return {path: parse_literal(text) for path, text in pairs}
