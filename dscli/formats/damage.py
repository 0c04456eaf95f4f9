"""Reading on after damage: what the formats that can do so share."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.runtime.errors import DataError, DscliError
from dscli.runtime.origins import error_at
from dscli.storage.compression import CompressionError


class Damage(NamedTuple):
    """Bytes that hold no sound record. Offsets count decompressed bytes."""

    error: DscliError
    start: int | None = None
    stop: int | None = None
    """None if nothing after `start` could be read."""


OnDamage = Callable[[Damage], None]


class SoundChunks:
    """Chunks that end quietly where their compression is damaged."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self.size = 0
        self.error: CompressionError | None = None

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._chunks:
                self.size += len(chunk)
                yield chunk
        except CompressionError as error:
            self.error = error


def salvaged(salvager: "kernel.Salvager", plain: Iterator[bytes], lost: OnDamage) -> Batches:
    chunks = SoundChunks(plain)

    def feed(chunk: bytes, last: bool = False) -> Batches:
        rows, gaps = salvager.feed(chunk, last, cut=chunks.error is not None)
        for origin, start, stop, cause in gaps:
            lost(Damage(error_at(DataError, origin, cause), start, stop))
        if rows:
            yield rows

    for chunk in chunks:
        yield from feed(chunk)
    yield from feed(b"", last=True)
    if chunks.error:
        error = error_at(DataError, salvager.origin, chunks.error.cause)
        error.garbled = chunks.error.garbled
        lost(Damage(error, chunks.size))
