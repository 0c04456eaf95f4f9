"""Refuses a tar whose records' members lie apart, which would read as parts of records."""

from collections.abc import Iterable
from contextlib import closing, suppress

from dscli import kernel
from dscli.batch.batches import Batches, rows_before_error
from dscli.batch.sorting import sorted_by_key
from dscli.batch.spool import RowSpool
from dscli.formats.base import ReadContext
from dscli.kernel import Fault, Rows
from dscli.runtime.errors import DataError
from dscli.runtime.origins import error_at
from dscli.runtime.settings import Settings
from dscli.schema.types import Type

_MOST_MEMORY = 32 << 20


def refusing_apart(batches: Batches, context: ReadContext) -> Batches:
    """The keys are sorted only once two records have no suffix in common, which is rare."""
    marker, source = kernel.TarMarker(), context.source
    with closing(batches):
        if isinstance(context.header.codec.row_type, Type):  # a sidecar: dscli wrote its records
            yield from batches
        elif source.live:
            yield from _from_pipe(batches, source.settings)
        else:
            for rows in batches:
                if not marker.may_lie_apart:
                    marker.mark(rows)
                    if marker.may_lie_apart:
                        _require_together(_every_mark(context), source.settings)
                yield rows


def _every_mark(context: ReadContext) -> Batches:
    source, marker = context.source, kernel.TarMarker()
    scanner = kernel.TarScanner(context.number, source.settings.max_record_size)
    with suppress(Fault, DataError):  # the read will report it, after the sound records
        for chunk in source.peek(context.chunk_size):
            yield from map(marker.mark, rows_before_error(scanner.feed, chunk))


def _from_pipe(batches: Batches, settings: Settings) -> Batches:
    """It cannot be read ahead, so its keys wait on disk for its end."""
    marker = kernel.TarMarker()
    with closing(RowSpool(settings)) as marks:
        for rows in batches:
            was_in_doubt = marker.may_lie_apart
            marks.append(marker.mark(rows))
            if marker.may_lie_apart and not was_in_doubt:
                _require_together(marks.read(), settings)
            yield rows
        if marker.may_lie_apart:
            _require_together(marks.read(), settings)


def _require_together(marks: Iterable[Rows], settings: Settings) -> None:
    memory = min(settings.memory, _MOST_MEMORY)
    with closing(sorted_by_key(marks, settings, memory)) as in_order:
        for apart in filter(None, map(kernel.ApartFinder().find, in_order)):
            key = kernel.key_at(apart, 0).decode()
            cause = (
                f"the members of '{key}' are not adjacent, so they would read as several records; "
                "unpack the tar, and pack it again with tar --sort=name"
            )
            raise error_at(DataError, apart.origin(0), cause)
