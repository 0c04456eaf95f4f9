"""As much of Thrift's compact protocol as it takes to find numbers in Parquet's metadata."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from dscli.kernel import skip_thrift

TRUE, LIST, STRUCT = 1, 9, 12


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def list_header(count: int) -> bytes:
    """Of so many structs."""
    return bytes([min(count, 15) << 4 | STRUCT]) + (varint(count) if count >= 15 else b"")


class Mark(NamedTuple):
    """A number, as a uint64, and where it lies."""

    role: str
    start: int
    stop: int
    value: int


class Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.at = 0
        self.marks: list[Mark] = []

    def _byte(self) -> int:
        self.at += 1
        return self._data[self.at - 1]

    def varint(self) -> int:
        number = shift = 0
        while (byte := self._byte()) > 127:
            number, shift = number | (byte & 127) << shift, shift + 7
        return number | byte << shift

    def fields(self) -> Iterator[tuple[int, int]]:
        """A struct's ids and types. The caller moves past each value."""
        number = 0
        while header := self._byte():
            number = number + (header >> 4) if header > 15 else self.varint() >> 1
            yield number, header & 15

    def list_header(self) -> tuple[int, int]:
        count, kind = divmod(self._byte(), 16)
        return self.varint() if count == 15 else count, kind

    def skip(self, kind: int, roles: Any = None) -> None:
        """Moves past a value, and marks the numbers in it that `roles` names, by nested ids."""
        wanted = dict(_paths(roles)) if roles else {}
        self.at, marks = skip_thrift(self._data, self.at, kind, list(wanted))
        names = list(wanted.values())
        self.marks += (
            Mark(names[path], *place) for path, *place in struct.iter_unpack("4Q", marks)
        )


def _paths(roles: Any, ids: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], str]]:
    if isinstance(roles, str):
        yield ids, roles
    else:
        for number, inner in roles.items():
            yield from _paths(inner, (*ids, number))
