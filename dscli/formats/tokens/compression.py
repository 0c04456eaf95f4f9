"""Tokens are any bytes at all, so two that look like a compression's mark prove nothing."""

from dscli.storage.compression import SUFFIXES, CompressionError, detect, split_suffix
from dscli.storage.source import ChunkFile, Source

_PROOF_BYTES = 1 << 16
_LONG_MARKS = (b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ\0", b"BZh")


def find_compression(source: Source) -> None:
    source.compression = None
    head, suffix = source.head(12), split_suffix(source.name)[1]
    source.compression = detect(head) or SUFFIXES.get(suffix.lower())
    is_sure = suffix or head.startswith(_LONG_MARKS)
    if source.compression and not is_sure and not _decompresses(source):
        source.compression = None


def _decompresses(source: Source) -> bool:
    try:
        ChunkFile(source.peek()).read_view(_PROOF_BYTES)
    except CompressionError:
        return False
    return True
