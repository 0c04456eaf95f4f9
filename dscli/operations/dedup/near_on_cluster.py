"""`dedup --near` on a cluster.

Bands meet by bucket. Only texts that are not alone in one are sent there, and compared as on one
machine. One task then joins the links that were found, which are pairs of positions, into clusters.
"""

import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches
from dscli.batch.spool import RowSpool
from dscli.kernel import Rows, key_by_rows, keys_of, strip_keys, take_rows
from dscli.nodes.exchanges import by_hash, exchanged
from dscli.nodes.marks import Indexes, blanks, marked
from dscli.nodes.positions import counted_starts, each_share, positioned
from dscli.nodes.shares import Concluder, cluster_of
from dscli.nodes.stream import Epoch, Stream
from dscli.nodes.words import words_at
from dscli.operations.dedup.near import Clusters, band_size, note_dropped
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.storage.store import store_for, write_whole
from dscli.writing.document import Document

# As kernel/words/near.hpp lays them out.
_KEY = np.dtype([("bucket", "i8"), ("rest", "V12")])
_BAND = np.dtype([("size", "u4"), ("key", _KEY), ("position", "i8")])
_ORIGIN = np.dtype([("source", "u4"), ("index", "i8"), ("position", "i8")])
_ENTRY = np.dtype([("words", "V12"), ("origin", _ORIGIN), ("to_parent", "i8")])
_AT_ONCE = 1 << 16


def first_of_each_cluster(
    stream: Stream, path: str, threshold: float, report: Document | None
) -> Stream:
    words, settings, size = words_at(stream, path), stream.settings, band_size(threshold)
    starts = counted_starts(stream)
    (bands,) = by_hash(positioned(words, starts, lambda rows, at: kernel.band_rows(rows, at, size)))
    (candidates,) = by_hash(marked(words, starts, each_share(bands, _crowded), _with_words))
    links = exchanged(each_share(candidates, partial(_links, threshold, settings)), list)
    folder = cluster_of(stream).folder() if report else None

    def conclude(found: list[tuple[int, str]]) -> None:
        [(count, name)] = found
        note_dropped(count, starts()[-1], settings)
        if report and (entry := store_for(name).stat(name)):
            report.fill(store_for(name).chunks(entry, BATCH_BYTES))

    concluder = Concluder(links, conclude)

    def dropped(epoch: Epoch) -> Batches:
        with closing(Clusters(threshold, settings)) as clusters:
            clusters.add_blank(_ENTRY.itemsize, starts()[-1])
            entries, count = np.frombuffer(clusters.entries, _ENTRY, clusters.count), 0
            for rows in links.batches(epoch):
                own = np.frombuffer(rows.joined(), _BAND)["position"]
                placed = np.frombuffer(kernel.text_entries(strip_keys(rows), 0), _ENTRY)
                entries["origin"][own] = placed["origin"]
                clusters.link(rows)
            name = os.path.join(folder(), os.urandom(8).hex()) if folder else ""
            if name:
                write_whole(name, clusters.report())
            for start in range(0, clusters.count, _AT_ONCE):
                later = start + np.flatnonzero(entries["to_parent"][start : start + _AT_ONCE])
                count += len(later)
                yield kernel.key_by_numbers(blanks(len(later)), later.data)
        concluder.add(epoch, (count, name))

    def without(rows: Rows, indexes: Indexes, marks: Rows) -> Rows:
        return take_rows(rows, np.delete(np.arange(len(rows)), indexes).data).copy()

    return marked(stream, starts, links.derive(dropped), without, one_each=False)


def _crowded(bands: Batches) -> Batches:
    """The keys of the bands that share their bucket, keyed by the positions of their texts."""
    last, is_last_sent = PAUSE, False
    for batch in bands:
        rows = kernel.join_rows([last, batch])
        parsed = np.frombuffer(rows.joined(), _BAND)
        repeats = parsed["key"]["bucket"][1:] == parsed["key"]["bucket"][:-1]
        shared = np.append(repeats, False) | np.append(False, repeats)
        shared[0] &= not is_last_sent
        own = np.flatnonzero(shared)
        keys = keys_of(take_rows(rows, own.data), 0)
        yield kernel.key_by_numbers(keys, parsed["position"][own].data)
        last, is_last_sent = rows[len(rows) - 1 :].copy(), bool(shared[-1])


def _with_words(words: Rows, indexes: Indexes, marks: Rows) -> Rows:
    """Under each band's key, its text's words under their position."""
    return key_by_rows(
        key_by_rows(take_rows(words, indexes.data), keys_of(marks, 0)), strip_keys(marks)
    )


def _links(threshold: float, settings: Settings, candidates: Batches) -> Batches:
    """For each text that has a similar one, a band whose bucket is one position of its cluster."""
    with closing(Clusters(threshold, settings)) as clusters, closing(RowSpool(settings)) as keys:
        for rows in candidates:
            texts = strip_keys(rows)
            positions = np.frombuffer(keys_of(texts, 0).joined(), ">i8").astype(np.int64)
            clusters.add(kernel.at_lines(strip_keys(texts), positions.data))
            keys.append(keys_of(rows, 0))
        entries = np.frombuffer(clusters.entries, _ENTRY, clusters.count)
        for rows, own in _numbered(keys):
            clusters.link(key_by_rows(_rows_of(own), rows))

        is_linked = np.zeros(clusters.count, bool)
        for _, own in _numbered(keys):
            later = own[entries["to_parent"][own] > 0]
            is_linked[later] = is_linked[_roots(entries, later)] = True
        positions = entries["origin"]["position"]
        for rows, own in _numbered(keys):
            chosen = np.flatnonzero(is_linked[own])
            buckets = np.zeros(len(chosen), _KEY)
            buckets["bucket"] = positions[_roots(entries, own[chosen])]
            with_origins = key_by_rows(
                take_rows(rows, chosen.data), _rows_of(positions[own[chosen]])
            )
            yield key_by_rows(keys_of(with_origins, 0), _rows_of(buckets))


def _numbered(spool: RowSpool) -> Iterator[tuple[Rows, Indexes]]:
    start = 0
    for rows in spool.read():
        yield rows, np.arange(start, start := start + len(rows))


def _roots(entries: np.ndarray[Any, Any], texts: Indexes) -> Indexes:
    while (steps := entries["to_parent"][texts]).any():
        texts = texts - steps
    return texts


def _rows_of(array: np.ndarray[Any, Any]) -> Rows:
    return kernel.rows_from_fixed(array.tobytes(), array.itemsize, len(array), 0, 0, 0)
