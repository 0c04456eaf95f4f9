"""As much of Thrift's compact protocol as it takes to find numbers in Parquet's metadata."""

from collections.abc import Iterator
from typing import Any, NamedTuple

TRUE = 1
_BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, LIST, _SET, STRUCT = 3, 4, 5, 6, 7, 8, 9, 10, 12


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


class Mark(NamedTuple):
    """A number that is not negative, and where it lies."""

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
        if kind in (_I16, _I32, _I64):
            start, value = self.at, self.varint() >> 1
            if isinstance(roles, str):
                self.marks.append(Mark(roles, start, self.at, value))
        elif kind == STRUCT:
            for number, inner in self.fields():
                self.skip(inner, roles.get(number) if isinstance(roles, dict) else None)
        elif kind in (LIST, _SET):
            count, inner = self.list_header()
            for _ in range(count):
                self.skip(max(inner, _BYTE), roles)  # here a bool takes a byte
        elif kind < _BYTE:  # a field's header holds a bool
            if isinstance(roles, str):
                self.marks.append(Mark(roles, self.at - 1, self.at, kind == TRUE))
        else:
            size = self.varint() if kind == _BINARY else {_BYTE: 1, _DOUBLE: 8}[kind]
            self.at += size
            if self.at > len(self._data):
                raise IndexError("a value passes the end")
