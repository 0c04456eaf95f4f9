"""Input that can be read only once: stdin, named pipes and devices."""

import fcntl
import os
import select
import threading
from collections.abc import Iterator
from contextlib import suppress

from dscli.batch.spool import ByteSpool
from dscli.runtime.errors import UsageError, storage_error
from dscli.runtime.settings import BATCH_BYTES, Settings

STDIN = "-"
STDIN_NAME = "<stdin>"
STDIN_DESCRIPTOR = 0
_KEPT_IN_MEMORY = 4 << 20


def widen_pipe(descriptor: int) -> None:
    """Lets a whole batch cross a pipe in one system call, where the system allows it."""
    with suppress(OSError, AttributeError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, BATCH_BYTES)


class Pipe:
    """Keeps what it reads when asked to, so that it can be sniffed, settled and repeated."""

    def __init__(self, path: str, settings: Settings) -> None:
        self._path = path
        self._name = STDIN_NAME if path == STDIN else path
        self._settings = settings
        self._descriptor: int | None = None
        self._head = bytearray()
        self._rest: ByteSpool | None = None
        self._kept = 0
        self._consumed = 0
        self._ended = False
        self._reading = threading.Lock()

    def chunks(self, size: int, keep: bool) -> Iterator[bytes]:
        offset = 0
        while chunk := self._read(offset, size, keep):
            offset += len(chunk)
            yield chunk

    def _read(self, offset: int, size: int, keep: bool) -> bytes:
        if offset >= self._kept:
            with self._reading:
                # An abandoned pass may have been waiting here, and have kept more meanwhile.
                if offset >= self._kept:
                    return self._read_new(offset, size, keep)
        if offset < len(self._head):
            return bytes(self._head[offset : offset + size])
        assert self._rest
        return self._rest.read(offset - len(self._head), size)

    def _read_new(self, offset: int, size: int, keep: bool) -> bytes:
        if offset < self._consumed:
            raise UsageError("a pipe can be read only once", file=self._name)
        if self._ended:
            return b""
        try:
            if self._descriptor is None:
                is_stdin = self._path == STDIN
                self._descriptor = (
                    STDIN_DESCRIPTOR if is_stdin else os.open(self._path, os.O_RDONLY)
                )
                widen_pipe(self._descriptor)
            chunk = self._wait_and_read(self._descriptor, size)
        except OSError as error:
            raise storage_error(error, self._name) from error
        self._ended = not chunk
        if self._ended and self._path != STDIN:
            os.close(self._descriptor)
        if keep and self._kept == self._consumed:
            self._keep(chunk)
        self._consumed += len(chunk)
        return chunk

    @staticmethod
    def _wait_and_read(descriptor: int, size: int) -> bytes:
        while True:
            try:
                return os.read(descriptor, size)
            except BlockingIOError:  # the parent left it non-blocking
                select.select([descriptor], [], [])

    def _keep(self, chunk: bytes) -> None:
        if self._kept < _KEPT_IN_MEMORY:
            self._head += chunk
        else:
            self._rest = self._rest or ByteSpool(self._settings)
            self._rest.append(chunk)
        self._kept += len(chunk)
