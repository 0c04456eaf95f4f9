from collections.abc import Iterable
from typing import Any

from typing_extensions import Buffer

from dscli.kernel.rows import Converter, Origin, Rows

class Salvager:
    """Cuts the chunks of one file into frames or JSON `lines`, going on after damage."""

    def __init__(self, source: int, max_record: int, *, lines: bool) -> None: ...
    @property
    def origin(self) -> Origin:
        """Of the next record."""
    def feed(
        self, chunk: Buffer, last: bool = False, cut: bool = False
    ) -> tuple[Rows, list[tuple[Origin, int, int, str]]]:
        """Sound rows, and the origin, start, stop and cause of each gap that has ended."""

def sift(
    rows: Rows, convert: Converter, keep_rows: bool = False
) -> tuple[Rows, list[tuple[int, str, str, Origin, int]]]:
    """The rows that convert, and the code, message, field, origin and size of the others."""

def index_line() -> Converter: ...
def narrow_to_float32(paths: Iterable[str], for_key: bool) -> Converter: ...
def find_unequal(
    left: Rows, right: Rows, left_key: Converter, right_key: Converter, same_codec: bool
) -> list[int]: ...
def find_changes(
    left: Rows, right: Rows, unwrap_lists: bool
) -> list[tuple[str, str | None, str | None]]:
    """Each path at which the two first values differ, and what either has there."""

def sided(key: Converter, side: int) -> Converter:
    """A row becomes a keyed row for `Matcher`."""

class Matcher:
    """Counts sorted, sided rows; `cpp/comparing.hpp` explains the result."""

    def __init__(self, examples: int) -> None: ...
    def add(self, keyed: Rows) -> None: ...
    def finish(self) -> dict[str, Any]: ...

def tally(rows: Rows, decode: Converter, paths: Iterable[str]) -> Rows:
    """One keyed list for each distinct key: its count, then its values."""

class TallyMerger:
    def add(self, keyed: Rows) -> Rows: ...
    def finish(self) -> Rows: ...

def print_tally(batch: int, drop_remainder: bool, as_json: bool) -> Converter: ...
