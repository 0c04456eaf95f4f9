"""Recognises images, audio and tensors by their first bytes, and reads their headers."""

import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from dscli.kernel import describe_tensor

TENSOR_PROTO = "TensorProto"
_MOST_SEGMENTS = 256


class Blob(NamedTuple):
    kind: str
    media_type: str
    size: int
    detail: str | None
    """An image's width and height, a sound's rate and channels, or a tensor's type."""


def as_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


def recognise(value: object) -> Blob | None:
    # A silent WAV can be valid UTF-8, and a sentence can start with "GIF89a".
    if isinstance(value, str) and ("\0" in value[:64] or value.startswith("\b")):
        value = value.encode()
    if not isinstance(value, bytes) or not _NOT_TEXT.search(value, 0, 64):
        return None
    if value.startswith(b"\b") and (tensor := describe_tensor(value)):  # its dtype comes first
        return Blob(TENSOR_PROTO, "", len(value), tensor)
    for kind, media_type, signature, read_header in _KINDS:
        if signature.match(value):
            try:
                detail = read_header(value)
            except (struct.error, IndexError):
                detail = None
            # Random bytes start like an MP3 too often to take the signature's word for it.
            return Blob(kind, media_type, len(value), detail) if detail or kind != "MP3" else None
    return None


def _picture(width: int, height: int) -> str:
    return f"{width}\N{MULTIPLICATION SIGN}{height}"


def _sound(rate: int, channels: int) -> str:
    layout = {1: "mono", 2: "stereo"}.get(channels, f"{channels} channels")
    return f"{rate / 1000:g} kHz {layout}"


def _jpeg(data: bytes) -> str | None:
    at = 2
    for _ in range(_MOST_SEGMENTS):
        if data[at] != 0xFF:
            break
        marker = data[at + 1]
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):
            height, width = struct.unpack_from(">HH", data, at + 5)
            return _picture(width, height)
        at += 1 if marker == 0xFF else 2 + struct.unpack_from(">H", data, at + 2)[0]
    return None


def _png(data: bytes) -> str | None:
    return _picture(*struct.unpack_from(">II", data, 16)) if data[12:16] == b"IHDR" else None


def _gif(data: bytes) -> str:
    return _picture(*struct.unpack_from("<HH", data, 6))


def _webp(data: bytes) -> str | None:
    chunk = data[12:16]
    if chunk == b"VP8 ":
        return _picture(*(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26)))
    if chunk == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return _picture((bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1)
    if chunk == b"VP8X":
        sides = struct.unpack_from("3s3s", data, 24)
        return _picture(*(int.from_bytes(side, "little") + 1 for side in sides))
    return None


def _wav(data: bytes) -> str | None:
    at = 12
    for _ in range(_MOST_SEGMENTS):
        name, size = struct.unpack_from("<4sI", data, at)
        if name == b"fmt ":
            channels, rate = struct.unpack_from("<HI", data, at + 10)
            return _sound(rate, channels)
        at += 8 + size + size % 2
    return None


def _flac(data: bytes) -> str:
    (bits,) = struct.unpack_from(">I", data, 18)
    return _sound(bits >> 12, (bits >> 9 & 7) + 1)


def _ogg(data: bytes) -> str | None:
    packet = 27 + data[26]
    if data.startswith(b"\x01vorbis", packet):
        channels, rate = struct.unpack_from("<BI", data, packet + 11)
        return _sound(rate, channels)
    return _sound(48000, data[packet + 9]) if data.startswith(b"OpusHead", packet) else None


_MPEG1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_MP3_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")


def _mp3(data: bytes) -> str | None:
    at = 0
    if data.startswith(b"ID3"):
        at = 10 + sum(byte << 7 * place for place, byte in enumerate(data[9:5:-1]))
    if not _MP3_FRAME.match(data, at):
        return None
    version, settings = data[at + 1] >> 3 & 3, data[at + 2]
    rate = (44100, 48000, 32000)[settings >> 2 & 3] // {3: 1, 2: 2, 0: 4}[version]
    kilobits = (_MPEG1_KILOBITS if version == 3 else _MPEG2_KILOBITS)[settings >> 4]
    size = (144_000 if version == 3 else 72_000) * kilobits // rate + (settings >> 1 & 1)
    is_sound = kilobits and (at or _MP3_FRAME.match(data, size))
    return _sound(rate, 1 if data[at + 3] >> 6 == 3 else 2) if is_sound else None


_NOT_TEXT = re.compile(rb"[\x00-\x08\xf5-\xff]|^\x89")
_KINDS: list[tuple[str, str, re.Pattern[bytes], Callable[[bytes], str | None]]] = [
    ("JPEG", "image/jpeg", re.compile(rb"\xff\xd8\xff"), _jpeg),
    ("PNG", "image/png", re.compile(rb"\x89PNG\r\n\x1a\n"), _png),
    ("GIF", "image/gif", re.compile(rb"GIF8[79]a"), _gif),
    ("WebP", "image/webp", re.compile(rb"RIFF....WEBP", re.DOTALL), _webp),
    ("WAV", "audio/wav", re.compile(rb"RIFF....WAVE", re.DOTALL), _wav),
    ("FLAC", "audio/flac", re.compile(rb"fLaC"), _flac),
    ("Ogg", "audio/ogg", re.compile(rb"OggS"), _ogg),
    ("MP3", "audio/mpeg", re.compile(rb"ID3|" + _MP3_FRAME.pattern), _mp3),
]
