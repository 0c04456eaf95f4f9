"""Which part of an image is shown, and where in the result. Masks and boxes follow the same."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dscli.formats.images import CROP_AREA

Size: TypeAlias = tuple[int, int]
"""Width and height."""
Box: TypeAlias = tuple[float, float, float, float]
"""Left, top, right and bottom."""
Pixels: TypeAlias = np.ndarray[Any, Any]
"""Its first axes are height and width."""

_RATIOS = 3 / 4, 4 / 3
_TRIES = 10
DRAWS = 3 + 2 * _TRIES
"""How many uniform numbers place an image. numpy may change how it makes others of those."""


class Turn(NamedTuple):
    """What EXIF asks of an image: to swap its axes, and then to mirror them."""

    swaps: bool = False
    mirrors_x: bool = False
    mirrors_y: bool = False

    def size(self, size: Size) -> Size:
        return (size[1], size[0]) if self.swaps else size

    def pixels(self, pixels: Pixels) -> Pixels:
        pixels = pixels.swapaxes(0, 1) if self.swaps else pixels
        return pixels[:: -1 if self.mirrors_y else 1, :: -1 if self.mirrors_x else 1]

    def box(self, box: Any, size: Size) -> Box:
        """In an image of this size before the turn. Its four parts may be arrays."""
        left, top, right, bottom = (box[1], box[0], box[3], box[2]) if self.swaps else box
        width, height = self.size(size)
        left, right = (width - right, width - left) if self.mirrors_x else (left, right)
        top, bottom = (height - bottom, height - top) if self.mirrors_y else (top, bottom)
        return left, top, right, bottom

    @property
    def back(self) -> "Turn":
        return Turn(True, self.mirrors_y, self.mirrors_x) if self.swaps else self


class Placement(NamedTuple):
    whole: Size
    """Of the upright image."""
    box: Box
    """The part of it that is shown."""
    scaled: Size
    """That part's new size."""
    size: Size
    """Of the result, which has the part in its middle."""
    is_flipped: bool

    @property
    def corner(self) -> Size:
        return (self.size[0] - self.scaled[0]) // 2, (self.size[1] - self.scaled[1]) // 2

    @property
    def is_cropped(self) -> bool:
        return self.box != (0, 0, *self.whole)

    @property
    def is_padded(self) -> bool:
        return self.scaled != self.size

    def finished(self, part: Pixels) -> Pixels:
        """The scaled part, flipped and padded."""
        return self.padded(part[:, ::-1] if self.is_flipped else part)

    def padded(self, part: Pixels) -> Pixels:
        if not self.is_padded:
            return part
        (left, top), (width, height) = self.corner, self.scaled
        result = np.zeros((*self.size[::-1], *part.shape[2:]), part.dtype)
        result[top : top + height, left : left + width] = part
        return result


@dataclass(frozen=True)
class Framing:
    size: tuple[int, ...]
    """The shorter side, or the height and width."""
    crop: str = "center"
    area: tuple[float, float] = CROP_AREA
    flip: bool = False

    @property
    def is_random(self) -> bool:
        return self.flip or self.crop == "random"

    def placement(self, whole: Size, draws: list[float]) -> Placement:
        """It needs `draws` only if it is random."""
        box: Box = (0, 0, *whole)
        if len(self.size) == 1:
            width, height = (round(side * self.size[0] / min(whole)) for side in whole)
        else:
            height, width = self.size
        scaled = width, height
        if self.crop == "random":
            box = self._random_box(whole, draws[1:])
        elif self.crop == "none":
            scale = min(width / whole[0], height / whole[1])
            scaled = max(1, round(whole[0] * scale)), max(1, round(whole[1] * scale))
        elif len(self.size) == 2 and width * whole[1] != height * whole[0]:
            scale = max(width / whole[0], height / whole[1])
            across, down = (
                max(0, 1 - side / scale / full) / 2 * full
                for side, full in zip(scaled, whole, strict=True)
            )
            box = across, down, whole[0] - across, whole[1] - down
        return Placement(whole, box, scaled, (width, height), self.flip and draws[0] < 0.5)

    def _random_box(self, whole: Size, draws: list[float]) -> Box:
        """As torchvision's RandomResizedCrop defines it."""
        (least, most), (across, down, *tries) = self.area, draws
        for share, shape in zip(tries[::2], tries[1::2], strict=True):
            area = (least + share * (most - least)) * whole[0] * whole[1]
            ratio = _RATIOS[0] * (_RATIOS[1] / _RATIOS[0]) ** shape
            width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if 0 < width <= whole[0] and 0 < height <= whole[1]:
                left, top = (
                    int(across * (whole[0] - width + 1)),
                    int(down * (whole[1] - height + 1)),
                )
                return left, top, left + width, top + height
        width = min(whole[0], round(whole[1] * _RATIOS[1]))
        height = min(whole[1], round(whole[0] / _RATIOS[0]))
        left, top = (whole[0] - width) // 2, (whole[1] - height) // 2
        return left, top, left + width, top + height
