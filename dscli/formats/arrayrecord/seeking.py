"""Reads single records of a local ArrayRecord, by the index that the file has."""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from dscli.formats.arrayrecord.reading import is_local, opened, past_limit, read_range
from dscli.formats.base import ReadContext, Seeker
from dscli.kernel import Rows, rows_from_list
from dscli.runtime.errors import DataError
from dscli.runtime.origins import error_at
from dscli.storage.base import Entry
from dscli.storage.spans import Array, Index, placed, require_unchanged

_MOST_IDLE = min(256, max(1, os.sysconf("SC_OPEN_MAX") // 8))


class _Readers:
    """Opening one parses its whole index, so the latest stay open. Each serves one thread."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._idle: OrderedDict[Entry, tuple[ExitStack, Any]] = OrderedDict()
        self._lock = threading.Lock()

    @contextmanager
    def lent(self, entry: Entry) -> Iterator[Any]:
        with self._lock:
            stack, reader = self._idle.pop(entry, None) or (ExitStack(), None)
        with stack:  # a reader that has failed is closed
            reader = reader or stack.enter_context(opened(entry.path))
            yield reader
            with self._lock:
                if entry not in self._idle:
                    self._idle[entry] = stack.pop_all(), reader
                if len(self._idle) > _MOST_IDLE:
                    self._idle.popitem(last=False)[1][0].close()


_READERS = _Readers()
os.register_at_fork(after_in_child=_READERS.forget)


def seeker(context: ReadContext) -> Seeker | None:
    return _Records(context) if is_local(context.source) else None


class _Records(Seeker):
    def __init__(self, context: ReadContext) -> None:
        self._context, self.count = context, context.header.records

    def read(self, index: Index, records: Array) -> Rows:
        source, numbers = self._context.source, records.tolist()
        require_unchanged(source.entry)
        payloads = None
        with suppress(RuntimeError), _READERS.lent(source.entry) as reader:
            payloads = reader.read(numbers)
        if payloads is None or len(payloads) != len(numbers):
            payloads = list(map(self._alone, numbers))
        require_unchanged(source.entry)
        limit = source.settings.max_record_size
        if max(map(len, payloads)) > limit:
            at = next(at for at, payload in enumerate(payloads) if len(payload) > limit)
            raise self._error(numbers[at], past_limit(len(payloads[at]), limit))
        return placed(rows_from_list(payloads), self._context.number, records, 0)

    def _alone(self, record: int) -> bytes:
        """So that an error names its record."""
        path = self._context.source.entry.path
        with opened(path) as reader:
            payloads, error = read_range(reader, path, record, record + 1)
        if not payloads:
            raise self._error(record, error or "damaged: its index lists it, but it is missing")
        return payloads[0]

    def _error(self, record: int, cause: str) -> DataError:
        return error_at(DataError, (self._context.number, record, 0), cause)
