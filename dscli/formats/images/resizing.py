"""Gives one image another size."""

import io
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from dscli.formats.images import LONGEST_JPEG, MOST_PIXELS, BadImage, UnfitImage
from dscli.formats.images.decoding import ImageFile
from dscli.formats.images.masks import looks_like_mask
from dscli.formats.images.samples import (
    Deep,
    as_image,
    deep_png,
    deep_samples,
    in_8_bits,
    on_white,
    with_own_channels,
)

Size: TypeAlias = tuple[int, int]
"""Width and height."""
_Box: TypeAlias = tuple[float, float, float, float]


class Resized(NamedTuple):
    value: Any
    old_size: Size
    """Upright."""
    size: Size
    channels: int
    old_kind: str | None
    kind: str | None
    """None for an array."""
    is_cropped: bool
    is_turned: bool
    is_mask: bool


@dataclass(frozen=True)
class Resizer:
    size: tuple[int, ...]
    """The shorter side, or the height and width."""
    output_type: str | None
    """None is JPEG for what was lossy, and else PNG."""
    quality: int
    has_masks: bool = False

    def __call__(self, source: bytes | np.ndarray[Any, Any], is_hinted: bool = False) -> Resized:
        """`is_hinted`: its name suggests a mask."""
        file = deep = None
        if isinstance(source, bytes):
            file = ImageFile(source)
            if not self.output_type and file.has_more_frames():
                raise UnfitImage("has several frames; --output-type png or jpeg takes the first")
            image, whole = file.upright(MOST_PIXELS if self.has_masks else max(self.size))
            deep = deep_samples(file, image)
        else:
            image = as_image(source)
            whole = image.size
        is_lossy = bool(file and file.is_lossy and not self.has_masks)
        output = self.output_type or ("jpeg" if is_lossy else "png")
        if output == "png" and file and file.bits > 8 and deep is None:
            raise UnfitImage(
                f"has colours of {file.bits} bits, which resize keeps only from a PNG or a plain "
                "TIFF; --output-type jpeg or array gives 8 bits"
            )
        is_mask = self.has_masks or (
            not is_lossy
            and output != "jpeg"
            and looks_like_mask(image if deep is None else deep, is_hinted)
        )
        size, box = self._placement(whole, image.size, output)
        if deep is not None and output == "png":
            value, channels = deep_png(_scaled(deep, size, box, is_mask)), deep.shape[2]
        else:
            if file and deep is not None:
                image = _ids_in_8_bits(deep) if self.has_masks else in_8_bits(deep, file.bits)
            value, channels = self._encoded(self._small(image, size, box, output, is_mask), output)
        return Resized(
            value,
            whole,
            size,
            channels,
            old_kind=file.kind if file else None,
            kind=None if output == "array" else output.upper(),
            is_cropped=bool(box and max(box[:2]) > 1e-6),
            is_turned=bool(file and file.is_turned),
            is_mask=is_mask,
        )

    def _small(
        self, image: Image.Image, size: Size, box: _Box | None, output: str, is_mask: bool
    ) -> Image.Image:
        method = Image.Resampling.NEAREST if is_mask else Image.Resampling.BICUBIC
        if output == "png":
            is_kept = is_mask and image.mode in ("1", "L", "P", "RGB")
            return (image if is_kept else with_own_channels(image)).resize(size, method, box)
        if self.has_masks and image.mode == "P":  # its ids, and not their colours
            image = Image.fromarray(np.asarray(image))
        small = on_white(image).resize(size, method, box)
        return small if small.mode == "RGB" else small.convert("RGB")

    def _encoded(self, small: Image.Image, output: str) -> tuple[Any, int]:
        if output == "array":
            return np.asarray(small), 3
        content = io.BytesIO()
        small.info = {key: each for key, each in small.info.items() if key == "transparency"}
        small.save(content, output, quality=self.quality)
        return content.getvalue(), len(small.getbands())

    def _placement(self, whole: Size, decoded: Size, output: str) -> tuple[Size, _Box | None]:
        """The size of the result, and the part of the decoded pixels that it shows."""
        if len(self.size) == 1:
            width, height = (round(side * self.size[0] / min(whole)) for side in whole)
            is_too_long = output == "jpeg" and max(width, height) > LONGEST_JPEG
            if is_too_long or width * height > MOST_PIXELS:
                raise BadImage(f"would have {height}x{width} pixels; --size HxW crops it")
            return (width, height), None
        height, width = self.size
        scale = max(width / whole[0], height / whole[1])
        across, down = (
            max(0, 1 - side / scale / full) / 2 * pixels
            for side, full, pixels in zip((width, height), whole, decoded, strict=True)
        )
        return (width, height), (across, down, decoded[0] - across, decoded[1] - down)


def _scaled(samples: Deep, size: Size, box: _Box | None, is_mask: bool) -> Deep:
    method = Image.Resampling.NEAREST if is_mask else Image.Resampling.BICUBIC
    bands = (Image.fromarray(band.astype(np.float32)) for band in samples.transpose(2, 0, 1))
    small = np.stack([np.asarray(band.resize(size, method, box)) for band in bands], axis=2)
    result: Deep = small.round().clip(0, 0xFFFF).astype(np.uint16)
    return result


def _ids_in_8_bits(samples: Deep) -> Image.Image:
    if samples.max() > 0xFF:
        raise UnfitImage("is a mask with ids beyond 8 bits; --output-type png keeps them")
    return as_image(samples.astype(np.uint8))
