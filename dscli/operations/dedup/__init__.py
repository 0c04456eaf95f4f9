"""Keeps the first of equal records, in their order."""

from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import Annotated

from dscli.batch.batches import Batches, until_empty
from dscli.batch.columns import as_rows
from dscli.batch.keyed import KeyedColumns, keying, keys_in
from dscli.batch.sorting import map_positioned, sorted_by_key, sorted_rows
from dscli.batch.spool import RowSpool
from dscli.kernel import Deduplicator, number_rows, release_freed_memory, with_key
from dscli.nodes.fields import requiring_fields
from dscli.nodes.key_kinds import one_input_watch
from dscli.nodes.keys import whole_key
from dscli.nodes.shares import cluster_of
from dscli.nodes.stream import Epoch, Stream, giving_columns
from dscli.operations.base import Operation, Scope
from dscli.runtime.errors import UsageError
from dscli.runtime.options import option, parse_names, parse_number
from dscli.runtime.settings import Settings


@dataclass(frozen=True)
class Dedup(Operation):
    """Keeps the first of equal records, in their order.

    Records are compared by value, never by a hash alone: 1 equals 1.0, and the order
    of keys is free. A record whose --by field is missing, null or NaN is always kept.

    With --near, texts are linked if their runs of five words have a Jaccard similarity of
    at least --threshold, and the first record of each linked cluster is kept.

    Example:
        dscli dedup pages.jsonl --by text -o unique.jsonl

    Memory: streams while the distinct keys fit in --memory, then spills to --tmp. --near
    reads the input twice, and keeps the texts' words in --tmp.
    """

    by: Annotated[
        tuple[str, ...],
        option(
            "--by F[,G]", "The fields to compare. Default: the whole record.", parse=parse_names
        ),
    ] = ()
    near: Annotated[str | None, option("--near F", "Drop near duplicates of this text field.")] = (
        None
    )
    threshold: Annotated[
        float | None,
        option(
            "--threshold J", "The least similarity for --near. Default: 0.8.", parse=parse_number
        ),
    ] = None
    report: Annotated[
        str | None,
        option("--report FILE", "With --near, list each dropped record beside the kept one."),
    ] = None

    scope = Scope.EXCHANGE

    @property
    def chooses(self) -> bool:
        return self.report is None  # which needs the true place of each record

    @property
    def fields(self) -> tuple[str, ...] | None:
        return (self.near,) if self.near else self.by or None

    @property
    def is_costly(self) -> bool:
        return self.near is not None

    def _near(self, stream: Stream, path: str) -> Stream:
        from dscli.operations.dedup.near import report_at, without_near_duplicates

        threshold = 0.8 if self.threshold is None else self.threshold
        if self.by:
            raise UsageError("--near names the field itself, so it cannot go with --by")
        if not 0.05 <= threshold <= 1:
            raise UsageError(f"--threshold is from 0.05 to 1, as in 0.8, not {threshold:g}")
        stream = requiring_fields(stream, [path])
        stream.require_finite("dedup --near")
        report = None
        if self.report is not None and not (stream.shares and cluster_of(stream).epoch):
            report = report_at(self.report, stream)
            stream = replace(stream, documents=(*stream.documents, report))
        if stream.shares:
            from dscli.operations.dedup.near_on_cluster import first_of_each_cluster

            return first_of_each_cluster(stream, path, threshold, report)
        return without_near_duplicates(stream, path, threshold, report)

    def build(self, stream: Stream) -> Stream:
        if self.near is not None:
            return self._near(stream, self.near)
        if self.threshold is not None or self.report is not None:
            raise UsageError(f"{'--threshold' if self.report is None else '--report'} needs --near")
        checked = requiring_fields(stream, self.by)
        add_keys = with_key(checked.codec.decoder(self.by).then(whole_key(self.by)))
        watch = one_input_watch(checked, self.by)
        as_columns = bool(self.by) and checked.has_columns and not stream.shares
        with_keys = checked.map(keying(add_keys, self.by) if as_columns else add_keys)
        if stream.shares:
            from dscli.operations.dedup.cluster import first_of_each_key

            return first_of_each_key(stream, watch.watching(with_keys) if watch else with_keys)

        def source(epoch: Epoch) -> Batches:
            first = Deduplicator()
            keyed = with_keys.batches(epoch, columns=as_columns)
            with closing(watch.over(keyed, epoch) if watch else keyed) as batches:
                for rows in batches:
                    new = first.keep_new(keys_in(rows))
                    if isinstance(rows, KeyedColumns):
                        new = rows.columns.chosen(new)
                        new = new if epoch.columns else as_rows(new)
                    # An endless stream may have nothing new to give, and must not be waited for.
                    if new or not rows or stream.endless:
                        yield new
                    if first.held > stream.settings.memory:
                        stream.require_finite("dedup, once its keys outgrow --memory,")
                        yield from _beyond_memory(first, batches, stream.settings)

        return stream.derive(giving_columns(source) if as_columns else source)


def _beyond_memory(first: Deduplicator, batches: Batches, settings: Settings) -> Batches:
    """Sorts the rest behind the keys seen so far, so that each key's first row leads its run."""
    half = max(1, settings.memory // 2)
    with closing(RowSpool(settings)) as seen:
        seen.append_run(until_empty(first.take_seen))
        release_freed_memory()
        rest = map_positioned(lambda rows, at: number_rows(as_rows(rows), 0, at), batches, settings)
        by_key = sorted_by_key(chain(seen.read(), rest), settings, half)
        with closing(rest), closing(by_key):
            yield from sorted_rows(map(first.keep_sorted, by_key), settings, half)
