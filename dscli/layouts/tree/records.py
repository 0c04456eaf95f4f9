"""Reads the files of a folder as records."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, repeat, tee
from typing import Any

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.batch.codec import VALUES
from dscli.batch.steps import Step
from dscli.formats.base import FileHeader, Format, OpenOptions, ReadContext, Seeker
from dscli.formats.registry import format_of_name
from dscli.kernel import Rows
from dscli.layouts.tree.labels import Classes, Labels
from dscli.layouts.tree.listing import Listing
from dscli.layouts.tree.metadata import Metadata
from dscli.layouts.tree.names import as_text
from dscli.layouts.tree.splitting import Places
from dscli.runtime.errors import DscliError, UsageError
from dscli.runtime.origins import name_records
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.urls import is_url, shown
from dscli.schema.features import as_image
from dscli.schema.types import Type, struct
from dscli.storage.base import Entry
from dscli.storage.source import Source
from dscli.storage.tree import contents

_MOST_RECORDS = 512
"""In a batch, so that `head` opens few files."""


@dataclass(eq=False)
class Tree:
    """What the chosen splits of a folder share."""

    folder: str
    listing: Listing
    is_images: bool
    labels: Labels | None = None
    metadata_files: Sequence[str] = ()
    chosen: Sequence[range] = ()
    """Positions in the listing."""
    places: Places = field(default_factory=Places)
    unread: Collection[str] = ()
    """The places of the other splits."""
    access: Mapping[str, str] = field(default_factory=dict)
    """URLs with their credentials, where they were given with any."""
    metadata: Metadata | None = None

    def is_unread(self, path: str) -> bool:
        return self.places.of(path) in self.unread


class FileRecords(Format):
    """One split, as if it were a file."""

    def __init__(self, tree: Tree, positions: range) -> None:
        self._tree, self._positions = tree, positions
        self.name, self._field = ("images", "image") if tree.is_images else ("files", "data")
        for format in filter(None, map(format_of_name, tree.metadata_files)):
            # Such as --delimiter, for metadata.csv.
            if format.read_options and not self.takes_any_text:
                self.read_options = format.read_options
                self.takes_any_text = format.takes_any_text

    def describe(self, source: Source, options: OpenOptions) -> FileHeader:
        tree, wanted = self._tree, options.wants(self._field)
        if tree.labels and tree.labels.doubt and options.wants("label"):
            cure = (
                "--from images --label-from-folder takes the outermost folder, or null where "
                "there is none, and --fields image,path takes no label"
            )
            raise UsageError(f"{tree.labels.doubt}; {cure}", file=tree.folder)
        content = as_image(Type("bytes")) if tree.is_images else Type("bytes")
        fields = {self._field: content} if wanted else {}
        fields |= {"label": tree.labels.type} if tree.labels else {}
        if tree.metadata_files and not tree.metadata:
            taken = [self._field, "path", *fields]
            metadata = Metadata(tree.folder, tree.metadata_files, taken, options, source.settings)
            metadata.match(tree.listing, tree.chosen, tree.is_unread)
            tree.metadata = metadata
        columns = tree.metadata.schema if tree.metadata else struct({})
        schema = struct({**fields, **columns.fields, "path": Type("string")}, open=columns.open)
        return FileHeader(VALUES, schema, left_out=() if wanted else (self._field,))

    def read(self, context: ReadContext) -> Batches:
        return self.read_part(context, range(len(self._positions)))

    def read_part(self, context: ReadContext, records: range) -> Batches:
        name_records(context.number, self)
        held: list[tuple[str, bytes | None]] = []
        first, size, most = records.start, 0, min(context.chunk_size, BATCH_BYTES)
        paths = self._tree.listing.paths(self._positions[first : records.stop])
        try:
            for path, content in self._files(context, paths):
                held.append((path, content))
                size += len(content or b"")
                if size >= most or len(held) == _MOST_RECORDS:
                    full, held, size = held, [], 0
                    yield self._rows(full, context, first)
                    first += len(full)
        except DscliError:
            if held:
                yield self._rows(held, context, first)
            raise
        if held:
            yield self._rows(held, context, first)

    def locked_bytes(self, header: FileHeader) -> Step:
        printed, labels = super().locked_bytes(header), self._tree.labels
        if not labels or labels.locked == labels.classes:
            return printed
        paths, merge = kernel.keep_fields(["path"]), kernel.merge_records(["", "", ""])
        before = kernel.keep_fields([self._field])
        after = kernel.drop_fields([self._field, "label"])
        ids = {as_text(name): id for name, id in labels.locked.ids.items()}
        locked = Classes(ids, tuple(map(as_text, labels.locked.roots)))

        def relabelled(rows: Rows) -> Rows:
            own = [{"label": locked.of(each["path"])} for each in kernel.to_python(paths(rows))]
            parts = [before(rows), kernel.from_python(own, rows), after(rows)]
            return printed(merge(kernel.bundle_across(parts)))

        return relabelled

    def seeker(self, context: ReadContext) -> Seeker:
        from dscli.layouts.tree.seeking import FileSeeker

        name_records(context.number, self)
        read = partial(self._read_each, context)
        return FileSeeker(self._tree.folder, self._tree.listing, self._positions, read)

    def other_files(self, context: ReadContext) -> Iterator[Entry]:
        from dscli.layouts.tree.seeking import entries_of

        tree = self._tree
        paths = chain(tree.listing.paths(self._positions), tree.metadata_files)
        return entries_of(tree.folder, (tree.access.get(path, path) for path in paths))

    def _read_each(self, context: ReadContext, records: list[int], paths: list[str]) -> Rows:
        files = zip(records, self._files(context, iter(paths)), strict=True)
        return kernel.join_rows(self._rows([file], context, record) for record, file in files)

    def name_of(self, index: int) -> str | None:
        path = next(self._tree.listing.paths(self._positions[index : index + 1]), None)
        return path and as_text(shown(os.path.join(self._tree.folder, path)))

    def _files(
        self, context: ReadContext, paths: Iterator[str]
    ) -> Iterator[tuple[str, bytes | None]]:
        tree = self._tree
        if context.header.left_out:
            return zip(paths, repeat(None))
        paths, ahead = tee(paths)
        prefix = os.path.join(tree.folder, "")
        whole = (tree.access.get(path) or prefix + path for path in ahead)
        limit = context.source.settings.max_record_size
        return zip(paths, contents(whole, is_url(context.source.name), limit), strict=True)

    def _rows(
        self, files: list[tuple[str, bytes | None]], context: ReadContext, first: int
    ) -> Rows:
        tree = self._tree
        context.source.settings.reporter.advance(sum(len(content or b"") for _, content in files))
        records: list[dict[str, Any]] = [
            {} if content is None else {self._field: content} for _, content in files
        ]
        paths = records if not tree.metadata else [{} for _ in files]
        for (path, _), record, last in zip(files, records, paths, strict=True):
            if tree.labels:
                record["label"] = tree.labels.classes.of(path)
            last["path"] = as_text(path)
        origins = kernel.rows_from_list([b""] * len(files), context.number, first)
        rows = kernel.from_python(records, origins)
        if not tree.metadata:
            return rows
        columns = tree.metadata.rows(self._positions[first : first + len(files)])
        parts = [rows, columns, kernel.from_python(paths, origins)]
        return kernel.merge_records([""] * len(parts))(kernel.bundle_across(parts))
