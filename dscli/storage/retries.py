"""Waiting out throttling and passing faults."""

import math
import os
import random
from collections.abc import Callable
from time import monotonic, sleep
from typing import TypeVar

from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.notes import note
from dscli.runtime.urls import shown

Result = TypeVar("Result")

PASSING_STATUSES = (408, 429, 500, 502, 503, 504, *range(520, 525))
"""From 520 on they are Cloudflare's, for a server behind it that fails to answer."""
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 15
_BRIEF_PATIENCE = 3
_SILENT_SECONDS = 1

_answered: set[str] = set()
_given_up: dict[str, float] = {}
"""When each server last used up a request's patience."""


class Dropped(StorageError):
    """A failure that another attempt may get past."""

    status: int | None = None
    """None if the server did not answer."""
    retry_after: float = 0


def patience() -> float:
    """The seconds for which one request is tried."""
    text = os.environ.get("DSCLI_RETRY_SECONDS") or "180"
    if not text.replace(".", "", 1).isdecimal() or float(text) > 86400:
        raise UsageError(f"DSCLI_RETRY_SECONDS is a number from 0 to 86400, not '{text}'")
    return float(text)


def server_of(url: str) -> str:
    """Or its bucket."""
    return "/".join(shown(url).split("/")[:3])


class Backoff:
    """The pauses between the attempts at one request."""

    def __init__(self, url: str) -> None:
        self._url, self._server = url, server_of(url)
        self._patience = patience()
        self._since: float | None = None
        self._pause = FIRST_PAUSE

    def succeeded(self) -> None:
        self._since, self._pause = None, FIRST_PAUSE
        _answered.add(self._server)
        _given_up.pop(self._server, None)

    def wait(self, error: Dropped, place: str | None = None) -> None:
        """Raises once the time is up."""
        now = monotonic()
        self._since = now if self._since is None else self._since
        if error.status:
            _answered.add(self._server)
        waited, limit = now - self._since, self._limit(now)
        if waited >= limit or error.retry_after > limit - waited:
            _given_up[self._server] = now
            ending = f"; gave up after {waited:.0f} s"
            if error.retry_after:
                ending = f", and asks to wait {error.retry_after:.0f} s{ending}"
            if limit == self._patience:
                ending += " (DSCLI_RETRY_SECONDS sets the limit)"
            raise StorageError(error.cause + ending, file=self._url, place=place) from None
        # The jitter keeps threads and workers that failed together from returning together.
        pause = max(error.retry_after, min(self._pause * random.uniform(0.5, 1), limit - waited))
        if waited + pause >= _SILENT_SECONDS and limit > _BRIEF_PATIENCE:
            note(f"{self._server}: {error.cause}; trying again for up to {limit:g} s")
        self._pause = min(2 * self._pause, LONGEST_PAUSE)
        sleep(pause)

    def _limit(self, now: float) -> float:
        """A mistyped address fails soon, and so does the cleaning up after a long wait."""
        has_just_failed = now - _given_up.get(self._server, -math.inf) < 2 * LONGEST_PAUSE
        is_brief = has_just_failed or self._server not in _answered
        return min(self._patience, _BRIEF_PATIENCE) if is_brief else self._patience


def retried(url: str, attempt: Callable[[], Result]) -> Result:
    backoff = Backoff(url)
    while True:
        try:
            result = attempt()
        except Dropped as error:
            backoff.wait(error)
        else:
            backoff.succeeded()
            return result
