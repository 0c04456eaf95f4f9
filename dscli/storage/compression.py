"""gzip, zlib, zstd, xz and bzip2, as streams."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from dscli.kernel import Buffer
from dscli.runtime.errors import DataError
from dscli.runtime.settings import BATCH_BYTES
from dscli.storage.base import Output

SUFFIXES = {".gz": "gzip", ".zz": "zlib", ".zst": "zstd", ".xz": "xz", ".bz2": "bzip2"}
MAGICS = {
    "gzip": b"\x1f\x8b",
    "zlib": b"\x78",
    "zstd": b"\x28\xb5\x2f\xfd",
    "xz": b"\xfd7zXZ\0",
    "bzip2": b"BZh",
}

_BZIP2_FIRST_MARKS = (b"1AY&SY", b"\x17rE8P\x90")  # of a block, and of the end
_DETECTED_BY = {"xz": 6, "bzip2": 10}
"""How many bytes `detect` needs, if more than 4."""
_MAY_END_IN_ZEROS = ("gzip", "xz", "bzip2")  # as their own tools allow
_LONGEST_ZSTD_WINDOW = 31  # zstd --long=31
_XZ_PRESET = 1  # 9 MB for each open output; the default takes 94
_FIRST_STEP = 1 << 10
_GZIP_HEADER_CRC, _GZIP_EXTRA, _GZIP_NAME, _GZIP_COMMENT = 2, 4, 8, 16


class CompressionError(DataError):
    """The format's reader adds the place, which only it knows."""


def garbled(cause: str, file: str) -> CompressionError:
    error = CompressionError(cause, file=file)
    error.garbled = True
    return error


def detect(head: bytes) -> str | None:
    for method in ("gzip", "xz"):
        if head.startswith(MAGICS[method]):
            return method
    if head.startswith(MAGICS["bzip2"]) and head[4:10] in _BZIP2_FIRST_MARKS:
        return "bzip2"
    is_skippable_frame = head[1:4] == b"\x2a\x4d\x18" and head[0] >> 4 == 5
    if head.startswith(MAGICS["zstd"]) or is_skippable_frame:
        return "zstd"
    is_zlib = head.startswith(MAGICS["zlib"]) and int.from_bytes(head[:2], "big") % 31 == 0
    return "zlib" if is_zlib else None


def split_suffix(name: str) -> tuple[str, str]:
    """A file name without its compression suffix, and that suffix."""
    stem, dot, last = name.rpartition(".")
    return (stem, dot + last) if dot + last.lower() in SUFFIXES else (name, "")


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def _decompressor(method: str) -> tuple[Callable[[], Any], Any]:
    """What makes a decompressor, and the exception that it raises."""
    if method == "zstd":
        zstd = _zstd()
        options = {zstd.DecompressionParameter.window_log_max: _LONGEST_ZSTD_WINDOW}
        return partial(zstd.ZstdDecompressor, options=options), zstd.ZstdError
    if method == "xz":
        import lzma

        return partial(lzma.LZMADecompressor, lzma.FORMAT_XZ), lzma.LZMAError
    if method == "bzip2":
        import bz2

        return bz2.BZ2Decompressor, OSError
    from isal import igzip_lib

    flag = igzip_lib.DECOMP_GZIP if method == "gzip" else igzip_lib.DECOMP_ZLIB
    return lambda: igzip_lib.IgzipDecompressor(flag), igzip_lib.IsalError


def _compressor(method: str) -> Any:
    if method == "zstd":
        zstd = _zstd()
        return zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1})
    if method == "xz":
        import lzma

        return lzma.LZMACompressor(preset=_XZ_PRESET)
    if method == "bzip2":
        import bz2

        return bz2.BZ2Compressor()
    from isal import isal_zlib

    return isal_zlib.compressobj(2, wbits=31 if method == "gzip" else 15)


def decompress(chunks: Iterable[bytes], method: str, size: int, name: str) -> Iterator[bytes]:
    """Reads every member in blocks of about `size`, and demands each one's trailer."""
    members = _Members(method, name)
    for chunk in chunks:
        # Appending to a compressed file line by line makes many tiny members, so blocks are joined.
        held: list[bytes] = []
        held_size = 0
        try:
            for block in members.feed(chunk, size):
                held.append(block)
                held_size += len(block)
                if held_size >= size // 2:
                    yield b"".join(held)
                    held, held_size = [], 0
        except CompressionError:
            if held:
                yield b"".join(held)
            raise
        if held:
            yield b"".join(held)
    members.finish()


class _Members:
    """Compressed streams, end to end."""

    def __init__(self, method: str, name: str) -> None:
        self._method = method
        self._name = name
        self._new_member, self._library_error = _decompressor(method)
        self._member: Any = None
        self._header = b""
        self._step = _FIRST_STEP
        self._zeros = 0

    def feed(self, chunk: bytes, size: int) -> Iterator[bytes]:
        data, self._header, at = self._header + chunk, b"", 0
        view = memoryview(data)
        while at < len(data) or (self._member and not self._member.needs_input):
            if not self._member and not data[at] and self._method in _MAY_END_IN_ZEROS:
                zeros = len(data) - at - len(data[at:].lstrip(b"\0"))
                self._zeros, at = self._zeros + zeros, at + zeros
                continue
            start = at
            if not self._member:
                # Zeros before a member may have replaced others, but xz's format has such padding.
                if self._zeros and (self._method != "xz" or self._zeros % 4):
                    raise self._stray()
                header_end = self._header_end(data, at)
                if header_end > len(data):
                    self._header = data[at:]
                    return
                self._member, self._step, at = self._new_member(), _FIRST_STEP, header_end
            # What follows a member's end is copied, so a young member is fed in small steps.
            if self._member.needs_input:
                at = min(at + self._step, len(data))
                self._step = min(4 * self._step, 64 * BATCH_BYTES)
            if block := self._decompress(view[start:at], size):
                yield block
            if self._member.eof:
                unused, self._member = self._member.unused_data, None
                if len(unused) <= at:
                    at -= len(unused)
                else:
                    data, at = unused + data[at:], 0
                    view = memoryview(data)

    def _header_end(self, data: bytes, at: int) -> int:
        """Past the end of `data` if more is needed: isal misreads a header that comes divided."""
        needed = _DETECTED_BY.get(self._method, 4)
        start = data[at : at + needed]
        if len(start) < needed:
            return at + needed
        if detect(start) != self._method:
            raise self._stray()
        if self._method != "gzip":
            return at
        flags, end = start[3], at + 10
        if flags & _GZIP_EXTRA:
            end += 2 + int.from_bytes(data[end : end + 2], "little")
        for text_flag in (_GZIP_NAME, _GZIP_COMMENT):
            if flags & text_flag:
                end = data.find(b"\0", end) + 1 or len(data) + 1
        if end - at > BATCH_BYTES:
            raise garbled("damaged gzip data (its header never ends)", self._name)
        return end + 2 * bool(flags & _GZIP_HEADER_CRC)

    def _decompress(self, data: memoryview, size: int) -> bytes:
        try:
            block: bytes = self._member.decompress(data, size)
        except self._library_error as error:
            cause = f"damaged {self._method} data ({error})"
            if "checksum" in str(error).lower():  # these libraries' errors have no code
                cause = f"{self._method} checksum mismatch"
            raise garbled(cause, self._name) from None
        except MemoryError:
            cause = f"the {self._method} data asks for a larger window than there is memory"
            raise CompressionError(cause, file=self._name) from None
        return block

    def _stray(self) -> CompressionError:
        cause = f"stray data after the end of the {self._method} stream"
        return CompressionError(cause, file=self._name)

    def finish(self) -> None:
        if self._header and self._header[0] != MAGICS[self._method][0]:
            raise self._stray()
        if self._member or self._header:
            raise CompressionError(f"{self._method} stream truncated", file=self._name)


class CompressedOutput(Output):
    """Compresses in fixed blocks, because isal's bytes change with the size of each write."""

    def __init__(self, output: Output, method: str) -> None:
        self.name: str = getattr(output, "name", "")
        self._output = output
        self._pending = bytearray()
        self._compressor = _compressor(method)

    def write(self, data: Buffer) -> None:
        self._pending += memoryview(data)
        whole = len(self._pending) // BATCH_BYTES * BATCH_BYTES
        with memoryview(self._pending) as view:
            for start in range(0, whole, BATCH_BYTES):
                self._output.write(self._compressor.compress(view[start : start + BATCH_BYTES]))
        del self._pending[:whole]

    def close(self) -> None:
        self._output.write(self._compressor.compress(self._pending) + self._compressor.flush())
        self._output.close()
