"""The options of a read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dscli.runtime.errors import require_count, require_share


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Which records are read, and what their fields are."""

    format: str | None = None
    ordered: bool = False
    allow_missing: bool = False
    split: str | None = None
    every_split: bool = False
    """Without a `split`, a TFDS folder gives all of them instead of asking for one."""
    even_split: tuple[int, int] | None = None
    even_split_drop_remainder: bool = False
    repeat: int = 1
    union: bool = False
    fields: Sequence[str] = ()
    cast: Mapping[str, str] = field(default_factory=dict)
    decode: Mapping[str, str] = field(default_factory=dict)
    fill: Mapping[str, Any] = field(default_factory=dict)
    scalars: bool = False
    schema: str | None = None
    format_options: Mapping[str, Any] = field(default_factory=dict)
    """The formats' own options that were given, by name."""

    def __post_init__(self) -> None:
        require_count("--repeat", self.repeat)
        require_share("--even-split", self.even_split)
