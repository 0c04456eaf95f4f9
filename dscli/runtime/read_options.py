"""The options of a read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any

from dscli.runtime.errors import UsageError, require_count, require_share
from dscli.runtime.options import (
    option,
    parse_literal_pairs,
    parse_names,
    parse_pairs,
    parse_worker,
)

_input = partial(option, panel="Inputs")
_field = partial(option, panel="Fields")
_by_field = partial(_field, parse=parse_pairs, repeats=True)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Which records are read, and what their fields are."""

    format: Annotated[
        str | None,
        _input(
            "--from FORMAT",
            "tfrecord[:sequence|:raw], npy, npz, "
            "jsonl[:array|:values], arrow, parquet, csv, tsv, text[:file], "
            "webdataset[:raw], arrayrecord, megatron or raw:TYPE. "
            "Or images or files: a record for each file. Default: found from the content.",
        ),
    ] = None
    split: Annotated[
        str | None,
        _input("--split SPEC", "The part of a folder: train, train[:10%], train+test."),
    ] = None
    label_from_folder: Annotated[
        bool,
        _input("--label-from-folder", "With --from files or images, each top folder is a class."),
    ] = False
    even_split: Annotated[
        tuple[int, int] | None,
        _input("--even-split I/N", "One of N equal parts of that split.", parse=parse_worker),
    ] = None
    even_split_drop_remainder: Annotated[
        bool, _input("--even-split-drop-remainder", "Make those parts exactly equal.")
    ] = False
    allow_missing: Annotated[bool, _input("--allow-missing", "Read a shard set that has gaps.")] = (
        False
    )
    repeat: Annotated[int, _input("--repeat N", "Read the inputs N times, as N epochs.")] = 1
    ordered: Annotated[
        bool, _input("--ordered", "The order matters: guard it, and mark the output.")
    ] = False
    union: Annotated[bool, _input("--union", "Let the inputs have different fields.")] = False
    fields: Annotated[
        tuple[str, ...],
        _field("--fields A,B", "Read only these fields.", parse=parse_names, repeats=True),
    ] = ()
    cast: Annotated[
        Mapping[str, str],
        _by_field(
            "--cast F=TYPE",
            "Declare or convert a field: int32, string, json, uint8[28,28], timestamp[us].",
        ),
    ] = field(default_factory=dict)
    decode: Annotated[
        Mapping[str, str],
        _by_field(
            "--decode F=TYPE",
            "Read bytes as a raw array, as in uint8[height,width,3], or as a tensor (TensorProto).",
        ),
    ] = field(default_factory=dict)
    fill: Annotated[
        Mapping[str, Any],
        _by_field(
            "--fill F=V", "Replace a missing value. V is JSON, or text.", parse=parse_literal_pairs
        ),
    ] = field(default_factory=dict)
    scalars: Annotated[
        bool, _field("--scalars", "Example features of one value are scalars, not lists.")
    ] = False
    schema: Annotated[
        str | None, _field("--schema FILE", "Declare every field, from inspect --json or a lock.")
    ] = None
    every_split: bool = False
    """Without a `split`, a folder gives all of them instead of asking for one."""
    format_options: Mapping[str, Any] = field(default_factory=dict)
    """The formats' own options that were given, by name."""
    beside: tuple[str, ...] = ()
    """Inputs that are read apart from these, which share their options and their CSV types."""
    cast_later: Mapping[str, str] = field(default_factory=dict)
    """What a later read will `cast`, once the inputs have met."""
    streamed: bool = False
    """Records go to stdout as they come, so a pipe whose types are declared need not end."""

    def __post_init__(self) -> None:
        require_count("--repeat", self.repeat)
        if self.label_from_folder and (self.format or "").lower() not in ("files", "images"):
            raise UsageError("--label-from-folder needs --from files or --from images")
        require_share("--even-split", self.even_split)

    def without_files(self) -> "ReadOptions":
        """Those that apply to records that are already a stream."""
        return replace(
            self,
            format=None,
            label_from_folder=False,
            format_options={},
            beside=(),
            cast_later={},
            allow_missing=False,
            split=None,
            every_split=False,
            even_split=None,
            even_split_drop_remainder=False,
        )
