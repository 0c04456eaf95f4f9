"""Decompresses all that can be had of a damaged file. A fast read drops its last chunk."""

import zlib
from collections.abc import Generator, Iterator
from contextlib import suppress

from dscli.storage.compression import CompressionError, decompress
from dscli.storage.source import ChunkFile, Source

_PIECE = 1 << 14
_GZIP_START = b"\x1f\x8b\x08"
# Stands for the lost data, so that the pieces around it cannot join into a line that parses.
_HOLE = b"\0\n"


class DamagedSource(Source):
    resumes = True
    """Go on at the next gzip member. Only records that can be told from noise allow that."""

    def _plain(self, stored: Iterator[bytes], size: int) -> Iterator[bytes]:
        if self.compression == "zstd":
            return decompress(stored, "zstd", _PIECE, self.name)
        return self._inflated(_Pieces(stored)) if self.compression else stored

    def _inflated(self, pieces: "_Pieces") -> Iterator[bytes]:
        while not pieces.at_end():
            cause = yield from _member(pieces, str(self.compression))
            if cause is None:
                continue
            start = pieces.offset
            if not (self.resumes and self.compression == "gzip" and pieces.skip_to(_GZIP_START)):
                raise CompressionError(cause, file=self.name)
            self.settings.warn(
                f"{self.name}: {cause} near compressed byte {start}; going on with the gzip "
                f"member at byte {pieces.offset}. Records before it may be lost or altered"
            )
            yield _HOLE


class _Pieces:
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
        piece, self._back = self._back or self._file.read(_PIECE), b""
        return piece

    def put_back(self, data: bytes) -> None:
        self._back = data + self._back

    def skip_to(self, mark: bytes) -> bool:
        window = b""
        while piece := self.take():
            window = window[1 - len(mark) :] + piece
            if (at := window.find(mark)) >= 0:
                self.put_back(window[at:])
                return True
        return False


def _member(pieces: _Pieces, codec: str) -> Generator[bytes, None, str | None]:
    """Inflates one member, and returns what was wrong with it, if anything."""
    member = zlib.decompressobj(31 if codec == "gzip" else 15)
    while not member.eof:
        if not (piece := pieces.take()):
            return f"{codec} stream truncated"
        before = member.copy()
        try:
            yield from filter(None, [member.decompress(piece)])
        except zlib.error as error:
            plain, at = bytearray(), 0
            with suppress(zlib.error):
                for at in range(len(piece)):
                    plain += before.decompress(piece[at : at + 1])
            pieces.put_back(piece[at + 1 :])
            yield from filter(None, [bytes(plain)])
            is_checksum = "data check" in str(error) or "length check" in str(error)
            return f"{codec} checksum mismatch" if is_checksum else f"damaged {codec} data"
    pieces.put_back(member.unused_data)
    return None
