from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from dscli.kernel.rows import Converter, Rows

class _PadRule(Protocol):
    """`cpp/padding.hpp` explains the attributes."""

    path: str
    skip: bool
    named: bool
    length: int
    shape: tuple[int, ...]
    filler: bytes
    sample: bytes

def set_field(path: str, compute: Converter) -> Converter: ...
def rename_fields(renames: dict[str, str]) -> Converter: ...
def pad_lists(rules: Iterable[_PadRule], filler: bytes, truncate: bool) -> Converter:
    """Pads a record of lists of lists, and adds the field F_length beside each."""

def convert_portion(step: Converter, rows: Rows, first: int, limit: int) -> Rows:
    """Converts rows from `first` on, until the results take `limit` bytes."""

def bucket_number(path: str, boundaries: Sequence[int]) -> Converter: ...

class Unbatcher:
    """`cpp/unbatching.hpp` explains the options. Without `length_paths`, padding stays."""

    def __init__(
        self, whole: Iterable[str], length_paths: Mapping[str, str] | None, restores_bare: bool
    ) -> None: ...
    def supply(self, values: Rows) -> None: ...
    def take(self, limit: int) -> Rows:
        """About `limit` bytes of records; nothing means that the supply is spent."""
