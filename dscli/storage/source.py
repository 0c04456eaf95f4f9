"""One input's bytes, whatever holds them and however they are compressed."""

import io
from collections.abc import Iterable, Iterator
from typing import IO

from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.storage.base import Entry
from dscli.storage.compression import CompressionError, decompress
from dscli.storage.copies import Copy
from dscli.storage.pipes import STDIN, STDIN_NAME, Pipe
from dscli.storage.seekable import SeekableFile
from dscli.storage.store import store_for

PEEK_BYTES = 1 << 14


class Source:
    def __init__(self, entry: Entry, settings: Settings) -> None:
        self.entry = entry
        self.settings = settings
        self.name = STDIN_NAME if entry.path == STDIN else entry.path
        self.compression: str | None = None
        """Set by whoever identifies the content."""
        self.resumes = True
        """A source that reads damaged data may go on after a gap."""
        self._pipe = Pipe(entry.path, settings) if entry.kind == "pipe" else None
        self._copy: Copy | None = None

    @property
    def live(self) -> bool:
        return self._pipe is not None

    @property
    def plain_size(self) -> int | None:
        return None if self.compression else self.entry.size

    def _stored(self, size: int, keep: bool) -> Iterator[bytes]:
        if self._pipe:
            return self._pipe.chunks(size, keep)
        return store_for(self.entry.path).chunks(self.entry, size)

    def _plain(self, stored: Iterator[bytes], size: int) -> Iterator[bytes]:
        return decompress(stored, self.compression, size, self.name) if self.compression else stored

    def peek(self, size: int = PEEK_BYTES) -> Iterator[bytes]:
        """The decompressed bytes, leaving a pipe as it was."""
        return self._plain(self._stored(size, keep=True), size)

    def chunks(self, size: int = BATCH_BYTES, *, keep: bool = False) -> Iterator[bytes]:
        """The decompressed bytes. With `keep`, a pipe can be read again."""
        return self._plain(self._reported(self._stored(size, keep)), size)

    def chunks_in(self, span: range, size: int) -> Iterator[bytes]:
        with self.open() as file:
            file.seek(span.start)
            for start in span[::size]:
                yield file.read(min(size, span.stop - start))

    def _reported(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.settings.reporter.advance(len(chunk))
            yield chunk

    def head(self, size: int) -> bytes:
        """At least `size` bytes, if there are that many sound ones. Reading reports the damage."""
        head = b""
        try:
            for chunk in self.peek():
                head += chunk
                if len(head) >= size:
                    break
        except CompressionError:
            if not head:
                raise
        return head

    def open(self) -> IO[bytes]:
        """A file that can seek. A pipe or a compressed file is copied first."""
        if self.entry.seekable and not self.live and not self.compression:
            return store_for(self.entry.path).open(self.entry)
        if self._copy is None:
            self._copy = Copy(self.chunks(), self.settings)
        return io.BufferedReader(SeekableFile(self._copy.read, self._copy.size))


class ChunkFile:
    """Reads exact sizes from chunks. What it allocates grows with what really arrives."""

    closed = False

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._rest = memoryview(b"")
        self.offset = 0

    def at_end(self) -> bool:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        return not self._rest

    def read_view(self, size: int) -> memoryview:
        """`size` bytes, or fewer at the end."""
        parts = []
        while size and not self.at_end():
            parts.append(self._rest[:size])
            self._rest = self._rest[size:]
            size -= len(parts[-1])
            self.offset += len(parts[-1])
        return parts[0] if len(parts) == 1 else memoryview(b"".join(parts))

    def views(self, size: int) -> Iterator[memoryview]:
        """The next `size` bytes, or fewer at the end, a batch at a time."""
        while size and (view := self.read_view(min(BATCH_BYTES, size))):
            size -= len(view)
            yield view

    def read(self, size: int) -> bytes:
        return bytes(self.read_view(size))
