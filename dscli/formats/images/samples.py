"""An image's samples: in their own depth and channels, or as RGB of 8 bits."""

from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from dscli.formats.images import BadImage, UnfitImage
from dscli.formats.images.decoding import ImageFile, judging
from dscli.formats.images.headers import png_file

Deep: TypeAlias = "np.ndarray[Any, np.dtype[np.uint16]]"
"""Height by width by channels, from 0 for black to 65,535 for white."""

_WHITE = 0xFFFF


def deep_samples(file: ImageFile, image: Image.Image) -> "Deep | None":
    """Of the upright `image`, if it has more than 8 bits and Pillow can be made to give them."""
    if file.is_signed:
        raise BadImage(f"has signed samples of {file.bits} bits, whose black and white are unknown")
    if file.bits > 16:
        raise BadImage(f"has samples of {file.bits} bits, whose range is not known")
    if file.bits <= 8:
        return None
    if image.mode.startswith("I"):
        samples = np.asarray(image).astype(np.uint16)[..., None]
        if file.kind == "TIFF":  # Pillow gives these as they are stored
            white = 2**file.bits - 1
            levels = samples.astype(np.uint32)
            levels = white - levels if file.is_inverted else levels
            samples = ((levels * _WHITE + white // 2) // white).astype(np.uint16)
    elif low := file.low_bytes():
        samples = np.asarray(image).astype(np.uint16) * np.uint16(256)
        if file.is_grey_with_alpha:
            samples = samples[..., ::3] | np.asarray(low)[..., 1::2]
        else:
            samples |= np.asarray(low)
    else:
        return None
    if (clear := image.info.get("transparency")) is not None:
        alpha = (samples != clear).any(axis=2, keepdims=True) * np.uint16(_WHITE)
        samples = np.concatenate([samples, alpha], axis=2)
    return samples


def as_image(samples: "np.ndarray[Any, Any]") -> Image.Image:
    return Image.fromarray(samples[..., 0] if samples.shape[2:] == (1,) else samples)


def in_8_bits(samples: Deep, bits: int) -> Image.Image:
    """A scanner's 12 bits are often stored as 16, with nothing to say where white is."""
    most = int(samples[..., : 1 if samples.shape[2] < 3 else 3].max())
    if bits == 16 and 0 < most < 1 << 14:
        raise UnfitImage(
            f"uses only {most.bit_length()} of its 16 bits, so 8 bits would leave it nearly black; "
            "--output-type png keeps its depth"
        )
    return as_image((samples >> 8).astype(np.uint8))


def with_own_channels(image: Image.Image) -> Image.Image:
    """Grey or RGB, with an alpha channel if anything can be transparent."""
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    mode += "A" * image.has_transparency_data
    with judging():
        return image if image.mode == mode else image.convert(mode)


def on_white(image: Image.Image) -> Image.Image:
    """RGB or grey, with what is transparent on white."""
    if (image := with_own_channels(image)).mode in ("RGB", "L"):
        return image
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def deep_png(samples: Deep) -> bytes:
    """Pillow writes only grey in 16 bits."""
    rows = np.ascontiguousarray(samples, ">u2").reshape(len(samples), -1).view(np.uint8)
    # Filter 2 stores each byte less the one above it.
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.zeros_like(rows[:1])), 0, 2, axis=1)
    return png_file(samples.shape, 16, filtered.tobytes())
