"""Image files to pixels, refusing any that are cut or damaged."""

import io
import math
import re
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import simplejpeg
from PIL import ExifTags, Image, ImageSequence

from dscli.formats.images import MOST_PIXELS, SUFFIXES, BadImage
from dscli.formats.images.framing import Box, Pixels, Size, Turn
from dscli.formats.images.headers import START_OF_SCAN, jpeg_markers
from dscli.formats.images.pillow_globals import MOST_TEXT, own_settings
from dscli.kernel import crop_jpeg

_DAMAGE = ("Corrupt JPEG data", "Premature end")
_SURPLUS = "extraneous bytes"
_WHOLE = 0, 0
"""As the least size, it has the decoder reduce nothing."""
_CROP_SHARE, _CROP_PIXELS = 0.75, 15_000
"""Cropping costs as much as decoding the rest of this share of the pixels, and so many more."""
_APP1 = 0xE1
"""The segments of EXIF and XMP."""
_TURNS = {
    2: (Turn(False, True, False), Image.Transpose.FLIP_LEFT_RIGHT),
    3: (Turn(False, True, True), Image.Transpose.ROTATE_180),
    4: (Turn(False, False, True), Image.Transpose.FLIP_TOP_BOTTOM),
    5: (Turn(True, False, False), Image.Transpose.TRANSPOSE),
    6: (Turn(True, True, False), Image.Transpose.ROTATE_270),
    7: (Turn(True, True, True), Image.Transpose.TRANSVERSE),
    8: (Turn(True, False, True), Image.Transpose.ROTATE_90),
}
"""By EXIF orientation."""

_OTHER_BYTES = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_BITS, _PHOTOMETRIC, _PLANAR, _SAMPLE_FORMAT = 258, 262, 284, 339
"""TIFF's tags."""


@contextmanager
def judging() -> Iterator[None]:
    try:
        with own_settings():
            yield
    except (BadImage, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise BadImage(f"has more than {MOST_PIXELS:,} pixels, which is the limit") from None
    except Exception as error:  # Pillow's decoders raise many classes
        if "MAX_TEXT_" in str(error):
            raise BadImage(f"has more than {MOST_TEXT:,} bytes of text, the limit") from None
        raise BadImage(f"is cut or damaged: {error}") from None


def _open(content: bytes) -> Image.Image:
    if not content:
        raise BadImage("is empty")
    if content[4:12] in (b"ftypheic", b"ftypheix") and "HEIF" not in Image.OPEN:
        raise BadImage("is HEIC, which Pillow cannot decode; convert it to JPEG first")
    Image.init()
    # Other kinds stay closed: Pillow would hand EPS to Ghostscript.
    kinds = [kind for kind in SUFFIXES if kind in Image.OPEN]
    # Image.open would warn of a size that we refuse, and only a global could silence it.
    for factory, accepts in (Image.OPEN[kind] for kind in kinds):
        if not accepts or accepts(content[:16]) is True:
            with suppress(SyntaxError, IndexError, TypeError, struct.error):
                return factory(io.BytesIO(content), "")
    raise BadImage("is of no known kind, or its start is damaged")


class ImageFile:
    """Making one reads only the header. Everything raises BadImage."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        with judging():
            self._image = _open(content)
        if math.prod(self._image.size) > MOST_PIXELS:
            width, height = self._image.size
            raise BadImage(f"has {height}x{width} pixels, and the limit is {MOST_PIXELS:,}")
        self.kind = "JPEG" if self._image.format == "MPO" else str(self._image.format)
        self.is_cmyk = self._image.mode == "CMYK"
        self.size = self._image.size
        self._tags = getattr(self._image, "tag_v2", {})
        with judging():
            self.bits, self.is_signed = self._depth()
        self.is_inverted = self._tags.get(_PHOTOMETRIC) == 0
        self.is_grey_with_alpha = self.kind == "PNG" and content[25] == 4
        self._orientation = self._read_orientation() if self.kind == "TIFF" else None

    def _depth(self) -> tuple[int, bool]:
        """The bits of a sample as it is stored, and whether it is signed."""
        image: Any = self._image
        if self.kind == "TIFF":
            return max(self._tags.get(_BITS, (1,))), 2 in self._tags.get(_SAMPLE_FORMAT, ())
        if self.kind == "JPEG2000":
            size = self._content[self._content.index(b"\xff\x4f\xff\x51") + 42]
            return (size & 0x7F) + 1, size > 0x7F
        if self.kind == "PPM":
            most = image.tile[0][3][-1]
            is_deep = image.mode == "I" or (isinstance(most, int) and most > 255)
            return 32 if image.mode == "F" else 16 if is_deep else 8, False
        return self._content[24] if self.kind == "PNG" else 8, False

    @property
    def is_lossy(self) -> bool:
        """And without transparency, so that a JPEG can stand for it."""
        if self.kind == "WEBP":
            at = 12  # past the chunks that may come before the pixels
            while self._content[at : at + 4] in (b"VP8X", b"ICCP"):
                at += 8 + (int.from_bytes(self._content[at + 4 : at + 8], "little") + 1 & ~1)
            return self._content[at : at + 4] == b"VP8 "
        return self.kind in ("JPEG", "AVIF", "HEIF") and not self._image.has_transparency_data

    def has_more_frames(self) -> bool:
        """A camera's second JPEG and a TIFF's smaller pages are previews."""
        with judging():
            if self.kind == "JPEG" or not getattr(self._image, "is_animated", False):
                return False
            other = _open(self._content)
            other.seek(1)
            return other.size == self.size

    @property
    def turn(self) -> Turn | None:
        """What EXIF asks of the pixels."""
        self._orientation = self._orientation or self._read_orientation()
        return _TURNS[self._orientation][0] if self._orientation in _TURNS else None

    def _read_orientation(self) -> int:
        try:
            with own_settings():
                found = self._image.getexif().get(ExifTags.Base.Orientation, 1)
                return int(found) if found in _TURNS else 1
        except Exception:  # viewers show it as it is stored, too
            return 1

    def verify(self) -> None:
        """Decodes all of it."""
        with judging():
            is_sound = (
                self.kind == "JPEG" and _decoded(self._content, (1, 1), pedantic=True) is not None
            )
            if is_sound and not self.is_cmyk:
                return
            self._verify_checksums()
            frames = [self._image] if self.kind == "JPEG" else ImageSequence.Iterator(self._image)
            for frame in frames:
                frame.load()

    def upright(self) -> Image.Image:
        """The first frame."""
        with judging():
            rows = _decoded(self._content, _WHOLE, pedantic=False) if self.kind == "JPEG" else None
            if rows is None or self._image.mode != "RGB":
                self._verify_checksums()
                self._image.load()  # which turns a TIFF, and forgets its orientation
                pixels = self._image
            else:
                pixels = Image.fromarray(rows)
            orientation = self._read_orientation()
            self._orientation = self._orientation or orientation
            return pixels.transpose(_TURNS[orientation][1]) if orientation in _TURNS else pixels

    def low_bytes(self) -> Image.Image | None:
        """Pillow keeps the high bytes of 16-bit colour. Told the other byte order, it gives these.

        Grey with alpha comes as all four of its bytes.
        """
        other = ImageFile(self._content)
        image: Any = other._image
        if self.kind not in ("PNG", "TIFF") or self._tags.get(_PLANAR, 1) != 1:
            return None
        for at, tile in enumerate(image.tile):
            mode, *rest = [tile[3]] if isinstance(tile[3], str) else tile[3]
            if not (self.is_grey_with_alpha or re.fullmatch(r"RGB[AX]?;16[BLN]", mode)):
                return None
            mode = "RGBA" if self.is_grey_with_alpha else mode[:-1] + _OTHER_BYTES[mode[-1]]
            image.tile[at] = tuple.__new__(type(tile), (*tile[:3], (mode, *rest) if rest else mode))
        return other.upright()

    def _verify_checksums(self) -> None:
        if self.kind == "PNG":
            _open(self._content).verify()


class Photo(NamedTuple):
    """A JPEG of grey or RGB. Pillow, which parses in Python, is asked only about its EXIF."""

    content: bytes
    size: Size
    """As it is stored."""
    turn: Turn | None

    @staticmethod
    def of(content: bytes) -> "Photo | None":
        if not content.startswith(b"\xff\xd8\xff"):
            return None
        try:
            height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
        except (ValueError, KeyError):
            return None
        if colours in ("CMYK", "YCCK") or height * width > MOST_PIXELS:
            return None
        markers = {marker for marker, _ in jpeg_markers(content)}
        is_bare = START_OF_SCAN in markers and _APP1 not in markers
        return Photo(content, (width, height), None if is_bare else ImageFile(content).turn)

    def around(self, box: Box, margin: float) -> "tuple[Photo, Box]":
        """A JPEG that holds the box and a margin, and where the box lies in it.

        A damaged one stays whole, wherever the damage is, for the decoder to refuse.
        """
        (width, height), more = self.size, math.ceil(margin) + 1
        left, top = max(0, int(box[0]) - more), max(0, int(box[1]) - more)
        right, bottom = min(width, int(box[2]) + more), min(height, int(box[3]) + more)
        repays = (right - left) * (bottom - top) + _CROP_PIXELS < _CROP_SHARE * width * height
        if not (cropped := repays and crop_jpeg(self.content, (left, top, right, bottom))):
            return self, box
        content, (left, top, right, bottom) = cropped
        part = Photo(content, (right - left, bottom - top), self.turn)
        return part, (box[0] - left, box[1] - top, box[2] - left, box[3] - top)

    def reduced(self, times: int) -> Pixels | None:
        """Its RGB, 1, 2, 4 or 8 times smaller. None if it is unusual."""
        width, height = (-(-side // times) for side in self.size) if times > 1 else _WHOLE
        return _decoded(self.content, (width, height), pedantic=False)


def _decoded(jpeg: bytes, least: Size, pedantic: bool) -> Pixels | None:
    """Pillow paints damaged data grey. None leaves an unusual JPEG to it."""
    try:
        rows: Pixels = simplejpeg.decode_jpeg(jpeg, "RGB", min_width=least[0], min_height=least[1])
    except ValueError as error:
        is_surplus = _SURPLUS in str(error)  # some cameras pad, but so does damage
        if any(each in str(error) for each in _DAMAGE) and (pedantic or not is_surplus):
            raise BadImage(f"is cut or damaged: {error}") from None
        return None
    return rows
