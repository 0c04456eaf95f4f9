"""Keeps the first of each group of similar texts.

MinHash bands meet by bucket, where their texts are compared. With several partitions, a text that
is not alone in a bucket is sent there, and the links that are found are then joined in one place.
"""

from collections.abc import Callable
from contextlib import closing
from functools import partial

import numpy as np

from dscli import kernel
from dscli.batch.batches import PAUSE, Batches, MixedBatches
from dscli.batch.sorting import map_positioned, sorted_by_key
from dscli.kernel import Rows, key_by_numbers, strip_keys, take_rows
from dscli.layouts.destination import refuse_inputs
from dscli.nodes.aggregate import aggregate, total
from dscli.nodes.exchange import adaptive, broadcast, by, exchanged, run_here
from dscli.nodes.marks import Indexes, marked
from dscli.nodes.positions import Positions, positioned, spaced_start
from dscli.nodes.store import stored
from dscli.nodes.stream import PASSED_ON, Paths, Stream, Task
from dscli.nodes.unions import concatenated
from dscli.nodes.words import require_text, words_at
from dscli.operations.dedup.linking import BAND, Links, rows_of
from dscli.runtime.errors import UsageError
from dscli.runtime.text import counted
from dscli.storage.compression import split_suffix
from dscli.storage.store import store_for
from dscli.writing.document import Document

_FOUND_AT_THRESHOLD = 0.92
_REPORT_START = b'{"dropped":'
_Link = Callable[[Stream, float, bool], tuple[Positions, Stream]]


def band_size(threshold: float) -> int:
    """The widest bands, which give the fewest candidates, that find a pair 9 times in 10."""
    return max(
        size
        for size in range(1, kernel.SIGNATURE + 1)
        if 1 - (1 - threshold**size) ** (kernel.SIGNATURE // size) >= _FOUND_AT_THRESHOLD
    )


def without_near_duplicates(
    stream: Stream, path: str, threshold: float, report: Document | None, *old: Stream
) -> Stream:
    """The texts of an `old` stream count as earlier ones."""
    require_text(stream, path)
    firsts = partial(_firsts, path, threshold, report)

    def in_one_place(task: Task, *streams: Stream) -> MixedBatches:
        return run_here(firsts(_linked_in_place, *streams), task, streams)

    return adaptive(
        [stream, *(words_at(each, path) for each in old)],
        partial(firsts, _linked_apart),
        in_one_place,
        Paths([path], True),
        ordered=stream.ordered,
        from_python=stream.from_python,
    )


def _linked_in_place(words: Stream, threshold: float, with_lines: bool) -> tuple[Positions, Stream]:
    """One partition has every text at hand, so only the bands are sorted."""
    positions, size, settings = Positions.of(words), band_size(threshold), words.settings

    def work(task: Task, words: Stream) -> Batches:
        with closing(Links(threshold, settings)) as links, words.open(task) as batches:
            added = positions.counting(task, map(links.add, batches))
            bands = map_positioned(
                lambda rows, at: kernel.band_rows(rows, at, size), added, settings
            )
            for rows in sorted_by_key(bands, settings):
                links.link(rows)
            yield from links.later_ones(with_lines)

    return positions, words.per_partition(work, needs=[positions])


def _linked_apart(words: Stream, threshold: float, with_lines: bool) -> tuple[Positions, Stream]:
    positions, size = Positions.of(words := stored(words)), band_size(threshold)
    bands = positioned(words, positions, lambda task, rows, at: kernel.band_rows(rows, at, size))
    crowded = stored(exchanged(bands, by("hash", bands)).per_partition(_crowded))
    asked = marked(words, positions, crowded.per_partition(_requests), _answers)
    texts = exchanged(asked, by("home", crowded))
    links = crowded.per_partition(partial(_links, threshold), texts)

    def later_ones(task: Task, links: Stream) -> Batches:
        with closing(Links(threshold, words.settings)) as groups:
            groups.add_blanks(positions.value(task)[-1])
            for rows in links.batches(task):
                groups.join(rows)
            yield from groups.later_ones(with_lines)

    return positions, exchanged(links, by("one")).per_partition(later_ones)


def _linked_after(
    link: _Link, earlier: Stream, stream: Stream, words: Stream, threshold: float, with_lines: bool
) -> tuple[Positions, Stream]:
    """It links the `earlier` words and then the stream's, and tells only of the stream's."""
    own = Positions.of(stream)

    def counting(task: Task, words: Stream) -> MixedBatches:
        with words.open(task) as batches:
            yield from own.counting(task, batches)

    words = words.per_partition(counting, needs=[own], one_to_one=True)
    both, dropped = link(concatenated([earlier, words]), threshold, with_lines)

    def renumbered(task: Task, dropped: Stream) -> Batches:
        for rows in dropped.batches(task):
            first = both.value(task)[-1] - own.value(task)[-1]
            numbers = np.frombuffer(kernel.keys_of(rows, 0).joined(), ">i8") - first
            if len(numbers := numbers[numbers >= 0]):
                yield key_by_numbers(strip_keys(rows[len(rows) - len(numbers) :]), numbers.data)

    return own, dropped.per_partition(renumbered, needs=[both, own])


def _firsts(
    path: str, threshold: float, report: Document | None, link: _Link, stream: Stream, *old: Stream
) -> Stream:
    if old:  # these are words already, so that no other field of theirs is read
        link = partial(_linked_after, link, old[0], stream)
    positions, dropped = link(words_at(stream, path), threshold, report is not None)
    dropped = stored(dropped) if report else dropped
    lines = broadcast(dropped)

    def fill(nothing: object) -> None:
        assert report
        report.fill(bytes(strip_keys(rows).joined()) for rows in lines.batches(Task(replay=True)))

    def note(counts: list[tuple[int, int]]) -> None:
        kept, seen = map(sum, zip(*counts, strict=True))
        stream.settings.note(f"dedup dropped {seen - kept} of {counted(seen, 'record')}")

    listing, tally = aggregate([lines], lambda task, lines: None, fill), total(stream, note)

    def reporting(task: Task, firsts: Stream) -> MixedBatches:
        if report and not task.epoch:
            listing.value(task)
        kept = 0
        for rows in firsts.batches(task):
            kept += len(rows)
            yield rows
        tally.offer(task, (kept, positions.length(task)))

    needs = [tally, listing] if report else [tally]
    firsts = marked(
        stream, positions, dropped, _without, f"an earlier record has nearly the same {path}"
    )
    return firsts.per_partition(reporting, fields=PASSED_ON, needs=needs)


def _crowded(task: Task, bands: Stream) -> Batches:
    """Those that share their bucket."""
    last, is_last_sent = PAUSE, False
    for batch in filter(None, bands.batches(task)):
        rows = kernel.join_rows([last, batch])
        buckets = np.frombuffer(rows.joined(), BAND)["key"]["bucket"]
        repeats = buckets[1:] == buckets[:-1]
        shared = np.append(repeats, False) | np.append(False, repeats)
        shared[0] &= not is_last_sent
        yield from filter(None, [take_rows(rows, np.flatnonzero(shared).data).copy()])
        last, is_last_sent = rows[len(rows) - 1 :].copy(), bool(shared[-1])


def _requests(task: Task, crowded: Stream) -> Batches:
    """Under a text's position, the key under which it is to be sent here."""
    for bands in crowded.batches(task):
        wanted = np.sort(np.frombuffer(bands.joined(), BAND)["position"])
        wanted = wanted[np.diff(wanted, prepend=-1) > 0]
        yield key_by_numbers(rows_of(wanted + spaced_start(task)), wanted.data)


def _answers(words: Rows, indexes: Indexes, requests: Rows) -> Rows:
    keys, first = np.unique(np.frombuffer(strip_keys(requests).joined(), np.int64), True)
    return key_by_numbers(take_rows(words, indexes[first].data), keys.data)


def _links(threshold: float, task: Task, crowded: Stream, texts: Stream) -> Batches:
    with closing(Links(threshold, crowded.settings)) as links:
        for rows in texts.batches(task):
            keys = np.frombuffer(kernel.keys_of(rows, 0).joined(), ">i8")
            links.add(strip_keys(rows), (keys - spaced_start(task)).data)
        for bands in crowded.batches(task):
            links.compare(bands)
        yield from links.found()


def _without(rows: Rows, indexes: Indexes, marks: Rows) -> Rows:
    return take_rows(rows, np.delete(np.arange(len(rows)), indexes).data).copy()


def report_at(report: str, *streams: Stream) -> Document:
    if report in ("", "-"):
        raise UsageError("--report needs the name of a file")
    if suffix := split_suffix(report)[1]:
        raise UsageError(f"--report is not compressed, so leave out {suffix}", file=report)
    for stream in streams:
        refuse_inputs(stream, [report])
    store = store_for(report)
    if entry := store.stat(report):
        start = next(store.chunks(entry, 4096), _REPORT_START) if entry.kind == "file" else b""
        if not bytes(start).startswith(_REPORT_START):
            raise UsageError(
                "--report replaces only an older report, which this is not", file=report
            )
    return Document(report, streams[0], force=True)
