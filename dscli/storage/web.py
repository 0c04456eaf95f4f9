"""http:// and https://, for reading.

obstore is not used here: it needs HEAD, which a URL signed for GET refuses, and a Content-Length.
"""

import os
import re
import time
from collections.abc import Iterator, Sequence
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from itertools import count
from typing import NoReturn

from urllib3 import BaseHTTPResponse

from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.notes import note
from dscli.runtime.urls import shown
from dscli.storage.base import Entry
from dscli.storage.remote import HEAD_BYTES, RemoteStore, changed, is_sidecar_url
from dscli.storage.retries import Dropped, retried
from dscli.storage.web_requests import Refused, get

_ABSENT = (404, 410)
_SETTLED_SECONDS = 60
_SIDECAR_ATTEMPTS = 3


class WebStore(RemoteStore):
    def __init__(self) -> None:
        super().__init__()
        self._credentials: dict[str, tuple[str, str]] = {}
        """`user:password@` and `?query` by folder, since a file's sidecar needs the same."""

    def stat(self, path: str) -> Entry | None:
        name = shown(path)
        folder, _, base = name.rpartition("/")
        if name.count("/") < 3:
            return None
        if is_sidecar_url(path):
            return self._sidecar(path, folder)
        login, query = re.match(r"\w+://([^/?#]*@)", path), re.match(r"[^?#]*(\?[^#]*)", path)
        self._credentials[folder] = (login[1] if login else "", query[1] if query else "")
        try:
            return retried(path, partial(self._describe, path))
        except Refused as refusal:
            # The caller would put a missing path in its own message, credentials and all.
            if refusal.status in _ABSENT and (path == name or ":" in base):
                return None
            raise

    def _sidecar(self, path: str, folder: str) -> Entry | None:
        """Servers have many ways to say that there is none, so it asks for a made-up name too."""
        found = self._ask(path, folder)
        if not isinstance(found, str):
            return found
        if self._ask(f"{folder}/_{os.urandom(6).hex()}.json", folder) is None:
            cause = f"{found}, which it does not for a file that is absent"
            raise StorageError(f"{cause}; --no-sidecar reads the data without it", file=path)
        note(f"{folder}: asked for a sidecar, {found}, as for any name; it is taken to be absent")
        return None

    def _ask(self, path: str, folder: str) -> Entry | str | None:
        """A sidecar, or what is wrong with the answer. None if the server says that it has none."""
        login, query = self._credentials.get(folder, ("", ""))
        url, problem = path.replace("://", f"://{login}", 1), None
        for each in dict.fromkeys((url + query, url)):
            try:
                entry = retried(each, partial(self._describe_sidecar, each, count(1)))
            except Refused as refusal:
                if refusal.status in _ABSENT:
                    return None
                problem = problem or refusal.cause
                continue
            head = next(self.chunks(entry, HEAD_BYTES), b"").lstrip()
            if head.startswith(b"{") and b'"format_version"' in head:
                return entry
            if not head.startswith(b"<"):  # a page for every unknown path
                problem = problem or "the server sent something else"
        return problem

    def _describe_sidecar(self, url: str, attempts: Iterator[int]) -> Entry:
        try:
            return self._describe(url)
        except Dropped as error:
            if error.status != 500 or next(attempts) < _SIDECAR_ATTEMPTS:
                raise
            refusal = Refused(error.cause)
            refusal.status = 500
            raise refusal from None

    def _describe(self, url: str) -> Entry:
        name = shown(url)
        access = None if url == name else url
        try:
            with get(url, f"bytes=0-{HEAD_BYTES - 1}") as response:
                head = response.read(HEAD_BYTES)
                if len(head) < HEAD_BYTES or response.status == 206:
                    response.read(1)  # finds the end of the response, or that it was cut
                (offset, size), version = _range_of(response), _version_of(response)
        except Refused as refusal:
            if refusal.status != 416:
                raise
            return Entry(name, "file", 0, access=access)  # only an empty file has no first byte
        if offset:
            raise _wrong_range(name)
        seekable = response.status == 206 and None not in (size, version)
        entry = Entry(name, "file", size, version, access, seekable)
        self._keep_head(entry, head)
        return entry

    def _request(self, entry: Entry, start: int, stop: int | None, size: int) -> Iterator[bytes]:
        wanted = range_header(start, stop) if entry.seekable else None
        try:
            with get(entry.access or entry.path, wanted) as response:
                if entry.version not in (None, *_validators(response)):
                    raise changed(entry)
                yield from body_of(response, entry, start, stop, size)
        except Refused as refusal:
            raise changed(entry) if refusal.status in (*_ABSENT, 416) else refusal from None

    def list(self, folder: str) -> Sequence[Entry]:
        return []

    def glob(self, pattern: str) -> Sequence[Entry]:
        if "*" in shown(pattern):
            raise UsageError(
                "a web server cannot list its files; name each one", file=shown(pattern)
            )
        return []

    def begin(self) -> NoReturn:
        raise UsageError(
            "http:// and https:// are only for reading; write to a path, s3://, gs:// or az://"
        )


WEB = WebStore()


def range_header(start: int, stop: int | None) -> str:
    return f"bytes={start}-{'' if stop is None else stop - 1}"


def body_of(
    response: BaseHTTPResponse, entry: Entry, start: int, stop: int | None, size: int
) -> Iterator[bytes]:
    """That range of the file, even if the server sent more."""
    offset, total = _range_of(response)
    if None not in (total, entry.size) and total != entry.size:
        raise changed(entry)
    if offset > start:
        raise _wrong_range(entry.path)
    while stop is None or offset < stop:
        chunk = response.read(size if stop is None else min(size, stop - offset))
        if not chunk:
            return
        if offset + len(chunk) > start:
            yield chunk[max(0, start - offset) :]
        offset += len(chunk)
    # With no length in this response, only its end shows that the file has not grown.
    if stop == entry.size and response.read(1):
        raise changed(entry)


def _wrong_range(url: str) -> StorageError:
    return StorageError("the server sent the wrong range", file=url)


def _range_of(response: BaseHTTPResponse) -> tuple[int, int | None]:
    """Where the body starts in the file, and the file's size."""
    if response.status != 206:
        length = response.headers.get("Content-Length", "")
        return 0, int(length) if length.isdecimal() else None
    match = re.fullmatch(r"bytes (\d+)-\d+/(?:(\d+)|\*)", response.headers.get("Content-Range", ""))
    if not match:
        raise Dropped("the server sent part of the file without saying which")
    return int(match[1]), int(match[2]) if match[2] else None


def _validators(response: BaseHTTPResponse) -> tuple[str, str]:
    """A cache may mark one and the same ETag as weak."""
    headers = response.headers
    return headers.get("ETag", "").removeprefix("W/"), headers.get("Last-Modified", "")


def _version_of(response: BaseHTTPResponse) -> str | None:
    """A recent time is no version: some servers always give the present."""
    tag, modified = _validators(response)
    if tag or not (then := parsedate_tz(modified)):
        return tag or None
    now = parsedate_tz(response.headers.get("Date", ""))
    age = (mktime_tz(now) if now else time.time()) - mktime_tz(then)
    return modified if age >= _SETTLED_SECONDS else None
