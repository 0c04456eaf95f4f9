"""Writing one object: whole, on a condition, or in parts."""

import math
import re
import threading
import time
from contextlib import suppress
from functools import partial
from itertools import count
from queue import Full, Queue
from typing import Any

import obstore
from obstore import exceptions

from dscli.kernel import Buffer
from dscli.runtime.errors import StorageError
from dscli.runtime.notes import note
from dscli.runtime.urls import scheme_of
from dscli.storage.base import Entry, appeared
from dscli.storage.bucket_clients import client_for, request
from dscli.storage.bucket_errors import translated
from dscli.storage.remote import Upload
from dscli.storage.retries import patience, server_of

PART_BYTES = 16 << 20
_PARTS_IN_FLIGHT = 4
_STALLED_SECONDS = 20
_UNKNOWN = r"status code: 501|<Code>(NotImplemented|UnsupportedHeader)</Code>"
"""How a server says that it has no conditions."""
_CANCELS_FAILED_UPLOADS = not obstore.__version__.startswith("0.11.")


def put_if(path: str, content: bytes, seen: Entry | None) -> bool:
    """False if the object is no longer as it was `seen`. Not every S3 server has conditions."""
    attempts = count()

    def send(client: Any, key: str) -> bool:
        is_repeated = next(attempts) > 0
        with suppress(exceptions.AlreadyExistsError, exceptions.PreconditionError):
            if mode := _condition(client, key, seen):
                _put_on(mode, client, key, content)
                return True
        # A request that is sent again may meet its own first success.
        with suppress(FileNotFoundError):
            if is_repeated and (found := obstore.get(client, key)).meta["size"] == len(content):
                return bytes(found.bytes()) == content
        return False

    return request(path, send)


def _condition(client: Any, key: str, seen: Entry | None) -> Any:
    """None if it cannot hold. GCS takes an object's generation, and not its ETag."""
    if not seen:
        return "create"
    with suppress(FileNotFoundError):
        now: Any = obstore.head(client, key)
        if now["e_tag"] == seen.version:
            return {name: now[name] for name in ("e_tag", "version") if now[name]}
    return None


def _put_on(condition: Any, client: Any, key: str, content: bytes) -> None:
    try:
        obstore.put(client, key, content, mode=condition, use_multipart=False)
    except (exceptions.GenericError, exceptions.NotSupportedError, NotImplementedError) as error:
        if isinstance(error, exceptions.GenericError) and not re.search(_UNKNOWN, str(error)):
            raise
        obstore.put(client, key, content, use_multipart=False)


class _Abandoned(Exception):
    pass


class BucketUpload(Upload):
    """One request for a small object. A thread hands a larger one to obstore, in parts."""

    def __init__(self, path: str, name: str) -> None:
        client_for(path)  # a wrong URL or setting fails before any record is read
        self._path, self._name = path, name
        self._pending = bytearray()
        self._parts: Queue[bytes | None] = Queue(1)
        self._sender: threading.Thread | None = None
        self._abandoned = False
        self._error: Exception | None = None

    def write(self, data: Buffer) -> None:
        self._pending += memoryview(data)
        if len(self._pending) >= PART_BYTES:
            if not self._sender:
                self._sender = threading.Thread(target=self._send, daemon=True)
                self._sender.start()
            self._hand_over(self._take_pending())

    def close(self) -> None:
        if not self._sender:
            self._put(self._take_pending())
            return
        self._hand_over(self._take_pending())
        self._hand_over(None)
        self._sender.join(_STALLED_SECONDS)
        if self._sender.is_alive():
            self._tell_of_stall()
            self._sender.join()
        if self._error:
            raise self._error

    def abort(self) -> None:
        has_failed = self._error is not None
        self._abandoned, self._pending = True, bytearray()
        if not (sender := self._sender):
            return
        with suppress(Full):
            self._parts.put_nowait(None)
        sender.join(_STALLED_SECONDS)
        is_open = sender.is_alive() or (has_failed and not _CANCELS_FAILED_UPLOADS)
        if is_open and scheme_of(self._path) != "az":  # Azure drops such parts by itself
            why = "the store is not answering" if sender.is_alive() else "that needs obstore 0.12"
            note(
                f"{self._name}: the upload may not have been cancelled, as {why}; a lifecycle "
                "rule for incomplete multipart uploads removes its unseen parts"
            )

    def _put(self, content: bytes) -> None:
        try:
            if not self.exclusive:
                request(self._path, partial(obstore.put, file=content, use_multipart=False))
            elif not put_if(self._path, content, None):
                raise appeared(self._name)
        except StorageError as error:
            error.file = self._name
            raise

    def _tell_of_stall(self) -> None:
        note(
            f"{server_of(self._path)}: an upload is waiting for the store; "
            f"a part that it turns away is tried again for up to {patience():g} s"
        )

    def _take_pending(self) -> bytes:
        part, self._pending = bytes(self._pending), bytearray()
        return part

    def _hand_over(self, part: bytes | None) -> None:
        started = time.monotonic()
        while not self._error:
            with suppress(Full):
                return self._parts.put(part, timeout=0.1)
            if time.monotonic() - started > _STALLED_SECONDS:
                self._tell_of_stall()
                started = math.inf
        raise self._error

    def _next_part(self) -> bytes | None:
        part = self._parts.get()
        if self._abandoned:  # obstore cancels an upload whose source raises
            raise _Abandoned
        return part

    def _send(self) -> None:
        try:
            with translated(self._name):
                parts = iter(self._next_part, None)
                obstore.put(
                    *client_for(self._path, "parts"),
                    parts,
                    chunk_size=PART_BYTES,
                    max_concurrency=_PARTS_IN_FLIGHT,
                )
        except Exception as error:
            self._error = error
