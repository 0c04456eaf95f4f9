"""Where Megatron's documents start among the rows that are written, and whether they stay whole.

A run is neighbouring rows of one document. Each Megatron input numbers its documents from 0, so
the file that a row came from is part of its document's key.
"""

from collections.abc import Sequence
from functools import cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from dscli.formats.base import Encoding
from dscli.formats.tokens.pairs import pair_names
from dscli.kernel import Rows
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.origins import file_of
from dscli.storage.spans import Array, origins_of

DOCUMENT = "document"
_PLACE = np.dtype([("file", "u8"), ("record", "i8"), ("document", "i8")])
"""Of a row. A file's number is odd if it is Megatron's."""
_SAMPLE = 1 << 14
_SCATTER = np.uint64(0x9E3779B97F4A7C15)
_APART = "select --drop document makes each sequence a document"


@cache
def _file_number(source: int) -> int:
    """The same in every process."""
    name = file_of(source)
    digest = blake2b(name.encode(errors="surrogateescape"), digest_size=8).digest()
    return int.from_bytes(digest, "little") & ~1 | (pair_names(name)[0] == name)


def _places(rows: Rows, documents: Array) -> Array:
    origins, places = origins_of(rows), np.empty(len(rows), _PLACE)
    sources, which = np.unique(origins[:, 0], return_inverse=True)
    places["file"] = np.array([_file_number(each) for each in sources.tolist()], "u8")[which]
    places["record"], places["document"] = origins[:, 1], documents
    return places


def _goes_back(before: Array, after: Array) -> Array:
    return np.asarray((before["file"] == after["file"]) & (after["record"] < before["record"]))


def _starts_run(before: Array, after: Array) -> Array:
    is_megatron = (before["file"] | after["file"]) % 2 == 1
    jumps = (before["file"] != after["file"]) | _goes_back(before, after)
    return np.asarray((before["document"] != after["document"]) | (is_megatron & jumps))


def _keys(runs: Array) -> Array:
    return np.asarray((runs["file"] ^ runs["document"].astype("u8")) * _SCATTER)


def _sampled(runs: Array) -> Array:
    """Those of the lowest keys, which are the same documents wherever their runs lie."""
    if len(runs) <= _SAMPLE:
        return runs
    return np.asarray(runs[np.argpartition(_keys(runs), _SAMPLE)[:_SAMPLE]])


class Summary(NamedTuple):
    """Of one written file."""

    first: Array
    last: Array
    """The place of its first and of its last row, or none."""
    runs: Array
    """A sample of the places where runs start."""
    is_reordered: bool


class Runs:
    def __init__(self) -> None:
        none = np.empty(0, _PLACE)
        self.summary = Summary(none, none, none, False)

    def _starts(self, places: Array) -> Array:
        both = np.concatenate([self.summary.last, places])
        return np.flatnonzero(np.append(True, _starts_run(both[:-1], both[1:]))[-len(places) :])

    def continuing(self, rows: Rows, documents: Array) -> int:
        """How many of these rows go on with the latest run."""
        starts = self._starts(_places(rows, documents))
        return int(starts[0]) if len(starts) else len(rows)

    def add(self, rows: Rows, documents: Array) -> Array:
        """The positions of the rows that start runs."""
        places, old = _places(rows, documents), self.summary
        starts, both = self._starts(places), np.concatenate([old.last, places])
        self.summary = Summary(
            old.first if len(old.first) else places[:1].copy(),
            places[-1:].copy(),
            _sampled(np.concatenate([old.runs, places[starts]])),
            old.is_reordered or bool(_goes_back(both[:-1], both[1:]).any()),
        )
        return starts


def require_whole(encoding: Encoding, summaries: Sequence[Summary]) -> Encoding:
    runs = last = np.empty(0, _PLACE)
    for each in (each for each in summaries if len(each.first)):
        if len(last) and not _starts_run(last, each.first)[0]:
            cause = (
                f"document {last['document'][0]} would be cut between two files; on one machine "
                f"--shards N and split --by {DOCUMENT} keep documents whole, and {_APART}"
            )
            raise TypeConflictError(cause, field=DOCUMENT)
        runs, last = _sampled(np.concatenate([runs, each.runs])), each.last
    if not any(each.is_reordered for each in summaries):
        runs = runs[runs["file"] % 2 == 1]  # in another format, an id may be used again
    # A run that starts at the same record as another is a copy of it.
    runs = runs[np.lexsort((runs["record"], runs["document"], runs["file"]))]
    is_same = (runs["file"][1:] == runs["file"][:-1]) & (np.diff(runs["document"]) == 0)
    if len(parted := runs[1:][is_same & (np.diff(runs["record"]) != 0)]):
        cause = (
            f"the sequences of document {parted['document'][0]} are no longer together and in "
            f"order, so it would become several; sort and split take --by {DOCUMENT}, and {_APART}"
        )
        raise TypeConflictError(cause, field=DOCUMENT)
    return encoding
