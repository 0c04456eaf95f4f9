"""Image files to pixels, refusing any that are cut or damaged."""

import io
import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageSequence, JpegImagePlugin

from dscli.formats.images import MOST_PIXELS, SUFFIXES, BadImage

_DAMAGE = ("Corrupt JPEG data", "Premature end")
_SURPLUS = "extraneous bytes"
_TURNS = dict(
    enumerate(
        (
            Image.Transpose.FLIP_LEFT_RIGHT,
            Image.Transpose.ROTATE_180,
            Image.Transpose.FLIP_TOP_BOTTOM,
            Image.Transpose.TRANSPOSE,
            Image.Transpose.ROTATE_270,
            Image.Transpose.TRANSVERSE,
            Image.Transpose.ROTATE_90,
        ),
        2,
    )
)
"""By EXIF orientation."""

# Pillow's own limit is a global, and lower than ours. It warns of flaws in metadata, too.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS)
warnings.filterwarnings("ignore", module=r"PIL\.(Image|\w+Plugin)$")


@contextmanager
def _judging() -> Iterator[None]:
    try:
        yield
    except (BadImage, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise BadImage(f"has more than {MOST_PIXELS:,} pixels, which is the limit") from None
    except Exception as error:  # Pillow's decoders raise many classes
        raise BadImage(f"is cut or damaged: {error}") from None


def _open(content: bytes) -> Image.Image:
    if not content:
        raise BadImage("is empty")
    if content[4:12] in (b"ftypheic", b"ftypheix") and "HEIF" not in Image.OPEN:
        raise BadImage("is HEIC, which Pillow cannot decode; convert it to JPEG first")
    # Other kinds stay closed: Pillow would hand EPS to Ghostscript.
    kinds = (
        [JpegImagePlugin.JpegImageFile.format]
        if content.startswith(b"\xff\xd8")
        else _known_kinds()
    )
    # Image.open would warn of a size that we refuse, and only a global could silence it.
    for factory, accepts in (Image.OPEN[kind] for kind in kinds):
        if not accepts or accepts(content[:16]) is True:
            with suppress(SyntaxError, IndexError, TypeError, struct.error):
                return factory(io.BytesIO(content), "")
    raise BadImage("is of no known kind, or its start is damaged")


def _known_kinds() -> list[str]:
    Image.init()
    return [kind for kind in SUFFIXES if kind in Image.OPEN]


class ImageFile:
    """Making one reads only the header. Everything raises BadImage."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        with _judging():
            self._image = _open(content)
        if math.prod(self._image.size) > MOST_PIXELS:
            width, height = self._image.size
            raise BadImage(f"has {height}x{width} pixels, and the limit is {MOST_PIXELS:,}")
        self.kind = "JPEG" if self._image.format == "MPO" else str(self._image.format)
        self.is_cmyk = self._image.mode == "CMYK"

    @property
    def turn(self) -> Image.Transpose | None:
        """What EXIF asks of the pixels."""
        try:
            return _TURNS.get(self._image.getexif().get(ExifTags.Base.Orientation, 1))
        except Exception:  # viewers show it as it is stored, too
            return None

    def verify(self) -> None:
        """Decodes all of it."""
        with _judging():
            if self.kind == "JPEG" and self._jpeg(1, pedantic=True):
                return
            self._verify_checksums()
            frames = [self._image] if self.kind == "JPEG" else ImageSequence.Iterator(self._image)
            for frame in frames:
                frame.load()

    def upright(self, least: int) -> tuple[Image.Image, tuple[int, int]]:
        """The first frame, and its whole size. A JPEG may come reduced, to sides of `least`."""
        with _judging():
            size = self._image.size
            if not (pixels := self._jpeg(least, pedantic=False) if self.kind == "JPEG" else None):
                self._verify_checksums()
                self._image.load()  # which turns a TIFF, and forgets its orientation
                pixels, size = self._image, self._image.size
            if (turn := self.turn) is None:
                return pixels, size
            turned = pixels.transpose(turn)
            return turned, size if turned.size == pixels.size else (size[1], size[0])

    def _verify_checksums(self) -> None:
        if self.kind == "PNG":
            _open(self._content).verify()

    def _jpeg(self, least: int, pedantic: bool) -> Image.Image | None:
        """Pillow paints damaged data grey. None leaves an unusual JPEG to it."""
        try:
            rows = simplejpeg.decode_jpeg(self._content, "RGB", min_height=least, min_width=least)
        except ValueError as error:
            is_surplus = _SURPLUS in str(error)  # some cameras pad, but so does damage
            if any(each in str(error) for each in _DAMAGE) and (pedantic or not is_surplus):
                raise
            return None
        return None if self.is_cmyk else Image.fromarray(rows)


def as_rgb(image: Image.Image) -> Image.Image:
    """RGB or grey, with what is transparent on white."""
    if image.mode == "F" or (image.mode == "I" and not _fits_16_bits(image)):
        raise BadImage("has samples of 32 bits, whose range is not known")
    if image.mode.startswith("I"):  # `convert` would clip them to white
        samples = np.asarray(image)
        samples = np.where(samples == image.info.get("transparency", -1), 0xFFFF, samples)
        return Image.fromarray((samples >> 8).astype(np.uint8))
    with _judging():
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
        return image if image.mode in ("RGB", "L") else image.convert("RGB")


def _fits_16_bits(image: Image.Image) -> bool:
    samples = np.asarray(image)
    return bool(samples.min() >= 0 and samples.max() <= 0xFFFF)
