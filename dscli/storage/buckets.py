"""s3://, gs:// and az://, through obstore."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from queue import Full, Queue
from typing import Any

import obstore
from obstore import exceptions

from dscli.kernel import Buffer
from dscli.runtime.errors import StorageError, UsageError
from dscli.storage.base import Entry, appeared
from dscli.storage.bucket_clients import Missing, Superseded, client_for, translated
from dscli.storage.remote import Dropped, Upload, WritableStore, changed, is_sidecar_url

PART_BYTES = 16 << 20
_PARTS_IN_FLIGHT = 4
_LARGEST_S3_COPY = 5 * 10**9


def _entry(url: str, meta: Any) -> Entry:
    return Entry(url, "file", meta["size"], meta["e_tag"])


def _bucket_of(url: str) -> str:
    return "/".join(url.split("/")[:3])


def _put_if(client: Any, key: str, content: bytes, seen: Entry | None) -> bool:
    """False if the object is no longer as it was `seen`. Not every S3 server has conditions."""
    mode: Any = {"e_tag": seen.version} if seen else "create"
    try:
        obstore.put(client, key, content, mode=mode, use_multipart=False)
    except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
        return False
    except (exceptions.GenericError, exceptions.NotSupportedError, NotImplementedError):
        obstore.put(client, key, content, use_multipart=False)
    return True


class BucketStore(WritableStore):
    def __init__(self) -> None:
        super().__init__()
        self._sidecars: dict[str, dict[str, Entry]] = {}
        """By folder, as last listed. It saves a request for each file that a listing found."""

    def stat(self, path: str) -> Entry | None:
        if is_sidecar_url(path):
            listed = self._sidecars.get(path.rpartition("/")[0])
            return self._object(path) if listed is None else listed.get(path)
        self._sidecars = {}
        client, key = client_for(path)
        if key and not path.endswith("/") and (entry := self._object(path)):
            return entry
        with translated(path):
            has_content = next(obstore.list(client, key or None, chunk_size=1), None)
        return Entry(path, "folder") if has_content or not key else None

    @staticmethod
    def _object(path: str) -> Entry | None:
        client, key = client_for(path)
        with suppress(Missing), translated(path):
            return _entry(path, obstore.head(client, key))
        return None

    def list(self, folder: str) -> Sequence[Entry]:
        client, key = client_for(folder)
        with translated(folder):
            listing = obstore.list_with_delimiter(client, key or None)
        bucket = _bucket_of(folder)
        # An empty object that is named as the folder only marks it.
        files = [
            _entry(f"{bucket}/{meta['path']}", meta)
            for meta in listing["objects"]
            if meta["path"] != key
        ]
        self._sidecars[folder.rstrip("/")] = {
            file.path: file for file in files if is_sidecar_url(file.path)
        }
        return [
            *files,
            *(Entry(f"{bucket}/{prefix}", "folder") for prefix in listing["common_prefixes"]),
        ]

    def files_below(self, folder: str) -> Iterator[Entry]:
        client, key = client_for(folder)
        with translated(folder):
            listing = obstore.list(client, key or None).collect()
        files = [
            _entry(f"{_bucket_of(folder)}/{meta['path']}", meta)
            for meta in listing
            if meta["path"] != key
        ]
        sidecars: dict[str, dict[str, Entry]] = {}
        for file in files:
            beside = sidecars.setdefault(file.path.rpartition("/")[0], {})
            if is_sidecar_url(file.path):
                beside[file.path] = file
        self._sidecars.update(sidecars)
        return (file for file in files if file.size or file.path not in sidecars)

    def _request(self, entry: Entry, start: int, stop: int | None, size: int) -> Iterator[bytes]:
        client, key = client_for(entry.path)
        options: Any = {
            "range": (start, stop),
            **({"if_match": entry.version} if entry.version else {}),
        }
        try:
            with translated(entry.path):
                response = obstore.get(client, key, options=options)
        except (Missing, Superseded):
            raise changed(entry) from None
        if response.meta["size"] != entry.size:
            raise changed(entry)
        try:
            with translated(entry.path):
                yield from map(bytes, response.stream(size))
        except StorageError as error:
            raise Dropped(error.cause) from None

    def current(self, path: str) -> Entry | None:
        self._sidecars = {}
        return self._object(path)

    def claim(self, path: str, content: bytes, seen: Entry | None) -> bool:
        with translated(path):
            return _put_if(*client_for(path), content, seen)

    def upload(self, path: str, name: str) -> "_Upload":
        self._sidecars = {}
        return _Upload(path, name)

    def may_write_in_place(self, path: str) -> bool:
        if path.endswith("/") or not client_for(path)[1]:
            raise UsageError("an output needs a name after its bucket or folder", file=path)
        return self._object(path) is None

    def publish(self, path: str, target: str) -> None:
        self._sidecars = {}
        client, key = client_for(path)
        entry = self._object(path) if path[:2].lower() == "s3" else None
        if entry is None or (entry.size or 0) <= _LARGEST_S3_COPY:
            with translated(target):
                obstore.copy(client, key, client_for(target)[1])
            return
        upload = self.upload(target, target)
        try:
            for chunk in self.chunks(entry, PART_BYTES):
                upload.write(chunk)
            upload.close()
        finally:
            upload.abort()

    def remove(self, paths: Sequence[str]) -> None:
        self._sidecars = {}
        for bucket in set(map(_bucket_of, paths)):
            client = client_for(bucket)[0]
            keys = [path[len(bucket) + 1 :] for path in paths if _bucket_of(path) == bucket]
            try:
                with translated(bucket):
                    obstore.delete(client, keys)
            except Missing:  # gs:// and az:// stop at the first that is absent
                for key in keys:
                    with suppress(Missing), translated(bucket):
                        obstore.delete(client, key)


BUCKETS = BucketStore()


class _Abandoned(Exception):
    pass


class _Upload(Upload):
    """One request for a small object. A thread hands a larger one to obstore, in parts."""

    def __init__(self, path: str, name: str) -> None:
        self._client, self._key = client_for(path)
        self._name = name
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
            with translated(self._name):
                if not self.exclusive:
                    obstore.put(self._client, self._key, self._take_pending(), use_multipart=False)
                elif not _put_if(self._client, self._key, self._take_pending(), None):
                    raise appeared(self._name)
            return
        self._hand_over(self._take_pending())
        self._hand_over(None)
        self._sender.join()
        if self._error:
            raise self._error

    def abort(self) -> None:
        self._abandoned, self._pending = True, bytearray()
        if self._sender:
            with suppress(Full):
                self._parts.put_nowait(None)
            self._sender.join()

    def _take_pending(self) -> bytes:
        part, self._pending = bytes(self._pending), bytearray()
        return part

    def _hand_over(self, part: bytes | None) -> None:
        while not self._error:
            with suppress(Full):
                return self._parts.put(part, timeout=0.1)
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
                    self._client,
                    self._key,
                    parts,
                    chunk_size=PART_BYTES,
                    max_concurrency=_PARTS_IN_FLIGHT,
                )
        except Exception as error:
            self._error = error
