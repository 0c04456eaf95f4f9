"""The --pad options, which `batch` and `group` share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from dscli.nodes.stream import Stream
from dscli.operations.base import Operation
from dscli.operations.lists.layout import with_one_layout
from dscli.operations.lists.pad_marks import is_left
from dscli.operations.lists.padding import Padder
from dscli.runtime.errors import UsageError
from dscli.runtime.options import option, parse_literal, parse_pairs

PadValues = tuple[tuple[str | None, Any], ...]
"""By field; None stands for the other fields."""
_option = partial(option, panel="Padding")


def parse_pad_values(flag: str, texts: Sequence[str]) -> PadValues:
    common = [text for text in texts if "=" not in text or parse_literal(text) != text]
    if len(common) > 1:
        raise UsageError("only one --pad-value can go without a field; write the others as F=V")
    named = parse_pairs(flag, [text for text in texts if text not in common])
    pairs = [*named.items(), *((None, text) for text in common)]
    return tuple((path, parse_literal(text)) for path, text in pairs)


def _parse_lengths(flag: str, texts: Sequence[str]) -> tuple[tuple[str, int], ...]:
    pairs = parse_pairs(flag, texts).items()
    for path, text in pairs:
        if not text.isdecimal():
            raise UsageError(f"--pad-to is written F=N, as in tokens=128, not '{path}={text}'")
    return tuple((path, int(text)) for path, text in pairs)


@dataclass(frozen=True, kw_only=True)
class Padded(Operation):
    pad: Annotated[
        bool, _option("--pad", "Pad lists to the longest among them, and add F_length for each.")
    ] = False
    pad_value: Annotated[
        PadValues,
        _option(
            "--pad-value [F=]V",
            'Pad with V instead of 0, false or "".',
            parse=parse_pad_values,
            repeats=True,
        ),
    ] = ()
    pad_to: Annotated[
        tuple[tuple[str, int], ...],
        _option("--pad-to F=N", "Pad the list F to N items.", parse=_parse_lengths, repeats=True),
    ] = ()
    truncate: Annotated[bool, _option("--truncate", "Cut lists that are longer than --pad-to.")] = (
        False
    )
    pad_side: Annotated[
        str | None, _option("--pad-side SIDE", "left, as generation needs. Default: right.")
    ] = None
    pad_mask: Annotated[
        bool, _option("--pad-mask", "Also add F_mask, which is false on the padding.")
    ] = False

    @property
    def pads(self) -> bool:
        """Each of the options implies --pad."""
        implied = self.pad_value or self.pad_to or self.truncate or self.pad_mask
        return bool(self.pad or implied or self.pad_side is not None)

    @staticmethod
    def pad_arguments(
        pad: bool,
        value: Any,
        lengths: Mapping[str, int] | None,
        truncate: bool,
        side: str | None = None,
        mask: bool = False,
    ) -> dict[str, Any]:
        """From the forms that the Python API takes."""
        values = value if isinstance(value, Mapping) else {} if value is None else {None: value}
        return {
            "pad": pad or (value is not None and not values),
            "pad_value": tuple(values.items()),
            "pad_to": tuple((lengths or {}).items()),
            "truncate": truncate,
            "pad_side": side,
            "pad_mask": mask,
        }

    def padded(
        self, stream: Stream, make_lists: Callable[[Stream], Stream], keys: Sequence[str] = ()
    ) -> Stream:
        stream = with_one_layout(stream.with_json_opened(), keys)
        if not self.pads:
            return make_lists(stream)
        padder = Padder(
            stream,
            dict(self.pad_to),
            dict(self.pad_value),
            self.truncate,
            keys,
            is_left(self.pad_side),
            self.pad_mask,
        )
        return padder.pad(make_lists(padder.records))
