"""Digests of what files hold, wherever they lie. Loader states hold them, so they may never change.

Only stored bytes and names go into them, and nothing that depends on how records are read.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from dscli.formats.base import ReadContext
from dscli.plan.digests import digest
from dscli.reading.opening import OpenFile
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.runtime.threads import ordered_map
from dscli.schema.features import class_names
from dscli.schema.paths import leaves
from dscli.storage.base import Entry
from dscli.storage.source import Source
from dscli.storage.store import store_for

_NO_PASS = ("npy", "raw", "megatron", "arrayrecord")
"""These and folders need no pass over their records, and so must not get one for a digest."""
BUDGET = 256 << 20
"""What is read of those in one input."""
_LEAST_WINDOW = 16 << 10
_MOST_WINDOWS = 256
_MOST_THREADS = 16


def context_of(file: OpenFile) -> ReadContext:
    return ReadContext(file.source, file.header, file.info.source)


def file_digests(
    files: Sequence[OpenFile], others: Sequence[tuple[int, int]], settings: Settings
) -> list[Any]:
    """`others` has the number and the total size of each one's further files."""
    number = total = 0
    for file, (more, size) in zip(files, others, strict=True):
        if needs_no_pass(file):
            number += more + (file.file.entry.kind == "file")
            total += size + (file.file.entry.size or 0)
    stride = -(-number * _LEAST_WINDOW // BUDGET) or 1
    allowance = None if total <= BUDGET else BUDGET * stride // number

    def parts() -> Iterator[tuple[str, Entry, int | None]]:
        turn = 0
        for file in files:
            for name, entry in _entries(file):
                if not needs_no_pass(file) or os.path.basename(name).startswith("metadata."):
                    yield name, entry, None
                else:
                    yield name, entry, 0 if turn % stride else allowance
                    turn += 1

    def line(part: tuple[str, Entry, int | None]) -> bytes:
        name, entry, most = part
        return f"{name!a} {entry.size} {digest_of(entry, most, settings)}\n".encode()

    stored = hashlib.sha256()
    for each in ordered_map(line, parts(), min(settings.threads, _MOST_THREADS), purpose="scan"):
        stored.update(each)
    return [stored.hexdigest(), *(digest(_declared(file)) for file in files)]


def needs_no_pass(file: OpenFile) -> bool:
    is_of_kind = file.format.name in _NO_PASS or file.file.entry.kind == "folder"
    return is_of_kind and not file.source.compression


def _entries(file: OpenFile) -> Iterator[tuple[str, Entry]]:
    """A folder's files have their paths within it, which are their labels."""
    own = file.file.entry
    if own.kind == "file":
        yield "", own
    for entry in file.format.other_files(context_of(file)):
        yield os.path.relpath(entry.path, own.path) if own.kind == "folder" else "", entry


def digest_of(entry: Entry, most: int | None, settings: Settings) -> str:
    """A file of more than `most` bytes is read in windows, evenly spread from end to end."""
    found, size = hashlib.sha256(), entry.size or 0
    if most is None or 0 < size <= most:
        for chunk in store_for(entry.path).chunks(entry, BATCH_BYTES):
            found.update(chunk)
    elif most:
        windows = max(2, min(_MOST_WINDOWS, most // _LEAST_WINDOW))
        width = most // windows
        with Source(entry, settings).open() as file:
            for window in range(windows):
                file.seek((size - width) * window // (windows - 1))
                found.update(file.read(width))
    return found.hexdigest()


def _declared(file: OpenFile) -> list[Any]:
    """What its records owe to a sidecar, to a dataset's metadata, or to its folders' names."""
    declared, columns = file.file.declared, file.content.schema.as_record().fields
    schema = declared and declared.schema
    types = [[path, str(leaf)] for path, leaf in leaves(schema)] if schema else []
    classes = [names for node in file.header.schema.walk() if (names := class_names(node))]
    folders = file.file.entry.path.split("/")[:-1] if file.file.add_columns else []
    pairs = (list(map(unquote, name.split("=", 1))) for name in folders if "=" in name)
    partitions = [pair for pair in pairs if pair[0] in columns]
    return [file.file.name, file.file.member, types, classes, partitions]
