"""Gives one image another size."""

import io
from typing import Any

import numpy as np
from PIL import Image

from dscli.formats.images import LONGEST_JPEG, MOST_PIXELS, BadImage
from dscli.formats.images.decoding import ImageFile, as_rgb
from dscli.runtime.dataclasses import dataclass


@dataclass(frozen=True)
class Resizer:
    size: tuple[int, ...]
    """The shorter side, or the height and width."""
    output_type: str
    quality: int

    def __call__(self, source: bytes | np.ndarray[Any, Any]) -> Any:
        if isinstance(source, bytes):
            image, whole = ImageFile(source).upright(max(self.size))
        else:
            image = Image.fromarray(source[..., 0] if source.shape[2:] == (1,) else source)
            whole = image.size
        size, box = self._placement(whole, image.size)
        small = as_rgb(image).resize(size, Image.Resampling.BICUBIC, box)
        small = small if small.mode == "RGB" else small.convert("RGB")
        if self.output_type == "array":
            return np.asarray(small)
        small.info, content = {}, io.BytesIO()
        small.save(content, self.output_type, quality=self.quality)
        return content.getvalue()

    def _placement(
        self, whole: tuple[int, int], decoded: tuple[int, int]
    ) -> tuple[tuple[int, int], tuple[float, float, float, float] | None]:
        """The width and height of the result, and the part of the decoded pixels that it shows."""
        if len(self.size) == 1:
            width, height = (round(side * self.size[0] / min(whole)) for side in whole)
            is_too_long = self.output_type == "jpeg" and max(width, height) > LONGEST_JPEG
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
