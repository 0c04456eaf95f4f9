"""The files of one read, as records with numbers: in place where they can be, or else copied."""

import hashlib
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import copy
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from dscli.batch.batches import MixedBatches, packed
from dscli.batch.pushdown import Pushdown
from dscli.formats.base import Seeker
from dscli.kernel import Rows
from dscli.layouts.slices import FileSlice
from dscli.loading.cache import Entry, Facts, Piece, Writer
from dscli.loading.contents import context_of, file_digests, needs_no_pass
from dscli.loading.copies import Copy, write_copy
from dscli.loading.lookups import Fetch, grouped, restored
from dscli.loading.marks import blanks, marked
from dscli.plan.digests import UNKNOWN, digest
from dscli.reading.fetch import Fetcher
from dscli.reading.guards import miscount, unchanged
from dscli.reading.opening import ANYWAY, OpenFile
from dscli.runtime.settings import BATCH_BYTES, Settings
from dscli.runtime.text import counted
from dscli.runtime.threads import ordered_map
from dscli.runtime.urls import is_url
from dscli.schema.types import Type
from dscli.storage.base import Entry as FileEntry
from dscli.storage.source import PEEK_BYTES, Source
from dscli.storage.spans import Array, Index

_NO_INDEX = np.empty(0, np.int64)
_MOST_SCANS = 16


def version_of(entry: FileEntry) -> list[Any]:
    """Changes whenever the file does."""
    path = entry.path if is_url(entry.path) else os.path.abspath(entry.path)
    is_unknown = entry.kind != "folder" and entry.version is None
    return [path, entry.size, UNKNOWN if is_unknown else str(entry.version)]


def first_checksum(entry: FileEntry, settings: Settings) -> int:
    """Of the first bytes, as they are stored."""
    return zlib.crc32(Source(entry, settings).head(PEEK_BYTES)[:PEEK_BYTES])


class _Unwanted(Exception):
    """Ends a scan whose result nobody waits for."""


class Files(Fetcher):
    """A record's number counts through the slices in their stored order."""

    _first_id: int | None = None
    _is_blank = False

    def marking(self, first_id: int, blank: bool) -> "Files":
        """One that gives marks in the same order. No file is read for `blank` ones."""
        other = copy(self)
        other._first_id, other._is_blank = first_id, blank
        return other

    def narrowed(self, pushdown: Pushdown) -> Fetcher:
        return super().narrowed(Pushdown(pushdown.fields))  # ids count every record

    def _read(self, position: int, chunk_size: int, keep: bool, room: int = 0) -> MixedBatches:
        if self._first_id is None:
            return super()._read(position, chunk_size, keep, room)
        first = self._first_id + int(self._starts[position])
        if self._is_blank:
            return blanks(first, self._counts[position])
        return marked(packed(super()._read(position, chunk_size, keep, room)), first)

    @property
    def repeats(self) -> bool:
        return self._config.repeat_filenames

    @property
    def is_in_order(self) -> bool:
        return self._cycle == 1 and not self._config.shuffle_files and not self.repeats

    @cached_property
    def _files(self) -> list[OpenFile]:
        return list({id(file): file for file, _ in self._slices}.values())

    @cached_property
    def _numbers(self) -> list[int]:
        """Of each slice's file."""
        numbers = {id(file): number for number, file in enumerate(self._files)}
        return [numbers[id(file)] for file, _ in self._slices]

    @cached_property
    def _others(self) -> list["_Others"]:
        return [_others_of(file) for file in self._files]

    def _ranges(self) -> list[Any]:
        """Which records are read. A whole file is the same with a declared count as without."""
        return [
            [number, each.skip, each.take if each.ends_early else None]
            for number, (_, each) in zip(self._numbers, self._slices, strict=True)
        ]

    def contents(self) -> list[Any]:
        """What the files hold, wherever they lie."""
        files = []
        for file, others in zip(self._files, self._others, strict=True):
            entry = file.file.entry
            start = entry if entry.kind == "file" else others.first
            checksum = start and first_checksum(start, self._settings)
            files.append([file.file.name, file.file.member, entry.size, others.sizes, checksum])
        return [files, self._ranges()]

    @property
    def need_no_pass(self) -> bool:
        return all(map(needs_no_pass, self._files))

    def content_digest(self) -> str:
        """Of what is stored, and which of its records are read."""
        sizes = [(others.number, others.total) for others in self._others]
        return digest([file_digests(self._files, sizes, self._settings), self._ranges()])

    @cached_property
    def versions(self) -> list[Any]:
        """Changes whenever the files, or the way that they are read, do."""
        files = []
        types: dict[Type, str] = {}
        for file, others in zip(self._files, self._others, strict=True):
            entry, name, member, declared, *_ = file.file
            how = name, member, file.info.format, declared and declared.count
            schema = file.header.schema
            types[schema] = types.get(schema) or digest(repr(schema))
            files.append([version_of(entry), others.versions, types[schema], how])
        return [files, self._ranges(), self._cycle, self._capped, self._config.assert_cardinality]

    def open(self, entry_of: Callable[[Callable[[Writer], Facts]], Entry]) -> int:
        """Finds the records, with an entry of the cache if they need one, and gives their count."""
        # Several files are scanned side by side instead.
        ahead = len(self._files) == 1 and not is_url(self._files[0].file.entry.path)
        seekers = [
            file.format.seeker(context_of(file)._replace(ahead=ahead)) for file in self._files
        ]
        entry = None
        if all(seeker and seeker.count is not None for seeker in seekers):
            facts = self._survey(seekers, None)
        else:
            entry = entry_of(partial(self._survey, seekers))
            facts = entry.facts
        fetches: list[Fetch | None] = []
        for file, seeker, place in zip(self._files, seekers, facts["indexes"], strict=True):
            index = entry.array(place, seeker.item) if entry and seeker and place else _NO_INDEX
            fetches.append(partial(_sought, file, seeker, index) if seeker else None)
        if entry and facts["copy"]:
            fetches.append(Copy(entry, facts["copy"]).fetch)
        parts, firsts, self._counts = ([each[at] for each in facts["slices"]] for at in range(3))
        self._fetches = {part: fetch for part, fetch in enumerate(fetches) if fetch}
        self._starts = np.array([0, *accumulate(self._counts)], np.int64)
        self._parts, self._shifts = np.array(parts), np.array(firsts, np.int64) - self._starts[:-1]
        return int(self._starts[-1])

    def _survey(self, seekers: Sequence[Seeker | None], writer: Writer | None) -> Facts:
        """A slice is a part, its first record there, and a count. The last part is the copy."""
        counts = [seeker.count if seeker else None for seeker in seekers]
        indexes: list[list[int] | None] = [None] * len(seekers)
        if writer:
            unknown = {at: each for at, each in enumerate(seekers) if each and each.count is None}
            for at, count, place in self._scanned(unknown, writer):
                counts[at], indexes[at] = count, place
        slices, unsought = [], []
        for position, (file, wanted) in enumerate(self._slices):
            count = counts[number := self._numbers[position]]
            size = 0 if count is None else self._count_in(file, wanted, count)
            unsought += [position] * (count is None)
            slices.append([number, wanted.skip, size])
        copied = writer and unsought and write_copy(writer, self._copied(unsought, slices))
        return {"indexes": indexes, "slices": slices, "copy": copied}

    def _scanned(
        self, seekers: Mapping[int, Seeker], writer: Writer
    ) -> Iterator[tuple[int, int | None, list[int]]]:
        """Each file's number, count and index. Several are scanned at once."""
        is_wanted = True

        def scan(at: int) -> tuple[int, int | None, Piece]:
            piece = writer.piece()

            def write(items: Array) -> None:
                if not is_wanted:
                    raise _Unwanted
                piece.add(items)

            with unchanged(self._files[at].file.entry):
                return at, seekers[at].scan(write), piece

        try:
            threads = min(self._parallel, _MOST_SCANS)
            for at, count, piece in ordered_map(scan, seekers, threads, purpose="scan"):
                yield at, count, writer.add_piece(piece)
        finally:
            is_wanted = False

    def _count_in(self, file: OpenFile, wanted: FileSlice, found: int) -> int:
        """As `OpenFile.read` would give, of a file that has `found` records."""
        declared, check = file.file.declared, self._config.assert_cardinality
        if file.header.records not in (None, found):
            raise miscount(file.source.name, file.header.records or 0, found)
        if declared and check:
            declared.require_count(file.source.name, found, advice=ANYWAY)
        is_cut = wanted.ends_early or (self._capped and not check)
        return len(range(wanted.skip, found)[: wanted.take if is_cut else None])

    def _copied(self, positions: Sequence[int], slices: list[list[Any]]) -> Iterator[Rows]:
        names = list(dict.fromkeys(self._slices[at][0].source.name for at in positions))
        what = names[0] + f" and {counted(len(names) - 1, 'other file')}" * (len(names) > 1)
        self._settings.note(f"{what} cannot be read in place, so the cache gets a copy")
        total = 0
        for position in positions:
            first = total
            with closing(packed(self._read(position, BATCH_BYTES, keep=False))) as batches:
                for rows in batches:
                    total += len(rows)
                    yield rows
            slices[position] = [len(self._files), first, total - first]

    def fetch(self, records: Array) -> Rows:
        if len(self._parts) == 1:
            return self._fetches[int(self._parts[0])](records + self._shifts[0])
        slices = np.searchsorted(self._starts, records, "right") - 1
        within, (groups, order) = records + self._shifts[slices], grouped(self._parts[slices])
        return restored([self._fetches[part](within[at]) for part, at in groups], order)


class _Others(NamedTuple):
    """Digests of the further files of one input, which may be millions."""

    first: FileEntry | None
    sizes: int
    versions: str
    number: int
    total: int


def _others_of(file: OpenFile) -> _Others:
    first, sizes, versions, is_known = None, 0, hashlib.sha256(), True
    number = total = 0
    for entry in file.format.other_files(context_of(file)):
        first, sizes = first or entry, zlib.crc32(f"{entry.size},".encode(), sizes)
        versions.update(ascii((entry.path, entry.size, entry.version)).encode())
        number, total = number + 1, total + (entry.size or 0)
        is_known &= entry.version is not None
    return _Others(first, sizes, versions.hexdigest() if is_known else UNKNOWN, number, total)


def _sought(file: OpenFile, seeker: Seeker, index: Index, records: Array) -> Rows:
    return file.convert(seeker.read(index, records))
