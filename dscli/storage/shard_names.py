"""The names of shards, such as train.tfrecord-00001-of-00004."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from dscli.runtime.urls import is_url
from dscli.storage.base import Entry
from dscli.storage.compression import split_suffix
from dscli.storage.store import store_for

_SHARD = re.compile(r"(.*)-(\d+)-of-(\d+)([^/\d][^/]*|)", re.DOTALL)


class Shard(NamedTuple):
    set_name: str
    """The path without its -N-of-M."""
    number: int
    total: int


class ShardSet(NamedTuple):
    name: str
    total: int

    def __str__(self) -> str:
        return f"{self.name}@{self.total}"


def parse_shard(path: str) -> Shard | None:
    match = "-of-" in path and _SHARD.fullmatch(path)
    return Shard(match[1] + match[4], int(match[2]), int(match[3])) if match else None


def shard_sets(paths: Iterable[str]) -> dict[ShardSet, dict[int, str]]:
    """The shards among the paths, by set and by number."""
    sets: dict[ShardSet, dict[int, str]] = {}
    for path in paths:
        if shard := parse_shard(path):
            sets.setdefault(ShardSet(shard.set_name, shard.total), {})[shard.number] = path
    return sets


def stored_sets(names: Iterable[str]) -> dict[str, list[Entry]]:
    """What exists of the sets with these names, of any size. Each folder is listed once."""
    sets: dict[str, list[Entry]] = {name: [] for name in names}
    by_folder: dict[str, dict[str, str]] = {}
    for name in sets:
        by_folder.setdefault(os.path.dirname(name), {})[os.path.basename(name)] = name
    for folder, wanted in by_folder.items():
        for entry, name in sorted(_shards_in(folder, wanted), key=lambda found: found[0].path):
            sets[name].append(entry)
    return sets


def _shards_in(folder: str, wanted: Mapping[str, str]) -> Iterator[tuple[Entry, str]]:
    """Every write looks, so the other files of a large local folder cost only their names."""
    store, listed = store_for(next(iter(wanted.values()))), {}
    if is_url(folder):
        listed = {os.path.basename(entry.path): entry for entry in store.list(folder)}
    with suppress(FileNotFoundError, NotADirectoryError):
        for base in listed if is_url(folder) else os.listdir(folder or "."):
            if (shard := parse_shard(base)) and shard.set_name in wanted:
                path = os.path.join(folder, base)
                entry = listed.get(base) or store.stat(path) or Entry(path, "file", 0)
                yield entry, wanted[shard.set_name]


def stored_shards(name: str, total: int | None = None) -> list[Entry]:
    """What exists of the set with this name: of any size, unless the `total` is given."""
    return [
        entry
        for entry in stored_sets([name])[name]
        if (shard := parse_shard(os.path.basename(entry.path))) and total in (None, shard.total)
    ]


def renumbered(first: str, position: int, total: int) -> str:
    """A shard's name in the style of the `first` of its set, which may count from 1."""
    match = _SHARD.fullmatch(first)
    assert match
    width = max(len(match[2]), len(str(total))) if len(match[2]) > 1 else 1
    return f"{match[1]}-{int(match[2]) + position:0{width}}-of-{total:0{width}}{match[4]}"


def shard_path(path: str, number: int, total: int, *, after_suffix: bool) -> str:
    """TFRecord shards are numbered `after_suffix`, as TensorFlow's are."""
    plain, compressed = split_suffix(path)
    stem, suffix = (plain, "") if after_suffix else os.path.splitext(plain)
    width = max(5, len(str(total)))
    return f"{stem}-{number:0{width}}-of-{total:0{width}}{suffix}{compressed}"
