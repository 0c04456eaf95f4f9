"""What the start of an image file says of its pixels, and a PNG's frame. It needs no extra."""

import re
import struct
import zlib
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from dscli import kernel
from dscli.formats.images.naming import files_in, image_name
from dscli.kernel import Rows

_STARTS = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n....IHDR.{13}",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM....\0\0\0\0",
    "WEBP": rb"RIFF....WEBP",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "PPM": rb"P[1-6f]\s",
    "JPEG2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "AVIF": rb"....ftypavi[fs]",
    "HEIF": rb"....ftyp(?:hei[cx]|mif1)",
}
_START = re.compile(
    b"|".join(b"(?P<%b>%b)" % (kind.encode(), start) for kind, start in _STARTS.items()), re.DOTALL
)
START_OF_SCAN = 0xDA
_PNG_CHANNELS = {0: 1, 4: 4, 6: 4}
_PNG_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


class Form(NamedTuple):
    kind: str
    dtype: str = "uint8"
    channels: int = 3
    """1 for grey, 4 with alpha, or 3. These and the dtype are read only of a JPEG or PNG."""


def form_of(content: bytes) -> Form | None:
    if not (found := _START.match(content)):
        return None
    if (kind := str(found.lastgroup)) == "PNG":
        dtype = "uint16" if content[24] == 16 else "uint8"
        return Form(kind, dtype, _PNG_CHANNELS.get(content[25], 3))
    return Form(kind, channels=1 if kind == "JPEG" and _is_grey_jpeg(content) else 3)


def jpeg_markers(content: bytes) -> Iterator[tuple[int, int]]:
    """Each marker and its place, up to that of the first scan, or to any damage."""
    at, marker = 2, 0
    while marker != START_OF_SCAN and len(content) > at + 9 and content[at] == 0xFF:
        yield (marker := content[at + 1]), at
        at += 1 if marker == 0xFF else 2 + int.from_bytes(content[at + 2 : at + 4], "big")


def _is_grey_jpeg(content: bytes) -> bool:
    for marker, at in jpeg_markers(content):
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):
            return content[at + 9] == 1
    return False


def png_file(shape: tuple[int, ...], bits: int, lines: bytes) -> bytes:
    """Of pixels of this height, width and channels. Each line starts with its filter's number."""
    height, width, channels = shape
    header = struct.pack(">IIBBBBB", width, height, bits, _PNG_COLOUR_TYPES[channels], 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(f">I4s{len(data)}sI", len(data), name, data, zlib.crc32(name + data))
        for name, data in ((b"IHDR", header), (b"IDAT", zlib.compress(lines)), (b"IEND", b""))
    )


def add_forms(seen: dict[str, dict[Form, str]], values: Rows) -> None:
    """To the forms `seen` in each of these fields, each with the name of an image that has it."""
    for at, record in enumerate(kernel.to_python(kernel.keep_fields(seen)(values))):
        for path, content in files_in(record):
            form = form_of(content.encode() if isinstance(content, str) else content)
            if form and path in seen and form not in seen[path]:
                seen[path][form] = image_name(values[at : at + 1], path)


def common_channels(forms: Iterable[Form]) -> int:
    """Grey among colour decodes as RGB, and a JPEG cannot decode with alpha."""
    found = {form.channels for form in forms}
    return found.pop() if len(found) == 1 else 3


def common_dtype(forms: Collection[Form]) -> str | None:
    found = {form.dtype for form in forms} or {"uint8"}
    return found.pop() if len(found) == 1 else None
