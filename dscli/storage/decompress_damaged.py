"""Decompresses all that can be had of a damaged file. A fast read drops its last chunk."""

import zlib
from collections.abc import Generator, Iterator
from contextlib import suppress

from dscli.storage.compression import CompressionError, garbled
from dscli.storage.source import ChunkFile, Source

_BLOCK = 1 << 14
_GZIP_START = b"\x1f\x8b\x08"
# Stands for the lost data, so that the blocks around it cannot join into a line that parses.
_HOLE = b"\0\n"
_ZEROS = "stray zeros after a gzip member"


class DamagedSource(Source):
    """If it `resumes`, it goes on at the next gzip member."""

    def _plain(self, stored: Iterator[bytes], size: int) -> Iterator[bytes]:
        if self.compression in ("gzip", "zlib"):
            return self._inflated(_Blocks(stored))
        return super()._plain(stored, _BLOCK)

    def _inflated(self, blocks: "_Blocks") -> Iterator[bytes]:
        while not blocks.at_end():
            error = yield from _member(blocks, str(self.compression), self.name)
            if error is None and self.compression == "gzip" and blocks.skip_zeros():
                error = None if blocks.at_end() else CompressionError(_ZEROS, file=self.name)
            if error is None:
                continue
            start = blocks.offset
            if not (self.resumes and self.compression == "gzip" and blocks.skip_to(_GZIP_START)):
                raise error
            self.settings.warn(
                f"{self.name}: {error.cause} near compressed byte {start}; going on with the gzip "
                f"member at byte {blocks.offset}. Records before it may be lost or altered"
            )
            yield _HOLE


class _Blocks:
    """Stored bytes, of which some may be put back."""

    def __init__(self, stored: Iterator[bytes]) -> None:
        self._file = ChunkFile(stored)
        self._back = b""

    @property
    def offset(self) -> int:
        return self._file.offset - len(self._back)

    def at_end(self) -> bool:
        return not self._back and self._file.at_end()

    def take(self) -> bytes:
        block, self._back = self._back or self._file.read(_BLOCK), b""
        return block

    def put_back(self, data: bytes) -> None:
        self._back = data + self._back

    def skip_zeros(self) -> bool:
        """Whether there were any."""
        start = self.offset
        while block := self.take():
            if rest := block.lstrip(b"\0"):
                self.put_back(rest)
                break
        return self.offset > start

    def skip_to(self, mark: bytes) -> bool:
        window = b""
        while block := self.take():
            window = window[1 - len(mark) :] + block
            if (at := window.find(mark)) >= 0:
                self.put_back(window[at:])
                return True
        return False


def _member(
    blocks: _Blocks, method: str, name: str
) -> Generator[bytes, None, CompressionError | None]:
    """Inflates one member, and returns what was wrong with it, if anything."""
    member = zlib.decompressobj(31 if method == "gzip" else 15)
    while not member.eof:
        if not (block := blocks.take()):
            return CompressionError(f"{method} stream truncated", file=name)
        before = member.copy()
        try:
            yield from filter(None, [member.decompress(block)])
        except zlib.error as error:
            plain, at = bytearray(), 0
            with suppress(zlib.error):
                for at in range(len(block)):
                    plain += before.decompress(block[at : at + 1])
            blocks.put_back(block[at + 1 :])
            yield from filter(None, [bytes(plain)])
            # zlib gives every such error the same code.
            is_checksum = "data check" in str(error) or "length check" in str(error)
            cause = f"{method} checksum mismatch" if is_checksum else f"damaged {method} data"
            return garbled(cause, name)
    blocks.put_back(member.unused_data)
    return None
