"""Keeps the first of each cluster of similar texts.

One pass stores each text's words in --tmp and sorts its MinHash bands, `kernel/words/near.hpp`
links the texts of each bucket, and a second pass keeps the records.
"""

import json
import mmap
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.batch.sorting import map_positioned, sorted_by_key
from dscli.batch.spool import ByteSpool
from dscli.kernel import Origin, Rows
from dscli.layouts.destination import refuse_inputs
from dscli.nodes.stream import Epoch, Stream
from dscli.nodes.words import words_at
from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.origins import origin_json
from dscli.runtime.settings import Settings
from dscli.runtime.text import counted
from dscli.storage.compression import split_suffix
from dscli.storage.store import store_for
from dscli.writing.document import Document

_FOUND_AT_THRESHOLD = 0.92
_LINKED_AT_ONCE = 1024
_REPORT_START = b'{"dropped":'


def band_size(threshold: float) -> int:
    """The widest bands, which give the fewest candidates, that find a pair 9 times in 10."""
    return max(
        size
        for size in range(1, kernel.SIGNATURE + 1)
        if 1 - (1 - threshold**size) ** (kernel.SIGNATURE // size) >= _FOUND_AT_THRESHOLD
    )


def without_near_duplicates(
    stream: Stream, path: str, threshold: float, report: Document | None
) -> Stream:
    words, settings = words_at(stream, path), stream.settings

    def source(epoch: Epoch) -> Batches:
        with closing(Clusters(threshold, settings)) as clusters:
            clusters.find(words, epoch._replace(replay=True))
            if report is not None and not epoch.number:
                report.fill(clusters.report())
            position = kept = 0
            with stream.open(epoch) as batches:
                for rows in filter(None, batches):
                    start, position = position, position + len(rows)
                    if position > clusters.count:
                        break
                    if first := clusters.keep_first(rows, start):
                        kept += len(first)
                        yield first
        if position != clusters.count:
            raise StorageError("the records changed between the two passes of dedup --near")
        note_dropped(position - kept, position, settings)

    return stream.derive(source)


def note_dropped(dropped: int, total: int, settings: Settings) -> None:
    settings.note(f"dedup dropped {dropped} of {counted(total, 'record')}")


def report_at(report: str, stream: Stream) -> Document:
    if report in ("", "-"):
        raise UsageError("--report needs the name of a file")
    if suffix := split_suffix(report)[1]:
        raise UsageError(f"--report is not compressed, so leave out {suffix}", file=report)
    refuse_inputs(stream, [report])
    store = store_for(report)
    if entry := store.stat(report):
        start = next(store.chunks(entry, 4096), _REPORT_START) if entry.kind == "file" else b""
        if not bytes(start).startswith(_REPORT_START):
            raise UsageError(
                "--report replaces only an older report, which this is not", file=report
            )
    return Document(report, stream, force=True)


class Clusters:
    """Both files are mapped, so that memory does not grow with the number of texts."""

    def __init__(self, threshold: float, settings: Settings) -> None:
        self.count = 0
        self._threshold, self._settings = threshold, settings
        self._words, self._entries = ByteSpool(settings), ByteSpool(settings)

    def add(self, words: Rows) -> Rows:
        self._entries.append(kernel.text_entries(words, self._words.size))
        self._words.append(words.joined())
        self.count += len(words)
        return words

    def add_blank(self, size: int, count: int) -> None:
        """So many entries of `size` bytes, for texts that are all alike. The file is sparse."""
        self._entries.size = self._entries.file.seek(self._entries.size + size * count)
        self.count += count

    def find(self, words: Stream, epoch: Epoch) -> None:
        settings, size = self._settings, band_size(self._threshold)
        with words.open(epoch) as batches:
            bands = map_positioned(
                lambda words, at: kernel.band_rows(words, at, size),
                map(self.add, batches),
                settings,
            )
            with closing(bands), closing(sorted_by_key(bands, settings)) as in_order:
                for rows in in_order:
                    self.link(rows)

    def link(self, bands: Rows) -> None:
        """Once every text has been added."""
        for start in range(0, len(bands), _LINKED_AT_ONCE):
            self._linker.link(bands[start : start + _LINKED_AT_ONCE])
            self._release_pages()

    @property
    def entries(self) -> mmap.mmap:
        return self._maps[1]

    @cached_property
    def _maps(self) -> list[mmap.mmap]:
        for spool in (self._words, self._entries):
            spool.append(b"\0")  # an empty file cannot be mapped
        return [mmap.mmap(each.file.fileno(), each.size) for each in (self._words, self._entries)]

    @cached_property
    def _linker(self) -> kernel.Linker:
        return kernel.Linker(self._maps[0], self._maps[1], self._threshold)

    def _release_pages(self) -> None:
        for mapped in self._maps:
            if len(mapped) > self._settings.memory // 8 + (32 << 20):
                mapped.madvise(mmap.MADV_DONTNEED)

    def keep_first(self, rows: Rows, position: int) -> Rows:
        self._release_pages()
        return self._linker.keep_first(rows, position)

    def report(self) -> Iterator[bytes]:
        for start in range(0, self.count, _LINKED_AT_ONCE):
            pairs = self._linker.dropped(start, min(start + _LINKED_AT_ONCE, self.count))
            self._release_pages()
            yield "".join(_line(*pair) for pair in pairs).encode()

    def close(self) -> None:
        self._words.close()
        self._entries.close()


def _line(dropped: Origin, kept: Origin) -> str:
    places = {"dropped": origin_json(dropped), "kept": origin_json(kept)}
    return json.dumps(places, separators=(",", ":")) + "\n"
