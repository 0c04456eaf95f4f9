"""s3://, gs:// and az://, through obstore."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import obstore

from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.notes import note
from dscli.runtime.urls import scheme_of
from dscli.storage.base import TEMPORARY_PREFIX, Entry
from dscli.storage.bucket_clients import client_for, request
from dscli.storage.bucket_errors import (
    Forbidden,
    Missing,
    OddKey,
    Refused,
    Superseded,
    Unsized,
    translated,
)
from dscli.storage.bucket_uploads import PART_BYTES, BucketUpload, put_if
from dscli.storage.remote import UnfinishedCopy, WritableStore, changed, is_sidecar_url
from dscli.storage.retries import Dropped, retried, server_of

_LARGEST_S3_COPY = 5 * 10**9


def _entry(url: str, meta: Any) -> Entry:
    return Entry(url, "file", meta["size"], meta["e_tag"])


def _files(folder: str, listed: Iterable[Any]) -> list[Entry]:
    """An empty object that is named as the folder only marks it, and so do Hadoop's."""
    bucket, key = server_of(folder), client_for(folder)[1]
    return [
        _entry(f"{bucket}/{meta['path']}", meta)
        for meta in listed
        if meta["path"] != key and (meta["size"] or not meta["path"].endswith("_$folder$"))
    ]


def _has_keys_below(folder: str) -> bool:
    def first(client: Any, key: str) -> object:
        return next(obstore.list(client, key or None, chunk_size=1), None)

    try:
        return bool(request(folder, first))
    except OddKey:
        return True


def _may_list(folder: str) -> bool:
    with suppress(Forbidden):
        _has_keys_below(folder)
        return True
    return False


def _head(path: str) -> Entry | None:
    def by_first_byte(client: Any, key: str) -> Any:
        return obstore.get(client, key, options={"range": (0, 1)}).meta

    with suppress(Missing):
        try:
            return _entry(path, request(path, obstore.head, "content"))
        except (Refused, Unsized):  # an answer to HEAD has no body that could say why
            return _entry(path, request(path, by_first_byte, "content"))
    return None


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
        key = client_for(path)[1]
        try:
            entry = self._object(path) if key and not path.endswith("/") else None
        except Forbidden:
            if ":" in path.rpartition("/")[2] and not _may_list(path):
                return None  # FILE:MEMBER, of which the caller tries FILE next
            raise
        if entry and entry.size:
            return entry
        try:  # an empty object may stand for a folder of the same name
            return Entry(path, "folder") if _has_keys_below(path) or not key else entry
        except Forbidden:
            if not entry:
                raise
            return entry

    @staticmethod
    def _object(path: str) -> Entry | None:
        """To one who may not list it, a bucket answers for an absent object as for a secret one."""
        try:
            return _head(path)
        except Forbidden as error:
            if _may_list(path.rpartition("/")[0]):
                raise
            if not is_sidecar_url(path):
                hint = "with no right to list, an absent object or a folder is refused like this"
                raise Forbidden(f"{error.cause}; {hint}", file=path) from None
        cause = "with no right to list it, a sidecar that is refused is taken to be absent"
        note(f"{server_of(path)}: {cause}")
        return None

    def list(self, folder: str) -> Sequence[Entry]:
        listing = request(
            folder, lambda client, key: obstore.list_with_delimiter(client, key or None), "pages"
        )
        bucket = server_of(folder)
        folders = dict.fromkeys(f"{bucket}/{prefix}" for prefix in listing["common_prefixes"])
        files = [
            file
            for file in _files(folder, listing["objects"])
            if file.size or file.path not in folders
        ]
        self._sidecars[folder.rstrip("/")] = {
            file.path: file for file in files if is_sidecar_url(file.path)
        }
        return [*files, *(Entry(path, "folder") for path in folders)]

    def files_below(self, folder: str) -> Iterator[Entry]:
        listing = request(
            folder, lambda client, key: obstore.list(client, key or None).collect(), "pages"
        )
        files = _files(folder, listing)
        sidecars: dict[str, dict[str, Entry]] = {}
        for file in files:
            beside = sidecars.setdefault(file.path.rpartition("/")[0], {})
            if is_sidecar_url(file.path):
                beside[file.path] = file
        self._sidecars.update(sidecars)
        folders = {
            path[:at] for path in sidecars for at, sign in enumerate(f"{path}/") if sign == "/"
        }
        return (file for file in files if file.size or file.path not in folders)

    def _request(self, entry: Entry, start: int, stop: int | None, size: int) -> Iterator[bytes]:
        client, key = client_for(entry.path, "content")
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

    def require_replacing(self, folder: str) -> None:
        if scheme_of(folder) != "gs":  # elsewhere, the right to write is enough to replace
            return
        try:  # the right is checked before the name
            with suppress(Missing):
                request(f"{folder}/{TEMPORARY_PREFIX}{os.urandom(6).hex()}.tmp", obstore.delete)
        except Forbidden as error:
            cause = (
                f"{error.cause.partition(';')[0]}; this write needs the right "
                "storage.objects.delete. Without it, only one new file can be written, and with "
                "no sidecar (--no-sidecar)"
            )
            raise StorageError(cause, file=folder) from None

    def claim(self, path: str, content: bytes, seen: Entry | None) -> bool:
        return put_if(path, content, seen)

    def upload(self, path: str, name: str) -> BucketUpload:
        self._sidecars = {}
        return BucketUpload(path, name)

    def may_write_in_place(self, path: str) -> bool:
        if path.endswith("/") or not client_for(path)[1]:
            raise UsageError("an output needs a name after its bucket or folder", file=path)
        return self._object(path) is None

    def publish(self, path: str, target: str) -> None:
        self._sidecars = {}
        scheme, source = scheme_of(path), client_for(path)[1]
        entry = None if scheme == "gs" else self._object(path)
        if entry and scheme == "s3" and (entry.size or 0) > _LARGEST_S3_COPY:
            self._upload_again(entry, target)
            return
        request(target, lambda client, key: obstore.copy(client, source, key))
        if entry and scheme == "az":
            try:
                retried(target, partial(_require_copied, target, entry.size))
            except StorageError as error:
                raise UnfinishedCopy(f"{error.cause}; {path} is its source", file=target) from None

    def _upload_again(self, entry: Entry, target: str) -> None:
        upload = self.upload(target, target)
        try:
            for chunk in self.chunks(entry, PART_BYTES):
                upload.write(chunk)
            upload.close()
        finally:
            upload.abort()

    def remove(self, paths: Sequence[str]) -> None:
        self._sidecars = {}
        for bucket in set(map(server_of, paths)):
            within = [path for path in paths if server_of(path) == bucket]
            try:
                request(bucket, partial(_delete, [path[len(bucket) + 1 :] for path in within]))
            except Missing:  # gs:// and az:// stop at the first that is absent
                for path in within:
                    with suppress(Missing):
                        request(path, obstore.delete)


BUCKETS = BucketStore()
OWNER = os.getpid()
"""The process in which it works. One that is forked from it needs `relay`."""


def _delete(keys: list[str], client: Any, _: str) -> None:
    obstore.delete(client, keys)


def _require_copied(target: str, size: int | None) -> None:
    """Azure may go on copying after it has answered, and the blob is empty until it is done."""
    with translated(target):
        copied = obstore.head(*client_for(target))["size"]
    if copied != size:
        raise Dropped("the store has not finished a copy")
