"""Gives one image another size."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from dscli.formats.images import LONGEST_JPEG, MOST_PIXELS, BadImage, UnfitImage
from dscli.formats.images.decoding import ImageFile, Photo
from dscli.formats.images.framing import Framing, Pixels, Placement, Size, Turn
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
from dscli.kernel import scale_pixels

_LEAST_REDUCED = 8
"""Below this side, the decoder's choice of scale cannot be told from the size."""


class Resized(NamedTuple):
    value: Any
    placement: Placement
    channels: int
    old_kind: str | None
    kind: str | None
    """None for an array."""
    turn: Turn | None
    is_mask: bool

    @property
    def old_size(self) -> Size:
        """Upright."""
        return self.placement.whole

    @property
    def size(self) -> Size:
        return self.placement.size


@dataclass(frozen=True)
class Resizer:
    framing: Framing
    output_type: str | None
    """None is JPEG for what was lossy, and else PNG."""
    quality: int
    has_masks: bool = False

    def __call__(
        self, source: bytes | Pixels, draws: list[float], is_hinted: Callable[[], bool]
    ) -> Resized:
        """`is_hinted`: whether its name suggests a mask."""
        file = deep = None
        if isinstance(source, bytes):
            photo = None if self.has_masks else Photo.of(source)
            if photo and (resized := self._photo(photo, draws)):
                return resized
            file = ImageFile(source)
            if not self.output_type and file.has_more_frames():
                raise UnfitImage("has several frames; --output-type png or jpeg takes the first")
            image = file.upright()
            deep = deep_samples(file, image)
        else:
            image = as_image(source)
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
            and looks_like_mask(image if deep is None else deep, is_hinted())
        )
        placement = self._placement(image.size, draws, output)
        if deep is not None and output == "png":
            value, channels = deep_png(_deep_part(deep, placement, is_mask)), deep.shape[2]
        else:
            if file and deep is not None:
                image = _ids_in_8_bits(deep) if self.has_masks else in_8_bits(deep, file.bits)
            small = self._small(image, placement, output, is_mask)
            channels = len(small.getbands())
            value = png_of(small) if output == "png" else self._encoded(np.asarray(small), output)
        kind, turn = (file.kind, file.turn) if file else (None, None)
        return Resized(value, placement, channels, kind, _kind(output), turn, is_mask)

    def _photo(self, file: Photo, draws: list[float]) -> Resized | None:
        """The quick way, for an ordinary JPEG. Only the result is turned upright."""
        output, turn = self.output_type or "jpeg", file.turn or Turn()
        placement = self._placement(turn.size(file.size), draws, output)
        left, top, right, bottom = box = turn.back.box(placement.box, placement.whole)
        width, height = turn.size(placement.scaled)
        spare = min(
            (right - left) / max(width, _LEAST_REDUCED),
            (bottom - top) / max(height, _LEAST_REDUCED),
        )
        times = next((each for each in (8, 4, 2) if each <= spare), 1)  # other scales are slower
        # The scaler blends two steps to each side, and the decoder the colours of two pixels.
        step = max((right - left) / width, (bottom - top) / height, times)
        file, (left, top, right, bottom) = file.around(box, 2 * step + 3 * times)
        if (pixels := file.reduced(times)) is None:
            return None
        mirrors = turn._replace(mirrors_x=turn.mirrors_x != placement.is_flipped).back[1:]
        box = left / times, top / times, right / times, bottom / times
        scaled = scale_pixels(pixels.data, pixels.shape[1], box, (width, height), mirrors)
        part = np.frombuffer(scaled, np.uint8).reshape(height, width, 3)
        value = self._encoded(placement.padded(Turn(turn.swaps).pixels(part)), output)
        return Resized(value, placement, 3, "JPEG", _kind(output), file.turn, False)

    def _small(
        self, image: Image.Image, placement: Placement, output: str, is_mask: bool
    ) -> Image.Image:
        if output == "png":
            is_kept = is_mask and image.mode in ("1", "L", "P", "RGB")
            return part_of(image if is_kept else with_own_channels(image), placement, is_mask)
        if self.has_masks and image.mode == "P":  # its ids, and not their colours
            image = Image.fromarray(np.asarray(image))
        small = part_of(on_white(image), placement, is_mask)
        return small if small.mode == "RGB" else small.convert("RGB")

    def _encoded(self, rgb: Pixels, output: str) -> Any:
        if output == "jpeg":
            return simplejpeg.encode_jpeg(
                np.ascontiguousarray(rgb), self.quality, colorsubsampling="420", fastdct=False
            )
        return rgb if output == "array" else png_of(Image.fromarray(rgb))

    def _placement(self, whole: Size, draws: list[float], output: str) -> Placement:
        placement = self.framing.placement(whole, draws)
        width, height = placement.size
        if (output == "jpeg" and max(width, height) > LONGEST_JPEG) or width * height > MOST_PIXELS:
            raise BadImage(f"would have {height}x{width} pixels; --size HxW crops it")
        return placement


def _kind(output: str) -> str | None:
    return None if output == "array" else output.upper()


def part_of(image: Image.Image, placement: Placement, is_mask: bool) -> Image.Image:
    method = Image.Resampling.NEAREST if is_mask else Image.Resampling.BICUBIC
    part = image.resize(placement.scaled, method, placement.box)
    if placement.is_flipped:
        part = part.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    if not placement.is_padded:
        return part
    (left, top), (width, height) = placement.corner, placement.size
    return part.crop((-left, -top, width - left, height - top))


def png_of(image: Image.Image) -> bytes:
    content = io.BytesIO()
    image.info = {key: each for key, each in image.info.items() if key == "transparency"}
    image.save(content, "PNG")
    return content.getvalue()


def _deep_part(samples: Deep, placement: Placement, is_mask: bool) -> Deep:
    bands = (Image.fromarray(band.astype(np.float32)) for band in samples.transpose(2, 0, 1))
    small = np.stack([np.asarray(part_of(band, placement, is_mask)) for band in bands], axis=2)
    result: Deep = small.round().clip(0, 0xFFFF).astype(np.uint16)
    return result


def _ids_in_8_bits(samples: Deep) -> Image.Image:
    if samples.max() > 0xFF:
        raise UnfitImage("is a mask with ids beyond 8 bits; --output-type png keeps them")
    return as_image(samples.astype(np.uint8))
