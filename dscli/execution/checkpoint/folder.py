"""The files of a checkpoint. Each appears whole or not at all, and is verified before it is used.

A file has blocks of packed rows, each after its length; then a summary in JSON, and its length;
and then a CRC-32 of the file's name and of all that. Only the code that wrote it ever finds it.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from isal.isal_zlib import crc32

from dscli.batch.batches import Batches
from dscli.batch.spool import ByteSpool
from dscli.kernel import Buffer, Rows, unpack_rows
from dscli.nodes.stream import Stream
from dscli.runtime.errors import StorageError
from dscli.runtime.settings import BATCH_BYTES
from dscli.runtime.urls import is_url
from dscli.storage.base import Output
from dscli.storage.permissions import Permissions
from dscli.storage.store import store_for, transaction_at

_LENGTH, _CHECKSUM = 8, 4


class DamagedError(Exception):
    """The work must be done again."""


class KeptFile:
    def __init__(self, name: str, descriptor: int) -> None:
        self._descriptor = descriptor
        end, checksum = os.fstat(descriptor).st_size - _CHECKSUM, crc32(name.encode())
        for start in range(0, end, BATCH_BYTES):
            checksum = crc32(self._read(start, min(BATCH_BYTES, end - start)), checksum)
        if end < _LENGTH or checksum != self._number(end, _CHECKSUM):
            raise DamagedError
        length = self._number(end - _LENGTH, _LENGTH)
        self.summary: Any = json.loads(self._read(end - _LENGTH - length, length))

    def _read(self, offset: int, size: int) -> bytes:
        data = os.pread(self._descriptor, size, offset)  # one call moves at most 2 GiB
        is_short = 0 < len(data) < size
        return data + self._read(offset + len(data), size - len(data)) if is_short else data

    def _number(self, offset: int, size: int) -> int:
        return int.from_bytes(self._read(offset, size), "little")

    def batches(self, start: int, stop: int) -> Batches:
        while start < stop:
            length = self._number(start, _LENGTH)
            yield unpack_rows(self._read(start + _LENGTH, length))
            start += _LENGTH + length


class NewFile:
    def __init__(self, name: str, output: Output, publish: Callable[[], None]) -> None:
        self.size = 0
        self._output, self._publish, self._checksum = output, publish, crc32(name.encode())

    def _write(self, data: Buffer) -> None:
        self._output.write(data)
        self.size, self._checksum = self.size + len(data), crc32(data, self._checksum)

    def add(self, batches: Iterable[Rows]) -> list[int]:
        """Gives the start and the end of their blocks."""
        start = self.size
        for packed in (rows.packed() for rows in batches if rows):
            self._write(len(packed).to_bytes(_LENGTH, "little"))
            self._write(packed)
        return [start, self.size]

    def commit(self, summary: Any) -> None:
        self._write(text := json.dumps(summary).encode())
        self._write(len(text).to_bytes(_LENGTH, "little"))
        self._output.write(self._checksum.to_bytes(_CHECKSUM, "little"))
        self._output.close()
        self._publish()


class Folder:
    def __init__(self, path: str, stream: Stream) -> None:
        self._path, self._settings = path, stream.settings
        self._permissions = Permissions.of(file.path for file in stream.files)

    def _path_of(self, name: str) -> str:
        return os.path.join(self._path, f"{name}.kept")

    def opened(self, name: str, stack: ExitStack) -> KeptFile | None:
        """It stays open with the `stack`, so another run may replace it meanwhile."""
        store = store_for(path := self._path_of(name))
        if not (entry := store.stat(path)):
            return None
        try:
            if not is_url(path):
                return KeptFile(name, stack.enter_context(open(path, "rb")).fileno())
            copy = stack.enter_context(closing(ByteSpool(self._settings)))
            for chunk in store.chunks(entry, BATCH_BYTES):
                copy.append(chunk)
            return KeptFile(name, copy.file.fileno())
        except (OSError, StorageError):
            raise DamagedError from None

    @contextmanager
    def created(self, name: str) -> Iterator[NewFile]:
        """Nothing is left of it unless it is committed."""
        with transaction_at(path := self._path_of(name)) as transaction:
            output = transaction.create(path, alone=True, permissions=self._permissions)

            def publish() -> None:
                self._permissions.give(staged := transaction.staged(output))
                transaction.publish(staged, path, replace=True)

            yield NewFile(name, output, publish)

    def remembered(self, name: str, make: Callable[[], Any]) -> Any:
        """For a small value that JSON can hold."""
        with ExitStack() as stack, suppress(DamagedError):
            if kept := self.opened(name, stack):
                return kept.summary
        value = make()
        with self.created(name) as file:
            file.commit(value)
        return value
