"""Gives finished shards their names and their metadata."""

import os
from collections.abc import Sequence

from dscli.formats.base import Encoding
from dscli.layouts.destination import Destination, Shard, WrittenFile
from dscli.storage.base import Mover, Output, Transaction
from dscli.storage.commit import Commit
from dscli.storage.journal import has_journal


def staged_shards(
    finished: Sequence[tuple[WrittenFile, list[Output]]], transaction: Transaction
) -> list[Shard]:
    return [(file, list(map(transaction.staged, outputs))) for file, outputs in finished]


def concluded(encoding: Encoding, files: Sequence[WrittenFile]) -> Encoding:
    conclude = encoding.conclude
    return conclude(encoding, [file.summary for file in files]) if conclude else encoding


def publish(
    parts: Sequence[Sequence[Shard]],
    destination: Destination,
    encoding: Encoding,
    transaction: Transaction,
    commit: Commit,
    mover: Mover | None = None,
) -> list[WrittenFile]:
    encoding = concluded(encoding, [file for part in parts for file, _ in part])
    folders = {os.path.dirname(destination.path(part, 0, 1)) for part in range(len(parts))}
    is_lone = destination.is_one_file and not destination.has_metadata(encoding)
    with commit.holding(filter(has_journal, folders) if is_lone else folders):
        destination.refresh()
        written: list[list[WrittenFile]] = [[] for _ in parts]
        files: dict[str, str] = {}
        for part, staged in enumerate(parts):
            shards = destination.joined(part, staged, encoding)
            for number, (file, sources) in enumerate(shards):
                path = destination.path(part, number, len(shards))
                written[part].append(file._replace(path=path))
                files.update(zip(destination.format.file_names(path), sources, strict=True))
        last = destination.metadata(encoding, written)
        commit.publish(
            transaction,
            files,
            destination.replaced(),
            last,
            force=destination.options.force,
            offsets=destination.offsets(),
            mover=mover,
        )
    return [file for part in written for file in part]
