"""Reads the files of a folder as text."""

from collections.abc import Iterator

from dscli import kernel
from dscli.formats.base import FileHeader, OpenOptions, ReadContext
from dscli.formats.decoding import TextOptions, marked_encoding
from dscli.formats.text import FILE_TYPE, whole_text
from dscli.kernel import Rows
from dscli.layouts.search import Search
from dscli.layouts.slices import DataFile, FileMetadata, FileSlice
from dscli.layouts.tree.listing import Listing
from dscli.layouts.tree.names import as_text, is_skipped
from dscli.layouts.tree.records import FileRecords, Tree
from dscli.layouts.tree.selection import runs_of
from dscli.runtime.errors import StorageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.urls import shown
from dscli.schema.nodes import conformer
from dscli.schema.paths import choose
from dscli.storage import compression
from dscli.storage.base import Entry
from dscli.storage.source import Source
from dscli.storage.tree import walk
from dscli.stream.codec import VALUES


def text_slices(folder: str, search: Search) -> list[FileSlice]:
    with translate_errors():
        listing = Listing(walk(folder, is_skipped), search.settings)
    if not listing.count:
        raise StorageError("the folder holds no files", file=folder)
    name = as_text(shown(folder))
    file = DataFile(
        Entry(name, "folder"),
        declared=FileMetadata(name, is_sidecar=False, count=listing.count),
        format=_Texts(Tree(folder, listing, is_images=False), range(listing.count)),
    )
    return list(runs_of(file, 0, listing.count))


class _Texts(FileRecords):
    read_options = TextOptions

    def __init__(self, tree: Tree, positions: range) -> None:
        super().__init__(tree, positions)
        self.name = "text"

    def describe(self, source: Source, options: OpenOptions) -> FileHeader:
        left_out = () if options.wants("text") else ("text",)
        schema = choose(FILE_TYPE, left_out, keep=False)
        return FileHeader(VALUES, schema, "file", detail=options.own.encoding, left_out=left_out)

    def _files(
        self, context: ReadContext, paths: Iterator[str]
    ) -> Iterator[tuple[str, bytes | None]]:
        """Their contents in UTF-8."""
        for path, content in super()._files(context, paths):
            if content is not None:
                name = f"{context.source.name.rstrip('/')}/{as_text(path)}"
                content = _in_utf8(content, name, context)
            yield path, content

    def _rows(
        self, files: list[tuple[str, bytes | None]], context: ReadContext, first: int
    ) -> Rows:
        context.source.settings.reporter.advance(sum(len(text or b"") for _, text in files))
        records = [
            {"path": as_text(path), **({} if text is None else {"text": text.decode()})}
            for path, text in files
        ]
        origins = kernel.rows_from_list([b""] * len(files), context.number, first)
        return conformer(context.header.schema)(kernel.from_python(records, origins))


def _in_utf8(content: bytes, name: str, context: ReadContext) -> bytes:
    def chunks() -> Iterator[bytes]:
        method = compression.SUFFIXES.get(compression.split_suffix(name)[1].lower())
        return (
            compression.decompress([content], method, BATCH_BYTES, name)
            if method
            else iter([content])
        )

    encoding = marked_encoding(next(chunks(), b""), context.header.detail)
    return whole_text(chunks(), encoding, name, context.source.settings)
