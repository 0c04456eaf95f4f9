"""hdfs://, viewfs://, har:// and oss://, through tensorflow-io's file systems."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from typing import Any

from dscli.kernel import Buffer
from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.urls import hide_credentials, scheme_of, shown
from dscli.storage.base import Entry
from dscli.storage.remote import Upload, WritableStore, changed, is_sidecar_url
from dscli.storage.retries import Dropped


@cache
def _tensorflow() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # its log would repeat URLs in full
    try:
        tensorflow = import_module("tensorflow")
        import_module("tensorflow_io")  # registers the file systems
    except (ImportError, NotImplementedError) as error:
        raise UsageError(
            f"tensorflow-io does not load ({error}); for versions that fit each other, "
            'in the dscli source folder, run: pip install ".[tensorflow]"'
        ) from None
    return tensorflow


class _Missing(StorageError):
    pass


@contextmanager
def _files(url: str) -> Iterator[Any]:
    """`tf.io.gfile`, with its errors in our words."""
    tensorflow = _tensorflow()
    errors = tensorflow.errors
    try:
        yield tensorflow.io.gfile
    except errors.OpError as error:
        is_transient = isinstance(error, (errors.UnavailableError, errors.AbortedError))
        is_transient |= error.message.startswith("Unable to perform")  # any failure of curl
        failure = Dropped if is_transient else StorageError
        kind = _Missing if isinstance(error, errors.NotFoundError) else failure
        cause = hide_credentials(error.message.replace(url, shown(url)))
        raise kind(cause or type(error).__name__, file=shown(url)) from None


def _is_web(url: str) -> bool:
    return scheme_of(url) in ("http", "https")


class TensorFlowStore(WritableStore):
    renames = True

    def __init__(self) -> None:
        super().__init__()
        self._roots: dict[str, str] = {}
        """Each server as it is shown, and as it was given. Paths made from an entry need it."""

    def _full(self, path: str) -> str:
        name = shown(path)
        root = "/".join(name.split("/")[:3])
        if path == name:
            return self._roots.get(root, root) + name[len(root) :]
        if (rest := name[len(root) :]) and rest in path:
            self._roots[root] = path[: path.rindex(rest)]
        return path

    def stat(self, path: str) -> Entry | None:
        url, name = self._full(path), shown(path)
        if _is_web(path) and name.count("/") < 3:
            return None
        try:
            with _files(url) as files:
                status = files.stat(url)
        except StorageError as error:
            is_absent = isinstance(error, _Missing) and path == name
            if is_absent or (_is_web(path) and is_sidecar_url(path)):
                return None
            raise
        if status.is_directory:
            return Entry(name, "folder")
        return Entry(name, "file", status.length, status.mtime_nsec, None if url == name else url)

    def list(self, folder: str) -> Sequence[Entry]:
        if _is_web(folder):
            return []
        url = self._full(folder)
        with suppress(_Missing), _files(url) as files:
            paths = [os.path.join(shown(folder), name.rstrip("/")) for name in files.listdir(url)]
            return [*filter(None, map(self.stat, paths))]
        return []

    def _request(self, entry: Entry, start: int, stop: int | None, size: int) -> Iterator[bytes]:
        url = entry.access or entry.path
        assert stop is not None
        with _files(url) as files, files.GFile(url, "rb") as file:
            if start:
                file.seek(start)
            while start < stop and (chunk := file.read(min(size, stop - start))):
                start += len(chunk)
                # These file systems cannot pin a version, so look again before the last chunk.
                if start == stop and self.stat(url) != entry:
                    raise changed(entry)
                yield chunk

    def upload(self, path: str, name: str) -> "_Upload":
        if _is_web(path):
            raise UsageError("http:// and https:// are only for reading", file=name)
        return _Upload(self._full(path))

    def may_write_in_place(self, path: str) -> bool:
        return False

    def publish(self, path: str, target: str) -> None:
        with _files(target) as files:
            if files.exists(self._full(path)) or not files.exists(self._full(target)):
                files.rename(self._full(path), self._full(target), overwrite=True)

    def remove(self, paths: Sequence[str]) -> None:
        for url in map(self._full, paths):
            with suppress(_Missing), _files(url) as files:
                if files.exists(url):
                    files.remove(url)

    def remove_folder(self, folder: str) -> None:
        with suppress(_Missing), _files(folder) as files:
            files.rmtree(self._full(folder))


TENSORFLOW_IO = TensorFlowStore()


class _Upload(Upload):
    def __init__(self, url: str) -> None:
        self._url = url
        with _files(url) as files:
            files.makedirs(url.rpartition("/")[0])
            self._file = files.GFile(url, "wb")
            self._file.write(b"")  # creates it

    def write(self, data: Buffer) -> None:
        with _files(self._url):
            self._file.write(bytes(data))

    def close(self) -> None:
        with _files(self._url):
            self._file.close()

    def abort(self) -> None:
        with suppress(StorageError):
            self.close()
