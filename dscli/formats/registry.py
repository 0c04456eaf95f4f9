"""The list of formats, and the options that they bring."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from dscli.formats.arrayrecord import ArrayRecord
from dscli.formats.arrow import Arrow, Parquet
from dscli.formats.base import Format
from dscli.formats.csv import Csv, Tsv
from dscli.formats.jsonl import Jsonl
from dscli.formats.numpy import Npy, Npz
from dscli.formats.text import Text
from dscli.formats.tfrecord.records import TFRecord
from dscli.formats.tokens import Megatron, Raw
from dscli.formats.webdataset import WebDataset
from dscli.nodes.inputs import InputFile
from dscli.runtime.errors import UsageError, suggestion
from dscli.storage.compression import split_suffix
from dscli.storage.shard_names import parse_shard

DEFAULT = Jsonl()
"""For stdout, and for an empty file whose name tells nothing."""
_BUILT_IN = (
    TFRecord(),
    DEFAULT,
    Npy(),
    Npz(),
    Arrow(),
    Parquet(),
    Csv(),
    Tsv(),
    Text(),
    WebDataset(),
    ArrayRecord(),
    Megatron(),
    Raw(),
)
FORMATS: dict[str, Format] = {format.name: format for format in _BUILT_IN}


def register(format: Format) -> None:
    """Adds a format to this process, or replaces the one of its name."""
    FORMATS[format.name] = format


def registered() -> tuple[Format, ...]:
    """What another process must `register` to have the same formats."""
    return tuple(format for format in FORMATS.values() if format not in _BUILT_IN)


def parse_format(text: str, option: str, others: Iterable[str] = ()) -> tuple[Format, str]:
    """Reads `tfrecord:raw` as a format and its variant. A message may suggest the `others` too."""
    name, _, variant = text.lower().partition(":")
    format = FORMATS.get(name) or format_of_name(f"file.{name}")
    if not format or (variant and not format.has_variant(variant)):
        known = [*FORMATS, *(f"{f.name}:{kind}" for f in FORMATS.values() for kind in f.variants)]
        raise UsageError(f"{option} '{text}' is not a format{suggestion(text, [*known, *others])}")
    return format, variant


def format_of_name(path: str) -> Format | None:
    shard = parse_shard(path)
    plain, _ = split_suffix(shard.set_name if shard else path)
    suffix = os.path.splitext(plain)[1].lower()
    return next((format for format in FORMATS.values() if suffix in format.suffixes), None)


def format_of(file: InputFile) -> Format | None:
    """None for one that its layout brought."""
    return FORMATS.get(file.format.partition(":")[0])


def titles(formats: Iterable[Format], last: str) -> str:
    """For messages: "A, B and C"."""
    *others, final = (format.title for format in formats)
    return f"{', '.join(others)} {last} {final}" if others else final


def option_groups(writing: bool) -> list[type]:
    """The dataclasses that declare the formats' own options."""
    return list(dict.fromkeys(filter(None, (_group(each, writing) for each in FORMATS.values()))))


def own_options(format: Format, given: Mapping[str, Any], writing: bool) -> Any:
    """The format's dataclass, with those of the `given` values that are its own."""
    group = _group(format, writing)
    return group and group(**{name: given[name] for name in _names(group) if name in given})


def require_options_used(given: Iterable[str], used: Iterable[Format], writing: bool) -> None:
    """Refuses an option that none of the `used` formats has."""
    unused = list(given)
    for format in used if unused else ():
        if not (unused := [name for name in unused if name not in _names(_group(format, writing))]):
            break
    for name in unused:
        owners = [each for each in FORMATS.values() if name in _names(_group(each, writing))]
        lack = "the output is not" if writing else "no input is"
        cause = (
            f"--{name.replace('_', '-')} is for {titles(owners, 'or')}, and {lack} of that format"
        )
        raise UsageError(cause + "; to read only some fields, write --fields" * (name == "columns"))


def _group(format: Format, writing: bool) -> type | None:
    return format.write_options if writing else format.read_options


def _names(group: type | None) -> list[str]:
    return [field.name for field in fields(group)] if group else []
