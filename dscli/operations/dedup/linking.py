"""Groups of linked texts, over `kernel/words/near.hpp`."""

import json
import mmap
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.batch.spool import ByteSpool
from dscli.kernel import Buffer, Origin, Rows, key_by_rows
from dscli.nodes.marks import Indexes, blanks
from dscli.runtime.origins import origin_json
from dscli.runtime.settings import Settings

# As the kernel lays them out.
_KEY = np.dtype([("bucket", "i8"), ("rest", "V12")])
BAND = np.dtype([("size", "u4"), ("key", _KEY), ("position", "i8")])
_ORIGIN = np.dtype([("source", "u4"), ("index", "i8"), ("position", "i8")])
_ENTRY = np.dtype([("words", "V12"), ("origin", _ORIGIN), ("to_parent", "i8")])
_LINKED_AT_ONCE, _LISTED_AT_ONCE = 1024, 1 << 16


def rows_of(array: np.ndarray[Any, Any]) -> Rows:
    return kernel.rows_from_fixed(array.tobytes(), array.itemsize, len(array), 0, 0, 0)


class Links:
    """Its files are mapped, so that memory does not grow with the number of texts.

    Either `add` texts, `compare` their bands and take what is `found`. Or `add_blanks` for all
    texts, `join` what others have found, and take the `later_ones`.
    """

    def __init__(self, threshold: float, settings: Settings) -> None:
        self._count, self._threshold, self._settings = 0, threshold, settings
        self._spools = [ByteSpool(settings) for _ in ("words", "entries", "positions")]

    def add(self, words: Rows, positions: Buffer = b"") -> Rows:
        """In the order of their `positions`. All texts need none, and `link` takes their bands."""
        self._spools[1].append(kernel.text_entries(words, self._spools[0].size))
        self._spools[0].append(words.joined())
        self._spools[2].append(positions)
        self._count += len(words)
        return words

    def compare(self, bands: Rows) -> None:
        numbers = self._positions.searchsorted(np.frombuffer(bands.joined(), BAND)["position"])
        self.link(key_by_rows(rows_of(numbers), kernel.keys_of(bands, 0)))

    def found(self) -> Batches:
        """For each text that has a similar one, a band whose bucket is their first position."""
        for later in self._later():
            linked = np.append(later, self._roots(later))
            buckets = np.zeros(len(linked), _KEY)
            buckets["bucket"] = self._positions[self._roots(linked)]
            origin = self._entries["origin"][linked]
            origins = np.column_stack([origin[name] for name in _ORIGIN.names or ()])
            own = kernel.with_origins(rows_of(self._positions[linked]), origins.data)
            yield key_by_rows(own, rows_of(buckets))

    def add_blanks(self, count: int) -> None:
        """Texts that are all alike. The file is sparse."""
        entries = self._spools[1]
        self._count, entries.size = count, entries.file.seek(_ENTRY.itemsize * count)

    def join(self, found: Rows) -> None:
        placed = np.frombuffer(kernel.text_entries(kernel.strip_keys(found), 0), _ENTRY)
        self._entries["origin"][np.frombuffer(found.joined(), BAND)["position"]] = placed["origin"]
        self.link(found)

    def later_ones(self, with_lines: bool) -> Batches:
        """Under the position of each text but the first of its group: a line that names both."""
        for later in self._later():
            rows = blanks(len(later))
            if with_lines:
                pairs = self._linker.dropped(int(later[0]), int(later[-1]) + 1)
                rows = kernel.rows_from_list(_line(*pair) for pair in pairs)
            yield kernel.key_by_numbers(rows, later.data)

    def close(self) -> None:
        for spool in self._spools:
            spool.close()

    def _later(self) -> Iterator[Indexes]:
        for start in range(0, self._count, _LISTED_AT_ONCE):
            steps = self._entries["to_parent"][start : start + _LISTED_AT_ONCE]
            if len(later := start + np.flatnonzero(steps)):
                yield later
            self._release_pages()

    def _roots(self, texts: Indexes) -> Indexes:
        while (steps := self._entries["to_parent"][texts]).any():
            texts = texts - steps
        return texts

    def link(self, bands: Rows) -> None:
        for start in range(0, len(bands), _LINKED_AT_ONCE):
            self._linker.link(bands[start : start + _LINKED_AT_ONCE])
            self._release_pages()

    @cached_property
    def _maps(self) -> list[mmap.mmap]:
        for spool in self._spools:
            spool.append(b"\0")  # an empty file cannot be mapped
        return [mmap.mmap(spool.file.fileno(), spool.size) for spool in self._spools]

    @cached_property
    def _linker(self) -> kernel.Linker:
        return kernel.Linker(self._maps[0], self._maps[1], self._threshold)

    @property
    def _entries(self) -> np.ndarray[Any, Any]:
        return np.frombuffer(self._maps[1], _ENTRY, self._count)

    @property
    def _positions(self) -> Indexes:
        return np.frombuffer(self._maps[2], np.int64, self._count)

    def _release_pages(self) -> None:
        for mapped in self._maps:
            if len(mapped) > self._settings.memory // 8 + (32 << 20):
                mapped.madvise(mmap.MADV_DONTNEED)


def _line(dropped: Origin, kept: Origin) -> bytes:
    places = {"dropped": origin_json(dropped), "kept": origin_json(kept)}
    return (json.dumps(places, separators=(",", ":")) + "\n").encode()
