"""One GET, on a connection that is kept."""

import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from urllib.parse import quote, unquote, urljoin
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import BaseHTTPResponse, exceptions
from urllib3.util import Url, make_headers, parse_url

from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.urls import shown
from dscli.runtime.versions import VERSION
from dscli.storage.base import PARALLEL_REQUESTS
from dscli.storage.remote import HEAD_BYTES
from dscli.storage.retries import PASSING_STATUSES, Dropped

_TIMEOUT_SECONDS = 60
_MOST_REDIRECTS = 10
_WITH_THE_FILE = (200, 203, 206)
_CAUSES = (OSError, exceptions.HTTPError)
_RESERVED = "%/:=&?~+!$,;'@()*[]#"


class Refused(StorageError):
    status: int
    headers: Mapping[str, str]
    is_elsewhere: bool
    """A redirect had led to another server."""


@contextmanager
def get(
    url: str, wanted: str | None, authorization: str | None = None
) -> Iterator[BaseHTTPResponse]:
    """A successful response to a request for the `wanted` range, after any redirects.

    Only the server of `url` gets the `authorization`.
    """
    try:
        parts = first = _parsed(url)
        for _ in range(_MOST_REDIRECTS):
            is_elsewhere = not _is_same_server(parts, first)
            with _response(parts, wanted, None if is_elsewhere else authorization) as response:
                if response.status in _WITH_THE_FILE:
                    response.url = parts.url
                    yield response
                    return
                if not (location := response.get_redirect_location()):
                    raise _failure(response, url, is_elsewhere)
            parts = _redirected(parts, location)
        raise _failure(response, url, is_elsewhere, f" {_MOST_REDIRECTS} times in a row")
    except (exceptions.LocationValueError, UnicodeError) as error:
        raise StorageError(f"a redirect or proxy cannot be used: {error}", file=url) from None
    except exceptions.HTTPError as error:
        reason: BaseException = error
        while isinstance(inner := reason.__cause__ or reason.__context__, _CAUSES):
            reason = inner
        if isinstance(reason, ssl.SSLCertVerificationError):
            cause = f"the server's certificate is not trusted ({reason.verify_message})"
            raise StorageError(
                f"{cause}; SSL_CERT_FILE names other authorities", file=url
            ) from None
        way = " to the proxy" * isinstance(error, exceptions.ProxyError)
        cause = f"failed: {getattr(reason, 'strerror', None) or reason}"
        cause = "closed early" if "IncompleteRead" in repr(error) else cause
        raise Dropped(f"the connection{way} {cause}", file=url) from None


def _parsed(url: str) -> Url:
    with suppress(exceptions.LocationParseError):
        root, slash, rest = url.replace("://", ":", 1).partition("/")
        rest = quote(rest, _RESERVED, errors="surrogateescape")
        parts = parse_url(root.replace(":", "://", 1) + slash + rest)
        if parts.host and parts.port != 0:
            return parts
    cause = "not a valid URL; in a password, write / ? and # as %2F, %3F and %23"
    raise UsageError(cause, file=shown(url))


def _redirected(parts: Url, location: str) -> Url:
    """Only the same server gets the password."""
    target = parse_url(urljoin(parts._replace(auth=None).url, location))
    return target._replace(auth=parts.auth) if _is_same_server(target, parts) else target


def _is_same_server(one: Url, other: Url) -> bool:
    return (one.scheme, one.netloc) == (other.scheme, other.netloc)


def _login(parts: Url) -> str | None:
    """Its UTF-8 bytes, a character each, since urllib3 encodes a login as Latin-1."""
    login = parts.auth and (parts.auth if ":" in parts.auth else f"{parts.auth}:")
    return login and unquote(login).encode().decode("latin-1")


@cache
def _pool(proxy: str | None) -> urllib3.PoolManager:
    if not proxy:
        return urllib3.PoolManager(maxsize=PARALLEL_REQUESTS)
    parts = parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = make_headers(proxy_basic_auth=_login(parts))
    address = parts._replace(auth=None).url
    return urllib3.ProxyManager(address, proxy_headers=login, maxsize=PARALLEL_REQUESTS)


os.register_at_fork(after_in_child=_pool.cache_clear)


@contextmanager
def _response(
    parts: Url, wanted: str | None, authorization: str | None
) -> Iterator[BaseHTTPResponse]:
    proxy = None if proxy_bypass(parts.netloc or "") else getproxies().get(parts.scheme or "")
    headers = make_headers(user_agent=f"dscli/{VERSION}", basic_auth=_login(parts))
    if authorization:
        headers["authorization"] = authorization
    response = _pool(proxy).request(
        "GET",
        parts._replace(auth=None, fragment=None).url,
        headers={**headers, "Range": wanted} if wanted else headers,
        timeout=_TIMEOUT_SECONDS,
        retries=False,
        redirect=False,
        preload_content=False,
        decode_content=False,
    )
    try:
        yield response
    finally:
        # A connection serves again only once its response has been read to the end.
        if response.status not in _WITH_THE_FILE:
            with suppress(exceptions.HTTPError):
                response.read(HEAD_BYTES)
        response.close()
        response.release_conn()


def _failure(
    response: BaseHTTPResponse, url: str, is_elsewhere: bool, more: str = ""
) -> StorageError:
    cause = f"the server answered {response.status} {response.reason}{more}"
    cause += ", and not with the file" * (response.status < 300)
    error = (Dropped if response.status in PASSING_STATUSES else Refused)(cause, file=url)
    assert isinstance(error, (Dropped, Refused))
    error.status = response.status
    if isinstance(error, Dropped):
        with suppress(exceptions.InvalidHeader, ValueError, OverflowError):
            error.retry_after = urllib3.Retry().get_retry_after(response) or 0
    else:
        error.headers, error.is_elsewhere = response.headers, is_elsewhere
    return error
