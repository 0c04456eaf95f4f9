"""File objects for libraries: over anything that can be read at an offset, and over an output."""

import io
from collections.abc import Callable
from typing import Any

from dscli.kernel import Buffer
from dscli.storage.base import Output

_LARGE_READ = 1 << 16


class SeekableFile(io.RawIOBase):
    """`read_at(offset, size)` may give fewer bytes than were asked for."""

    def __init__(self, read_at: Callable[[int, int], bytes], size: int) -> None:
        self._read_at = read_at
        self._size = size
        self._offset = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        target = offset + (0, self._offset, self._size)[whence]
        if target < 0:
            raise OSError("seek before the start of the file")
        self._offset = target
        return target

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self._read_at(self._offset, len(view)) if self._offset < self._size else b""
        view[: len(data)] = data
        self._offset += len(data)
        return len(data)


class BufferedFile(io.BufferedReader):
    """A large read is handed on as it came, and not copied."""

    def __init__(self, raw: SeekableFile, buffer_size: int = io.DEFAULT_BUFFER_SIZE) -> None:
        super().__init__(raw, buffer_size)
        self._read_at, self._size = raw._read_at, raw._size

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or not _LARGE_READ <= size <= self._size - self.tell():
            return super().read(size)
        data = self._read_at(self.tell(), size)
        self.seek(len(data), io.SEEK_CUR)
        return data if len(data) == size else data + super().read(size - len(data))


class OutputFile:
    """It has no `tell`, so that zipfile writes the same bytes to a file as to a pipe."""

    closed = False

    def __init__(self, output: Output) -> None:
        self._output = output

    def write(self, data: Buffer) -> int:
        self._output.write(data)
        return memoryview(data).nbytes

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass
