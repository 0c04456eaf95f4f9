"""Gives finished shards their names and their metadata."""

import os
from collections.abc import Sequence

from dscli.formats.base import Encoding
from dscli.layouts.destination import Destination, Shard, WrittenFile, require_apart
from dscli.storage.base import Mover, Output, Transaction
from dscli.storage.commit import Commit
from dscli.storage.journal import has_journal
from dscli.writing.document import Document, joining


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
    documents: Sequence[Document] = (),
) -> list[WrittenFile]:
    encoding = concluded(encoding, [file for part in parts for file, _ in part])
    documents = joining(documents, destination.path(0, 0, 1))
    folders = {os.path.dirname(destination.path(part, 0, 1)) for part in range(len(parts))}
    folders.update(each.folder for each in documents)
    is_lone = destination.is_one_file and not documents and not destination.has_metadata(encoding)
    with commit.holding(filter(has_journal, folders) if is_lone else folders):
        destination.refresh()
        written: list[list[WrittenFile]] = [[] for _ in parts]
        files = [(each.path, each.staged()[1]) for each in documents]
        permissions = {each.path: each.permissions() for each in documents}
        for part, staged in enumerate(parts):
            shards, own = destination.joined(part, staged, encoding), destination.permissions(part)
            for number, (file, sources) in enumerate(shards):
                path = destination.path(part, number, len(shards))
                written[part].append(file._replace(path=path))
                files += zip(names := destination.format.file_names(path), sources, strict=True)
                permissions.update(dict.fromkeys(names, own))
        last = destination.metadata(encoding, written)
        require_apart([*(path for path, _ in files), *last])
        commit.publish(
            transaction,
            dict(files),
            [*destination.replaced(), *(path for each in documents for path in each.replaced())],
            last,
            force=destination.options.force,
            offsets=destination.offsets(),
            mover=mover,
            permissions=lambda path: (
                permissions.get(path) or destination.metadata_permissions(path)
            ),
        )
    for each in documents:
        each.clear()
    return [file for part in written for file in part]
