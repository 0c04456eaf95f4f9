"""Reads the files of a folder as text."""

import os
from collections.abc import Iterator

from dscli import kernel
from dscli.batch.codec import VALUES
from dscli.formats.base import FileHeader, OpenOptions, ReadContext
from dscli.formats.decoding import TextOptions, marked_encoding
from dscli.formats.text import FILE_TYPE, whole_text
from dscli.kernel import Rows
from dscli.layouts.tree.names import as_text
from dscli.layouts.tree.records import FileRecords, Tree
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.urls import shown
from dscli.schema.nodes import conformer
from dscli.schema.paths import choose
from dscli.storage.compression import SUFFIXES, decompress, split_suffix
from dscli.storage.source import Source


class Texts(FileRecords):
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
                name = as_text(shown(os.path.join(self._tree.folder, path)))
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
    method = SUFFIXES.get(split_suffix(name)[1].lower())

    def chunks() -> Iterator[bytes]:
        return decompress([content], method, BATCH_BYTES, name) if method else iter([content])

    encoding = marked_encoding(next(chunks(), b""), context.header.detail)
    return whole_text(chunks(), encoding, name, context.source.settings)
