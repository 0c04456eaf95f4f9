"""Keeps the first of equal records, in their order."""

from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import Annotated

from dscli.kernel import Deduplicator, number_rows, release_freed_memory
from dscli.operations.base import Operation
from dscli.runtime.options import option, parse_names
from dscli.runtime.settings import Settings
from dscli.stream.fields import requiring_fields
from dscli.stream.sorting import keyed, map_positioned, sorted_by_key, sorted_rows
from dscli.stream.spool import RowSpool
from dscli.stream.stream import Batches, Epoch, Stream, until_empty


@dataclass(frozen=True)
class Dedup(Operation):
    """Keeps the first of equal records, in their order.

    Records are compared by value, never by a hash alone: 1 equals 1.0, and the order
    of keys is free. Records that lack a --by field are equal in it.

    Example:
        dscli dedup pages.jsonl --by text -o unique.jsonl

    Memory: streams while the distinct keys fit in --memory, then spills to --tmp.
    """

    by: Annotated[
        tuple[str, ...],
        option(
            "--by F[,G]", "The fields to compare. Default: the whole record.", parse=parse_names
        ),
    ] = ()

    @property
    def fields(self) -> tuple[str, ...] | None:
        return self.by or None

    def build(self, stream: Stream) -> Stream:
        with_keys = keyed(requiring_fields(stream, self.by), self.by)

        def source(epoch: Epoch) -> Batches:
            first = Deduplicator()
            with with_keys.open(epoch) as batches:
                for rows in batches:
                    # An endless stream may have nothing new to give, and must not be waited for.
                    if (new := first.keep_new(rows)) or not rows or stream.endless:
                        yield new
                    if first.held > stream.settings.memory:
                        stream.require_finite("dedup, once its keys outgrow --memory,")
                        yield from _beyond_memory(first, batches, stream.settings)

        return stream.derive(source)


def _beyond_memory(first: Deduplicator, batches: Batches, settings: Settings) -> Batches:
    """Sorts the rest behind the keys seen so far, so that each key's first row leads its run."""
    half = max(1, settings.memory // 2)
    with closing(RowSpool(settings)) as seen:
        seen.append_run(until_empty(first.take_seen))
        release_freed_memory()
        rest = map_positioned(lambda rows, at: number_rows(rows, 0, at), batches, settings)
        by_key = sorted_by_key(chain(seen.read(), rest), settings, half)
        with closing(rest), closing(by_key):
            yield from sorted_rows(map(first.keep_sorted, by_key), settings, half)
