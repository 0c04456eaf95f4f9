"""Reads buckets from a forked process, such as a worker of PyTorch's DataLoader.

obstore's threads do not survive a fork, and it cannot start others, so its requests would hang.
A fresh process makes them instead. Each call has a socket of its own, so many can run at once.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection
from typing import Any

from dscli.runtime.errors import StorageError, UsageError
from dscli.storage.base import Entry, Transaction
from dscli.storage.buckets import BUCKETS
from dscli.storage.remote import RemoteStore

_START = "import sys; sys.path[:] = sys.argv[1:]; from dscli.storage.relay import serve; serve()"


class _Server:
    """It ends when its standard input closes, as it does however this process ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._started: tuple[socket.socket, subprocess.Popen[bytes]] | None = None

    def connect(self) -> Connection:
        with self._lock:
            if not self._started:
                control, theirs = socket.socketpair()
                with theirs:
                    command = [sys.executable, "-c", _START, *sys.path]
                    self._started = control, subprocess.Popen(command, stdin=theirs.fileno())
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(self._started[0], [b"."], [theirs.fileno()])
            return Connection(ours.detach())


@cache
def _server_of(process: int) -> _Server:
    return _Server()


def _relayed(path: str, method: str, *arguments: Any) -> Iterator[Any]:
    """What the method gives, or each item if that is an iterator."""
    try:
        with _server_of(os.getpid()).connect() as connection:
            connection.send((method, arguments))
            while answer := connection.recv():
                if isinstance(answer, Exception):
                    raise answer
                yield answer[0]
    except (EOFError, ConnectionError):
        raise StorageError("the process that reads buckets for this one ended", file=path) from None


class _RelayedStore(RemoteStore):
    def stat(self, path: str) -> Entry | None:
        answers: list[Entry | None] = [*_relayed(path, "stat", path)]
        return answers[0]

    def list(self, folder: str) -> Sequence[Entry]:
        return [entry for listed in _relayed(folder, "list", folder) for entry in listed]

    def files_below(self, folder: str) -> Iterator[Entry]:
        return _relayed(folder, "files_below", folder)

    def _request(self, entry: Entry, start: int, stop: int | None, size: int) -> Iterator[bytes]:
        return _relayed(entry.path, "_request", entry, start, stop, size)

    def begin(self) -> Transaction:
        raise UsageError("a forked process cannot write to a bucket; start it with spawn")


RELAYED = _RelayedStore()


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with socket.socket(fileno=0) as control:
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            threading.Thread(target=_answer, args=descriptors, daemon=True).start()
    os._exit(0)  # requests may still be under way


def _answer(descriptor: int) -> None:
    with Connection(descriptor) as connection, suppress(EOFError, ConnectionError):
        method, arguments = connection.recv()
        try:
            result = getattr(BUCKETS, method)(*arguments)
            for item in result if isinstance(result, Iterator) else [result]:
                connection.send([item])
            connection.send(None)
        except Exception as error:
            connection.send(error)
