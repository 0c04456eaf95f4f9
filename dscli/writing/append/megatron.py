"""Adds sequences to a Megatron pair. The stored ones keep their entries and their documents."""

import struct
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from dscli.formats.base import Encoding
from dscli.formats.tokens.pairs import open_index, partner
from dscli.kernel import Rows
from dscli.storage.base import Output
from dscli.storage.source import ChunkFile
from dscli.writing.append.stored import Stored, reading

_HEADER = struct.Struct("<18sQQ")
"""The magic number, version and dtype; the number of sequences; that of the documents' marks."""


class MergingSink:
    def __init__(
        self, stored: Stored, encoding: Encoding, output: Output, count: int | None
    ) -> None:
        with reading(stored):
            self._stored, self._size = stored, stored.copy_to(output)
        self._sink = encoding.open_sink(output, count)

    @property
    def summary(self) -> object:
        return getattr(self._sink, "summary", None)

    def write(self, rows: Rows) -> None:
        self._sink.write(rows)

    def finish(self) -> Sequence[Iterator[bytes]]:
        [index] = self._sink.finish() or ()
        return [self._merged(ChunkFile(filter(None, index)))]

    def _merged(self, new: ChunkFile) -> Iterator[bytes]:
        stored = self._stored
        entry = partner(stored.entries[0], ".idx")
        assert entry
        with reading(stored):
            old = ChunkFile(open_index(entry, stored.settings).chunks())
            form, before, marks = _HEADER.unpack(old.read(_HEADER.size))
            new_form, added, new_marks = _HEADER.unpack(new.read(_HEADER.size))
            yield _HEADER.pack(form, before + added, marks + new_marks - 1)
            yield from map(bytes, chain(old.views(4 * before), new.views(4 * added)))
            yield from map(bytes, old.views(8 * before))
            yield from _shifted(new, added, self._size)
            yield from map(bytes, old.views(8 * (marks - 1)))
            is_usual = old.read(9) == before.to_bytes(8, "little") and form == new_form
            yield from _shifted(new, new_marks, before)
        if not is_usual:
            raise stored.cannot_keep("the form of its index")


def _shifted(file: ChunkFile, count: int, by: int) -> Iterator[bytes]:
    return ((np.frombuffer(view, "<i8") + by).tobytes() for view in file.views(8 * count))
