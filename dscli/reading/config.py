"""TFDS's ReadConfig, for every format, and the other options of a read."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Annotated, Literal

from dscli.layouts.slices import FileSlice
from dscli.runtime.errors import UsageError, require_positive, require_share
from dscli.runtime.options import option, parse_seed, parse_size, parse_worker

SortFunction = Callable[[list[FileSlice]], Sequence[FileSlice]]


order_option = partial(option, panel="ReadConfig: order")
_fetching = partial(option, panel="ReadConfig: fetching")


@dataclass(frozen=True)
class _ImportedSort:
    """MODULE:FUNCTION, kept as text so that a plan that holds it pickles."""

    text: str

    def load(self) -> SortFunction:
        module, _, name = self.text.partition(":")
        if "" not in sys.path:
            sys.path.append("")
        try:
            function: SortFunction = getattr(import_module(module), name)
        except Exception as error:
            raise UsageError(f"--interleave-sort cannot load {self.text}: {error}") from None
        return function

    def __call__(self, slices: list[FileSlice]) -> Sequence[FileSlice]:
        function = self.load()
        try:
            return function(slices)
        except Exception as error:
            raise UsageError(f"--interleave-sort {self.text} failed: {error!r}") from error


def _parse_sort(flag: str, text: str) -> str | SortFunction:
    if ":" not in text:
        return text
    _ImportedSort(text).load()
    return _ImportedSort(text)


@dataclass(frozen=True, kw_only=True)
class ReadConfig:
    """How the files of a read are ordered, divided and fetched. The names are TFDS's."""

    interleave_cycle_length: Annotated[
        int | None,
        order_option(
            "--cycle-length, --interleave-cycle-length N", "Interleave N files. Default: 1."
        ),
    ] = None
    """None is 1; with `order="tfds"` it is 16, unless the data is ordered."""
    interleave_block_length: Annotated[
        int,
        order_option(
            "--block-length, --interleave-block-length N",
            "Take N records from each in turn. Default: 16.",
        ),
    ] = 16
    order: Annotated[
        Literal["stored", "tfds"],
        order_option(
            "--order stored|tfds", "tfds gives the order of tfds.load: 16 files interleaved."
        ),
    ] = "stored"
    shuffle_files: Annotated[
        bool, order_option("--shuffle-files", "Shuffle the files, as TFDS does.")
    ] = False
    shuffle_seed: Annotated[
        int | None,
        order_option(
            "--shuffle-seed N",
            "The seed of --shuffle-files, or random. Default: 0.",
            parse=parse_seed,
        ),
    ] = None
    shuffle_reshuffle_each_iteration: Annotated[
        bool,
        order_option(
            "--shuffle-reshuffle-each-iteration/--no-shuffle-reshuffle-each-iteration",
            "Each epoch is shuffled anew. Default: on.",
        ),
    ] = True
    experimental_interleave_sort_fn: Annotated[
        str | SortFunction | None,
        order_option(
            "--interleave-sort HOW",
            "Order the files by name, size, reverse or MODULE:FUNCTION.",
            parse=_parse_sort,
        ),
    ] = None
    """A function takes a list of file slices, and returns one."""
    input_context: Annotated[
        tuple[int, int] | None,
        order_option(
            "--worker, --input-context I/N",
            "Read the files of worker I of N, counting from 0.",
            parse=parse_worker,
        ),
    ] = None
    repeat_filenames: Annotated[
        bool, order_option("--repeat-filenames", "Repeat the list of files for ever.")
    ] = False
    add_tfds_id: Annotated[
        bool, order_option("--add-tfds-id", "Add tfds_id: the file's name and the record's number.")
    ] = False
    enable_ordering_guard: Annotated[
        bool,
        order_option(
            "--enable-ordering-guard/--no-ordering-guard",
            "Refuse to reorder ordered data. Default: on.",
        ),
    ] = True
    assert_cardinality: Annotated[
        bool,
        order_option(
            "--assert-cardinality/--no-assert-cardinality",
            "Hold each file to its declared count. Default: on.",
        ),
    ] = True
    deterministic: Annotated[
        bool,
        order_option(
            "--deterministic/--no-deterministic",
            "Without it, records come from whichever file is ready. Default: on.",
        ),
    ] = True
    num_parallel_calls_for_interleave_files: Annotated[
        int | None,
        _fetching(
            "--num-parallel-calls-for-interleave-files N", "Files read at once. Default: --threads."
        ),
    ] = None
    num_parallel_calls_for_decode: Annotated[
        int | None,
        _fetching(
            "--num-parallel-calls-for-decode N", "Batches decoded at once. Default: --threads."
        ),
    ] = None
    skip_prefetch: Annotated[bool, _fetching("--skip-prefetch", "Do not read ahead.")] = False
    override_buffer_size: Annotated[
        int | None,
        _fetching("--override-buffer-size SIZE", "The size of each read.", parse=parse_size),
    ] = None
    try_autocache: Annotated[
        bool,
        _fetching(
            "--try-autocache/--no-try-autocache",
            "Later epochs of up to 250 MiB come from memory. Default: on.",
        ),
    ] = True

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

    def without_files(self) -> "ReadConfig":
        """The fields that apply to records that are already a stream."""
        return ReadConfig(
            enable_ordering_guard=self.enable_ordering_guard,
            shuffle_reshuffle_each_iteration=self.shuffle_reshuffle_each_iteration,
            num_parallel_calls_for_decode=self.num_parallel_calls_for_decode,
            add_tfds_id=self.add_tfds_id,
        )
