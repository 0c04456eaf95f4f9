"""The store that a path belongs to, and whole files in it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.extras import require_extra
from dscli.runtime.origins import translate_errors
from dscli.runtime.urls import is_url, scheme_of, shown
from dscli.storage.base import Entry, Store, Transaction
from dscli.storage.local import LOCAL
from dscli.storage.permissions import OPEN, Permissions

_BUCKET_SCHEMES = ("s3", "gs", "az")
_TENSORFLOW_SCHEMES = ("hdfs", "viewfs", "har", "oss")
_AZURE = "az://CONTAINER/PATH, with the account in AZURE_STORAGE_ACCOUNT_NAME"
_OTHER_SPELLINGS = {
    **dict.fromkeys(("s3a", "s3n"), "s3://BUCKET/KEY"),
    **dict.fromkeys(("abfs", "abfss", "wasb", "wasbs", "azure"), _AZURE),
    "gcs": "gs://BUCKET/KEY",
    "r2": "s3://BUCKET/KEY, with the server in AWS_ENDPOINT_URL",
}


def store_for(path: str) -> Store:
    if not is_url(path):
        return LOCAL
    scheme, chosen = scheme_of(path), os.environ.get("DSCLI_STORAGE")
    if chosen and chosen != "tensorflow-io":
        raise UsageError(f"DSCLI_STORAGE is tensorflow-io or unset, not '{chosen}'")
    if scheme == "hf":
        require_extra("hub", "hf://", "huggingface_hub", "yaml")
        from dscli.storage.hub import HUB

        return HUB
    if chosen or scheme in _TENSORFLOW_SCHEMES:
        what = "DSCLI_STORAGE=tensorflow-io" if chosen else f"{scheme}://"
        require_extra("tensorflow", what, "tensorflow_io", "tensorflow")
        from dscli.storage.tensorflow_io import TENSORFLOW_IO

        return TENSORFLOW_IO
    if scheme in ("http", "https"):
        from dscli.storage.web import WEB

        return WEB
    if scheme in _BUCKET_SCHEMES:
        require_extra("remote", f"{scheme}://", "obstore")
        from dscli.storage.buckets import BUCKETS, OWNER

        if os.getpid() != OWNER:
            from dscli.storage.relay import RELAYED

            return RELAYED
        return BUCKETS
    if ours := _OTHER_SPELLINGS.get(scheme):
        raise UsageError(f"{scheme}:// is not a known scheme; write {ours}", file=shown(path))
    known = ", ".join((*_BUCKET_SCHEMES, "http", "https", "hf", *_TENSORFLOW_SCHEMES))
    raise UsageError(f"{scheme}:// is not a known scheme; there are: {known}", file=shown(path))


def existing(path: str) -> Entry:
    if not (entry := store_for(path).stat(path)):
        raise StorageError("no such file", file=path)
    return entry


def read_whole(entry: Entry) -> bytes:
    """For metadata files."""
    return b"".join(store_for(entry.path).chunks(entry, 1 << 20))


def read_named(path: str) -> bytes:
    """A small file or a pipe that an option names."""
    if not (entry := store_for(path).stat(path)) or entry.kind == "folder":
        raise StorageError("no such file", file=path)
    if entry.kind != "pipe":
        return read_whole(entry)
    with translate_errors(), open(path, "rb") as pipe:
        return pipe.read()


def write_whole(
    path: str, chunks: Iterable[bytes | memoryview], permissions: Permissions = OPEN
) -> None:
    """The file is whole or absent. It commits on its own."""
    permissions = permissions.like([path])
    with transaction_at(path) as transaction:
        output = transaction.create(path, alone=True, permissions=permissions)
        for chunk in chunks:
            output.write(chunk)
        output.close()
        permissions.give(staged := transaction.staged(output))
        transaction.publish(staged, path, replace=True)


@contextmanager
def transaction_at(path: str) -> Iterator[Transaction]:
    """Whatever the block does not commit is removed."""
    transaction = store_for(path).begin()
    try:
        yield transaction
    finally:
        transaction.abort()
