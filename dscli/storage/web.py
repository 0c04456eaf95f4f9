"""http:// and https://, for reading.

obstore is not used here: it needs HEAD, which a URL signed for GET refuses, and a Content-Length.
"""

import re
import socket
import ssl
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse, InvalidURL
from itertools import count
from typing import NoReturn, cast
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit, urlunsplit
from urllib.request import Request, urlopen

from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.urls import hide_credentials, shown
from dscli.runtime.versions import VERSION
from dscli.storage.base import Entry
from dscli.storage.remote import (
    HEAD_BYTES,
    RETRIES,
    Dropped,
    RemoteStore,
    back_off,
    changed,
    is_sidecar_url,
)

_TIMEOUT_SECONDS = 60
_TRANSIENT = (408, 429, 500, 502, 503, 504)
_RESERVED = "%/:=&?~+!$,;'@()*[]"


class _Refused(StorageError):
    status: int


class WebStore(RemoteStore):
    def __init__(self) -> None:
        super().__init__()
        self._logins: dict[str, str] = {}
        """`user:password@` by folder, since a file's sidecar needs the same login."""

    def stat(self, path: str) -> Entry | None:
        name = shown(path)
        folder, _, base = name.rpartition("/")
        if name.count("/") < 3:
            return None
        if is_sidecar_url(path):
            path = path.replace("://", "://" + self._logins.get(folder, ""), 1)
        else:
            login = re.match(r"\w+://([^/?#]*@)", path)
            self._logins[folder] = login[1] if login else ""
        try:
            return self._describe_with_retries(path)
        except _Refused as refusal:
            # A bucket behind a signed or public URL refuses to say that a sidecar is absent.
            if is_sidecar_url(path) and refusal.status < 500:
                return None
            # The caller would put a missing path in its own message, credentials and all.
            if refusal.status in (404, 410) and (path == name or ":" in base):
                return None
            raise

    def _describe_with_retries(self, url: str) -> Entry:
        failures = count(1)
        while True:
            try:
                return self._describe(url)
            except Dropped as error:
                if (failure := next(failures)) > RETRIES:
                    raise StorageError(error.cause, file=shown(url)) from None
                back_off(failure)

    def _describe(self, url: str) -> Entry:
        name = shown(url)
        access = None if url == name else url
        try:
            with _get(url, f"bytes=0-{HEAD_BYTES - 1}") as response:
                head = response.read(HEAD_BYTES)
                size, version = _size_of(response), _version_of(response)
        except _Refused as refusal:
            if refusal.status != 416:
                raise
            return Entry(name, "file", 0, access=access)  # only an empty file has no first byte
        if size is not None and len(head) < min(size, HEAD_BYTES):
            raise Dropped("the connection closed early")
        seekable = response.status == 206 and None not in (size, version)
        entry = Entry(name, "file", size, version, access, seekable)
        self._keep_head(entry, head)
        return entry

    def _request(self, entry: Entry, start: int, stop: int | None, size: int) -> Iterator[bytes]:
        wanted = f"bytes={start}-{'' if stop is None else stop - 1}" if entry.seekable else None
        try:
            with _get(entry.access or entry.path, wanted) as response:
                if (_version_of(response), _size_of(response)) != (entry.version, entry.size):
                    raise changed(entry)
                offset = _range_of(response)[0]
                if offset > start:
                    raise StorageError("the server sent the wrong range", file=entry.path)
                while stop is None or offset < stop:
                    chunk = response.read(size if stop is None else min(size, stop - offset))
                    if not chunk:
                        return
                    if offset + len(chunk) > start:
                        yield chunk[max(0, start - offset) :]
                    offset += len(chunk)
        except _Refused as refusal:
            raise changed(entry) if refusal.status in (404, 410, 416) else refusal from None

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


def _range_of(response: HTTPResponse) -> tuple[int, int | None]:
    """Where the body starts in the file, and the file's size."""
    if response.status != 206:
        length = response.headers.get("Content-Length", "")
        return 0, int(length) if length.isdecimal() else None
    match = re.fullmatch(r"bytes (\d+)-\d+/(?:(\d+)|\*)", response.headers.get("Content-Range", ""))
    if not match:
        raise Dropped("the server sent part of the file without saying which")
    return int(match[1]), int(match[2]) if match[2] else None


def _size_of(response: HTTPResponse) -> int | None:
    return _range_of(response)[1]


def _version_of(response: HTTPResponse) -> str | None:
    return response.headers.get("ETag") or response.headers.get("Last-Modified")


def _prepare(url: str) -> Request:
    try:
        parts = urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        if not parts.hostname or parts.port == 0:
            raise ValueError
        path, query = (quote(part, _RESERVED, errors="surrogateescape") for part in parts[2:4])
    except ValueError:
        cause = "not a valid URL; in a password, write / ? and # as %2F, %3F and %23"
        raise UsageError(cause, file=shown(url)) from None
    request = Request(urlunsplit((parts.scheme, host, path, query, "")))
    request.add_header("User-Agent", f"dscli/{VERSION}")
    if login:  # a redirect may lead to another host, which must not get the password
        user, _, password = login.partition(":")
        token = b64encode(f"{unquote(user)}:{unquote(password)}".encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    return request


@contextmanager
def _get(url: str, wanted: str | None) -> Iterator[HTTPResponse]:
    request = _prepare(url)
    if wanted:
        request.add_header("Range", wanted)
    try:
        with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            yield cast(HTTPResponse, response)
    except HTTPError as error:
        error.close()
        cause = f"the server answered {error.code} {hide_credentials(str(error.reason))}"
        refusal = _Refused(cause, file=shown(url))
        refusal.status = error.code
        raise Dropped(refusal.cause) if error.code in _TRANSIENT else refusal from None
    except (InvalidURL, UnicodeError):
        raise UsageError("not a valid URL", file=shown(url)) from None
    except (OSError, HTTPException) as error:
        reason = error.reason if isinstance(error, URLError) else error
        cause = f"the connection failed: {getattr(reason, 'strerror', None) or reason}"
        is_lasting = isinstance(reason, (ssl.SSLCertVerificationError, socket.gaierror))
        raise (StorageError if is_lasting else Dropped)(cause, file=shown(url)) from None
