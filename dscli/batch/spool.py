"""Temporary storage. Its files have no name, so they vanish however the run ends."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import IO

from dscli.batch.batches import Batches
from dscli.kernel import Buffer, Rows, unpack_rows
from dscli.runtime.errors import StorageError
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.runtime.threads import prefetch


def write_fully(descriptor: int, data: Buffer) -> None:
    view = memoryview(data).cast("B") if memoryview(data).nbytes else memoryview(b"")
    while view:
        view = view[os.write(descriptor, view) :]


class ByteSpool:
    """An append-only temporary file that any thread may read."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.tmp or tempfile.gettempdir()
        self.size = 0
        try:
            self.file: IO[bytes] = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise self._failure(error) from error

    def _failure(self, error: OSError) -> StorageError:
        cause = f"cannot write a temporary file: {error.strerror}; choose another folder with --tmp"
        return StorageError(cause, file=self._folder)

    def append(self, data: Buffer) -> None:
        try:
            write_fully(self.file.fileno(), data)
        except OSError as error:
            raise self._failure(error) from error
        self.size += memoryview(data).nbytes

    def read(self, offset: int, size: int) -> bytes:
        wanted = min(size, self.size - offset)
        data = os.pread(self.file.fileno(), wanted, offset)
        # One call moves at most 2 GiB.
        is_short = 0 < len(data) < wanted
        return data + self.read(offset + len(data), wanted - len(data)) if is_short else data

    def blocks(self) -> Iterator[bytes]:
        return (self.read(start, BATCH_BYTES) for start in range(0, self.size, BATCH_BYTES))

    def close(self) -> None:
        self.file.close()

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.close()


class RowSpool:
    """Batches on disk, which come back with their origins. A run is a range of offsets."""

    def __init__(self, settings: Settings) -> None:
        self._bytes = ByteSpool(settings)

    def append(self, rows: Rows) -> None:
        self.append_run([rows])

    def append_run(self, batches: Iterable[Rows], threads: int = 1) -> range:
        """With several `threads`, one makes and packs the batches while this one writes."""
        start = self._bytes.size
        with closing(prefetch((rows.packed() for rows in batches if rows), threads)) as blocks:
            for packed in blocks:
                self._bytes.append(len(packed).to_bytes(8, "little"))
                self._bytes.append(packed)
        return range(start, self._bytes.size)

    def read(self, run: range | None = None) -> Batches:
        offset, stop = (0, self._bytes.size) if run is None else (run.start, run.stop)
        while offset < stop:
            size = int.from_bytes(self._bytes.read(offset, 8), "little")
            yield unpack_rows(self._bytes.read(offset + 8, size))
            offset += 8 + size

    def close(self) -> None:
        self._bytes.close()
