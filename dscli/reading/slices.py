"""Pieces, which are runs of records in one file, and the order in which they are read."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from dscli.reading.config import ReadConfig
from dscli.runtime.errors import UsageError
from dscli.runtime.settings import Settings
from dscli.schema.types import Type
from dscli.storage.store import Entry
from dscli.stream.stream import guard_order


@dataclass(frozen=True, eq=False)
class FileMetadata:
    """What a sidecar or TFDS metadata says about one file."""

    by: str
    """The path of that metadata."""
    is_sidecar: bool
    count: int
    ordered: bool = False
    message: str = ""
    schema: Type | None = None
    first_checksum: int | None = None
    provenance: Any = None


class DataFile(NamedTuple):
    entry: Entry
    name: str | None = None
    """From NAME=INPUT."""
    member: str | None = None
    declared: FileMetadata | None = None


class FileSlice(NamedTuple):
    file: DataFile
    skip: int = 0
    take: int | None = None
    """None is everything, in a file whose count is not declared."""

    @property
    def filename(self) -> str:
        return self.file.entry.path

    @property
    def ends_early(self) -> bool:
        declared = self.file.declared
        return bool(declared and self.take is not None and self.skip + self.take < declared.count)


def natural_key(path: str) -> tuple[list[Any], str]:
    """Puts s2 before s10."""
    parts = re.split(r"([0-9]+)", path)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], path


def sort_pieces(pieces: list[FileSlice], config: ReadConfig) -> list[FileSlice]:
    how = config.experimental_interleave_sort_fn
    if how is None:
        return pieces
    if how == "reverse":
        return pieces[::-1]
    if how == "name":
        return sorted(pieces, key=lambda piece: natural_key(piece.filename))
    if how == "size":
        return sorted(pieces, key=lambda piece: piece.file.entry.size or 0)
    if isinstance(how, str):
        raise UsageError(
            f"--interleave-sort is name, size, reverse or MODULE:FUNCTION, not '{how}'"
        )
    result = how(list(pieces))
    if not isinstance(result, Sequence) or not all(
        isinstance(piece, FileSlice) for piece in result
    ):
        raise UsageError(
            "the --interleave-sort function must return a list of the pieces it was given"
        )
    return list(result)


def check_order(config: ReadConfig, ordered: bool, paired: bool, settings: Settings) -> bool:
    """The ordering guard. Returns whether the read keeps the stored order."""
    cycle = config.cycle_length(ordered and not paired)
    sorts = config.experimental_interleave_sort_fn is not None
    violations = {
        "--shuffle-files": config.shuffle_files,
        f"--cycle-length {cycle}" if config.interleave_cycle_length else "--order tfds": cycle != 1,
        "--no-deterministic": not config.deterministic,
        "--interleave-sort": paired and sorts,
    }
    found = " and ".join(name for name, violated in violations.items() if violated)
    if found and (ordered or paired):
        reason = "zip pairs each input's records by position" if paired else "the data is ordered"
        guard_order(found, reason, config.enable_ordering_guard, settings)
    return not found and not sorts


def pieces_of_worker(pieces: list[FileSlice], context: tuple[int, int] | None) -> list[FileSlice]:
    worker, workers = context or (0, 1)
    if context and len(pieces) < workers:
        raise UsageError(
            f"{workers} workers need at least as many files, but there are {len(pieces)}; "
            f"write more with --shards {workers}, or use take --skip I --step {workers}"
        )
    return pieces[worker::workers]


def reading_order(piece_count: int, config: ReadConfig, epoch: int) -> Iterator[int]:
    """The positions of the pieces, in the order in which one epoch opens them."""
    for number in count(epoch) if config.repeat_filenames and piece_count else [epoch]:
        if config.shuffle_files:
            from dscli.stream.seeds import shuffle_seeds, shuffled

            seeds = shuffle_seeds(
                config.shuffle_seed or 0, number, config.shuffle_reshuffle_each_iteration
            )
            yield from shuffled(range(piece_count), seeds)
        else:
            yield from range(piece_count)


def id_prefixes(paths: Sequence[str]) -> dict[str, str]:
    """For `tfds_id`: each base name, after the path from the deepest folder that differs."""
    parts = {path: os.path.normpath(path).split("/") for path in paths}
    depth = 1
    for back in range(2, max(map(len, parts.values()), default=0) + 1):
        if len({tuple(each[-back : 1 - back]) for each in parts.values()}) > 1:
            depth = back
            if len({tuple(each[-back:-1]) for each in parts.values()}) == len(
                {tuple(each[:-1]) for each in parts.values()}
            ):
                break
    return {path: "/".join(each[-depth:]) + "__" for path, each in parts.items()}
