"""TFDS's ReadConfig, for every format, and the other options of a read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from dscli.core.errors import UsageError, require_count, require_positive

if TYPE_CHECKING:
    from dscli.reading.pieces import Piece

SortFunction = Callable[[list["Piece"]], Sequence["Piece"]]


@dataclass(frozen=True, kw_only=True)
class ReadConfig:
    """How the files of a read are ordered, divided and fetched. The names are TFDS's."""

    interleave_cycle_length: int | None = None
    """None is 1; with `order="tfds"` it is 16, unless the data is ordered."""
    interleave_block_length: int = 16
    enable_ordering_guard: bool = True
    shuffle_files: bool = False
    shuffle_seed: int | None = None
    shuffle_reshuffle_each_iteration: bool = True
    repeat_filenames: bool = False
    add_tfds_id: bool = False
    input_context: tuple[int, int] | None = None
    """This worker's index, from 0, and the number of workers."""
    assert_cardinality: bool = True
    experimental_interleave_sort_fn: str | SortFunction | None = None
    """ "name", "size", "reverse", or a function from a list of pieces to a list of pieces."""
    num_parallel_calls_for_interleave_files: int | None = None
    num_parallel_calls_for_decode: int | None = None
    skip_prefetch: bool = False
    override_buffer_size: int | None = None
    try_autocache: bool = True
    deterministic: bool = True
    order: Literal["stored", "tfds"] = "stored"

    def __post_init__(self) -> None:
        for name in (
            "interleave_cycle_length",
            "interleave_block_length",
            "num_parallel_calls_for_interleave_files",
            "num_parallel_calls_for_decode",
            "override_buffer_size",
        ):
            require_positive(f"--{name.replace('_', '-')}", getattr(self, name))
        require_share("--worker", self.input_context)
        if self.order not in ("stored", "tfds"):
            raise UsageError(f"--order is stored or tfds, not '{self.order}'")

    def cycle_length(self, ordered: bool) -> int:
        return self.interleave_cycle_length or (16 if self.order == "tfds" and not ordered else 1)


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

    def __post_init__(self) -> None:
        require_count("--repeat", self.repeat)
        require_share("--even-split", self.even_split)


def require_share(option: str, share: tuple[int, int] | None) -> None:
    if share and not 0 <= share[0] < share[1] < 2**63:
        raise UsageError(f"{option} I/N needs I from 0 to N-1, not {share[0]}/{share[1]}")
