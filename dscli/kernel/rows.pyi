from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from typing_extensions import Buffer

Origin: TypeAlias = tuple[int, int, int]
"""A source's number, a record's index in it, and its byte offset or line."""
Fit: TypeAlias = Literal["exact", "adopt", "cast"]

class Rows:
    """An immutable batch of byte strings, each of which knows where it came from."""

    def __len__(self) -> int: ...
    def __getitem__(self, where: slice) -> Rows:
        """A view, which keeps the whole batch alive."""
    @property
    def nbytes(self) -> int: ...
    @property
    def footprint(self) -> int:
        """The rows' bytes and their bookkeeping."""
    def of_part(self, part: int) -> Rows: ...
    def copy(self) -> Rows: ...
    def count_within(self, limit: int, overhead: int = 0) -> int:
        """How many leading rows fit in `limit` bytes, each counted `overhead` larger."""
    def origin(self, position: int) -> Origin: ...
    def count_by_source(self) -> dict[int, int]: ...
    def to_list(self) -> list[bytes]: ...
    def joined(self) -> memoryview: ...
    def packed(self) -> memoryview:
        """The rows with their origins, for `unpack` in this same version."""

class Fault(Exception):
    code: int
    message: str
    field: str
    origin: Origin
    sound: Rows
    """What was made before the fault."""

class Converter:
    """Turns each row into one other. It may be called from several threads at once."""

    def __call__(self, rows: Rows) -> Rows: ...
    def then(self, following: Converter) -> Converter:
        """Both in one pass, with no batch in between."""

IDENTITY: Converter

class Node:
    """A node of a type tree; `cpp/node.hpp` explains the attributes."""

    def __init__(
        self,
        kind: str,
        *,
        name: str = ...,
        path: str = ...,
        children: Sequence[Node] = ...,
        length: int = ...,
        optional: bool = ...,
        open: bool = ...,
        fit: Fit = ...,
        json_as_text: bool = ...,
        any_shape: bool = ...,
        any_bytes: bool = ...,
        encoding: str = ...,
        ragged_rank: int = ...,
        cell_rank: int = ...,
        with_shape: bool = ...,
        offset: int = ...,
        width: int = ...,
        swapped: bool = ...,
        zero_padded: bool = ...,
    ) -> None: ...

def keep_freed_memory() -> None:
    """Has the allocator reuse batch-sized blocks, for the whole process: page faults are slow."""

def release_freed_memory() -> None: ...
def unpack(packed: Buffer) -> Rows: ...
def join(batches: list[Rows]) -> Rows: ...
def join_across(inputs: list[Rows]) -> Rows:
    """Row i of the result is row i of every input, end to end."""

def from_list(items: Iterable[bytes], source: int = 0, first_index: int = 0) -> Rows: ...
def from_fixed(
    data: Buffer, width: int, count: int, source: int, first_index: int, position: int
) -> Rows: ...
def from_offsets(data: Buffer, offsets: Buffer, source: int, first_index: int) -> Rows: ...
def offsets_of(rows: Rows) -> memoryview:
    """The int64 offsets of the rows within `rows.joined()`."""
