"""Megatron's two files: PREFIX.bin holds the tokens, and PREFIX.idx says where sequences end."""

import os
import re
from contextlib import suppress

from dscli.formats.tokens.compression import find_compression
from dscli.runtime.errors import DataError, StorageError
from dscli.runtime.settings import Settings
from dscli.storage.base import Entry
from dscli.storage.compression import SUFFIXES, split_suffix
from dscli.storage.source import Source
from dscli.storage.store import store_for

MAGIC = b"MMIDIDX\0\0"


def pair_names(path: str) -> list[str]:
    """Of the tokens and of the index, given either or their prefix."""
    plain, compressed = split_suffix(path)
    stem, suffix = os.path.splitext(plain)
    prefix = stem if suffix.lower() in (".bin", ".idx") else plain
    names = (f"{prefix}{each}{compressed}" for each in (".bin", ".idx"))
    return [path if name.lower() == path.lower() else name for name in names]


def partner(entry: Entry, suffix: str) -> Entry | None:
    """The other file of the pair, if it exists. Only one of them may have been compressed."""
    path, mark, query = entry.access.partition("?") if entry.access else (entry.path, "", "")
    plain, compressed = split_suffix(path)
    if not (found := re.fullmatch(r"(.*)\.(bin|idx)", plain, re.IGNORECASE | re.DOTALL)):
        return None
    stem = found[1] + (suffix.upper() if found[2].isupper() else suffix)
    endings = [compressed, ""] if suffix == ".idx" else [compressed, "", *SUFFIXES]
    for ending in dict.fromkeys(endings):
        other = store_for(path).stat(stem + ending + mark + query)
        if other and other.kind == "file":
            return other
    return None


def open_index(entry: Entry, settings: Settings) -> Source:
    source = Source(entry, settings)
    find_compression(source)
    return source


def has_index(tokens: Entry) -> bool:
    with suppress(StorageError):  # a server may refuse to say that a file is absent
        return bool((index := partner(tokens, ".idx")) and is_index(index))
    return False


def is_index(entry: Entry) -> bool:
    """Other programs' indexes have the same suffix."""
    with suppress(DataError, StorageError, OSError):  # reading it will tell
        head = open_index(entry, Settings()).head(len(MAGIC)) if entry.kind == "file" else b""
        return head.startswith(MAGIC)
    return False
