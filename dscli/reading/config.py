"""TFDS's ReadConfig, for every format, and the other options of a read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from dscli.runtime.errors import UsageError, require_positive, require_share

if TYPE_CHECKING:
    from dscli.reading.slices import FileSlice

SortFunction = Callable[[list["FileSlice"]], Sequence["FileSlice"]]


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
