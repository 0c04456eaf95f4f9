"""One search for input files: what the layouts share, and what it does about missing shards."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from dscli.layouts.slices import DataFile
from dscli.runtime.errors import StorageError
from dscli.runtime.fault_policy import OnFault
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.runtime.urls import is_url, shown
from dscli.storage.shard_names import ShardSet, shard_sets, stored_shards

_SHOWN, _LISTED = 5, 100


@dataclass
class Search:
    options: ReadOptions
    settings: Settings
    on_fault: OnFault = None
    count: Callable[[DataFile], int] | None = None
    """Finds the number of a file's records."""
    locked: Collection[str] = ()
    """The inputs of a lock that is being verified, which tell how it read a folder."""
    picked: list[str] = field(default_factory=list)
    """Files named one by one or by a glob, which may leave out shards that exist."""
    globbed: set[str] = field(default_factory=set)
    split_files: set[str] | None = None
    """Those that were selected from splits. None until a folder with splits is met."""
    has_named_splits: bool = False
    """A folder was met whose splits only the names in it tell."""
    all_train: set[str] = field(default_factory=set)
    """Folders whose files are the split train, as on the Hub, unless their names tell another."""
    loaded: dict[str, Any] = field(default_factory=dict)
    """Metadata that several files share, by its path."""
    _gaps: dict[str, StorageError] = field(default_factory=dict)

    def checkpoint(self) -> Callable[[], None]:
        """What makes it forget all that it finds from now on."""
        picked, gaps = len(self.picked), dict(self._gaps)

        def forget() -> None:
            del self.picked[picked:]
            self.loaded.clear()
            self._gaps = gaps

        return forget

    def note(self, message: str) -> None:
        """A run that lists faults says nothing else."""
        if not self.on_fault:
            self.settings.note(message)

    def warn(self, message: str) -> None:
        if not self.on_fault:
            self.settings.warn(message)

    @property
    def layout_name(self) -> str:
        """What --from says, which may name a layout."""
        return (self.options.format or "").lower()

    def is_locked(self, path: str) -> bool:
        return bool(self.locked) and full_name(path) in self.locked

    def add_split_files(self, paths: Iterable[str]) -> None:
        self.split_files = {*(self.split_files or ()), *paths}

    def gap(self, name: str, present: Collection[int], total: int) -> None:
        """For a set that should be whole. `name` is the set's, or that of a missing shard."""
        missing, first = total - len(present), _absent(present, total, _SHOWN)[:_SHOWN]
        listed = ", ".join(f"{number:05}-of-{total:05}" for number in first)
        cause = (
            f"{missing} of its {total} shards {'is' if missing == 1 else 'are'} missing: {listed}"
        )
        cause += ", ..." * (missing > len(first))
        if self.options.allow_missing:
            self.note(f"{name}: {cause}")
            return
        error = StorageError(f"{cause}; --allow-missing reads the rest", file=name)
        if not self.on_fault:
            raise error
        self._gaps[next(map(str, shard_sets([name])), name)] = error

    def conclude(self, inputs: Sequence[str], paths: Sequence[str]) -> None:
        """Going on after faults, it names every shard that is missing beside any of the `paths`."""
        if not self.on_fault:
            for shards, present in shard_sets(self.picked).items():
                is_named_alone = len(present) == 1 and self.globbed.isdisjoint(present.values())
                if len(present) < shards.total and not is_named_alone:
                    self._require_the_rest(shards, present)
            return
        for shards, present in shard_sets(paths).items():
            for error in self._missing(shards, present, inputs):
                self._gaps.pop(str(shards), None)
                if self.options.allow_missing:
                    self.settings.note(str(error))
                else:
                    self.on_fault(error)
        for error in self._gaps.values():
            self.on_fault(error)

    def _require_the_rest(self, shards: ShardSet, present: Collection[int]) -> None:
        """A shell's glob arrives as a list, and cannot be told from one that was typed."""
        stored: set[int] = set()
        with suppress(StorageError):  # as on a web server, there may be no way to list them
            stored = _stored_numbers(shards)
        if 0 < len(stored) < shards.total:
            self.gap(str(shards), stored, shards.total)
        if len(present) > 1 and len(present) != len(stored):
            self._warn_of_subset(shards, present)

    def _missing(
        self, shards: ShardSet, present: dict[int, str], inputs: Sequence[str]
    ) -> Iterator[StorageError]:
        """Only a shard that is named alone may lack the rest of its set."""
        member = next(iter(present.values()))
        if len(present) >= shards.total or (len(present) == 1 and member in inputs):
            return
        stored = {*present, *_stored_numbers(shards)}
        if len(stored) > len(present) and member in inputs:
            self._warn_of_subset(shards, present)
        before, _, after = member.rpartition("-of-")
        stem, _, digits = before.rpartition("-")
        missing = _absent(stored, shards.total, _LISTED)
        for number in missing:
            cause = f"this shard of {shards} is missing; --allow-missing checks the rest"
            yield StorageError(cause, file=f"{stem}-{number:0{len(digits)}}-of-{after}")
        if (more := shards.total - len(stored) - len(missing)) > 0:
            yield StorageError(f"{more} more of its shards are missing", file=str(shards))

    def _warn_of_subset(self, shards: ShardSet, present: Collection[int]) -> None:
        held = f"{len(present)} of the {shards.total} shards"
        self.settings.warn(f"the inputs hold only {held} of {shards}")


def full_name(path: str) -> str:
    return shown(path).rstrip("/") if is_url(path) else os.path.abspath(path)


def _stored_numbers(shards: ShardSet) -> set[int]:
    listed = shard_sets(entry.path for entry in stored_shards(shards.name, shards.total))
    return {number for numbers in listed.values() for number in numbers}


def _absent(present: Collection[int], total: int, enough: int) -> list[int]:
    """A name may claim any total, so the search ends once it must have found `enough`."""
    return [number for number in range(min(total, len(present) + enough)) if number not in present]
