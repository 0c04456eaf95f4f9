"""The hot loops, in C++. docs/kernel.md explains the folders and the forms of rows."""

from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

from dscli.kernel._native import *  # noqa: F403
from dscli.kernel._native import Rows

Origin: TypeAlias = tuple[int, int, int]
"""A source's number, a record's index in it, and its byte offset or line."""
Buffer: TypeAlias = bytes | bytearray | memoryview
Fit: TypeAlias = Literal["exact", "adopt", "cast"]


class Fault(Exception):
    """A record that the kernel refuses. `sound` is what was made before it."""

    def __init__(self, code: int, message: str, field: str, origin: Origin, sound: Rows) -> None:
        super().__init__(message)
        self.code, self.message, self.field = code, message, field
        self.origin, self.sound = origin, sound


if TYPE_CHECKING:

    class PadRule(Protocol):
        """`records/pad.hpp` explains the attributes."""

        path: str
        skip: bool
        named: bool
        length: int
        shape: tuple[int, ...]
        filler: bytes
        sample: bytes
