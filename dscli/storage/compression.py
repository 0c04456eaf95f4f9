"""gzip, zlib and zstd, as streams."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from dscli.core.errors import DataError
from dscli.core.settings import BATCH_BYTES
from dscli.storage.store import Output

if TYPE_CHECKING:
    from typing_extensions import Buffer

SUFFIXES = {".gz": "gzip", ".zz": "zlib", ".zst": "zstd"}


class CompressionError(DataError):
    """The format's reader adds the place, which only it knows."""


def detect(head: bytes) -> str | None:
    if head.startswith(b"\x1f\x8b"):
        return "gzip"
    is_skippable_frame = head[1:4] == b"\x2a\x4d\x18" and head[0] >> 4 == 5
    if head.startswith(b"\x28\xb5\x2f\xfd") or is_skippable_frame:
        return "zstd"
    if head.startswith(b"\x78") and len(head) > 1 and int.from_bytes(head[:2], "big") % 31 == 0:
        return "zlib"
    return None


def split_suffix(name: str) -> tuple[str, str]:
    """A file name without its compression suffix, and that suffix."""
    for suffix in SUFFIXES:
        if name.lower().endswith(suffix):
            return name[: -len(suffix)], name[-len(suffix) :]
    return name, ""


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def _decompressor(codec: str) -> tuple[Callable[[], Any], type[Exception]]:
    if codec == "zstd":
        return _zstd().ZstdDecompressor, _zstd().ZstdError
    from isal import igzip_lib

    flag = igzip_lib.DECOMP_GZIP if codec == "gzip" else igzip_lib.DECOMP_ZLIB
    return lambda: igzip_lib.IgzipDecompressor(flag), igzip_lib.IsalError


def decompress(chunks: Iterable[bytes], codec: str, size: int, name: str) -> Iterator[bytes]:
    """Reads every member in pieces of at most `size`, and demands each one's trailer."""
    new_member, library_error = _decompressor(codec)
    member = None
    members = 0
    try:
        for chunk in chunks:
            while chunk or (member and not member.needs_input):
                member = member or new_member()
                if piece := member.decompress(chunk, size):
                    yield piece
                chunk = b""
                if member.eof:
                    chunk, member = member.unused_data, None
                    members += 1
    except library_error as error:
        detail = str(error).lower()
        if "checksum" in detail:
            cause = f"{codec} checksum mismatch"
        elif members and ("wrapper" in detail or "frame descriptor" in detail):
            cause = f"stray data after the end of the {codec} stream"
        else:
            cause = f"damaged {codec} data ({error})"
        raise CompressionError(cause, file=name) from None
    if member:
        raise CompressionError(f"{codec} stream truncated", file=name)


class CompressedOutput:
    """Compresses in fixed blocks, because isal's bytes change with the size of each write."""

    can_patch = False

    def __init__(self, output: Output, codec: str) -> None:
        self._output = output
        self._pending = bytearray()
        if codec == "zstd":
            zstd = _zstd()
            self._compressor = zstd.ZstdCompressor(
                options={zstd.CompressionParameter.checksum_flag: 1}
            )
        else:
            from isal import isal_zlib

            self._compressor = isal_zlib.compressobj(2, wbits=31 if codec == "gzip" else 15)

    def write(self, data: "Buffer") -> None:
        self._pending += memoryview(data)
        whole = len(self._pending) // BATCH_BYTES * BATCH_BYTES
        with memoryview(self._pending) as view:
            for start in range(0, whole, BATCH_BYTES):
                self._output.write(self._compressor.compress(view[start : start + BATCH_BYTES]))
        del self._pending[:whole]

    def patch_start(self, data: bytes) -> None:
        raise NotImplementedError("compressed output cannot be patched")

    def close(self) -> None:
        self._output.write(self._compressor.compress(self._pending) + self._compressor.flush())
        self._output.close()
