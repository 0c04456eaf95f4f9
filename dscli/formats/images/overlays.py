"""`resize --masks`: gives a mask the geometry of its image, and changes none of its values."""

import io
from typing import Any

import numpy as np
from PIL import Image

from dscli.batch.field_values import file_content
from dscli.formats.images import BadImage, BadLabel
from dscli.formats.images.decoding import ImageFile
from dscli.formats.images.framing import Pixels, Placement, Size
from dscli.formats.images.headers import form_of
from dscli.formats.images.resizing import Resized, png_of
from dscli.formats.images.samples import deep_png, deep_samples
from dscli.runtime.errors import TypeConflictError


def unknown_turn(field: str) -> TypeConflictError:
    return TypeConflictError(
        "the image is turned by its EXIF, and neither a mask's size nor a stored width and height "
        "tell whether this was drawn before the turn or after; store the image upright if after, "
        "and without its EXIF if before",
        field=field,
    )


class Overlays:
    """The masks of one image."""

    def __init__(self, image: Resized, is_before_turn: bool | None) -> None:
        self._image = image
        self.is_before_turn = is_before_turn if image.turn else False
        """Whether the labels are of the image as it is stored, if anything has told that."""

    def moved(self, value: Any, field: str) -> Any:
        """Of a file, an array, or a list of those."""
        if isinstance(value, list):
            return [self.moved(each, field) for each in value]
        if isinstance(value, np.ndarray):
            return self._of_array(value, field)
        if value is None:
            return None
        if (content := file_content(value)) is None or (
            isinstance(value, str) and not form_of(content)
        ):
            raise TypeConflictError("a mask is an image file's bytes, or an array", field=field)
        try:
            return self._of_file(ImageFile(content), field)
        except BadImage as problem:
            raise BadLabel(field, f"the mask {problem}") from None

    def _of_array(self, mask: Pixels, field: str) -> Any:
        whole, turn = self._image.old_size, self._image.turn
        shapes = [whole[::-1], *([whole] if turn and turn.swaps else [])]
        if not mask.size:
            return mask
        if mask.ndim == 1:
            if mask.size != whole[0] * whole[1]:
                raise self._misfit(field, f"is a list of {mask.size} values")
            shape = shapes[-1] if self.is_before_turn else shapes[0]
            if self.is_before_turn is None:
                raise unknown_turn(field)
            return self._part(mask.reshape(shape), field).ravel()
        if mask.shape[:2] not in shapes and mask.shape[1:3] in shapes:  # one for each object
            return np.stack([self._part(each, field) for each in mask])
        return self._part(mask, field)

    def _of_file(self, file: ImageFile, field: str) -> Any:
        if file.has_more_frames():
            raise TypeConflictError("the mask has several frames", field=field)
        image = file.upright()
        if file.bits <= 8 or image.mode[0] in "IF":
            mask = np.asarray(image)
        elif (deep := deep_samples(file, image)) is not None:
            mask = deep
        else:
            cause = f"the mask has colours of {file.bits} bits, which only a PNG or a TIFF keeps"
            raise TypeConflictError(cause, field=field)
        if image.mode[0] == "I" and file.bits <= 16:
            mask = mask.astype(np.int16 if file.is_signed else np.uint16)
        part = self._part(mask, field, is_upright=bool(file.turn))
        if not self._image.kind:
            return part.astype(np.uint8) if part.dtype == bool else part
        if part.dtype == np.uint16:
            return deep_png(part.reshape(*part.shape[:2], -1))
        if part.itemsize > 1 or image.mode not in ("1", "L", "P", "LA", "RGB", "RGBA"):
            return _tiff_of(part)
        small = Image.fromarray(part)
        if image.palette:
            small.putpalette(image.palette)
        small.info = image.info
        return png_of(small)

    def _part(self, mask: Pixels, field: str, is_upright: bool = False) -> Pixels:
        size, turn = (mask.shape[1], mask.shape[0]), self._image.turn
        fits = size == self._image.old_size
        fits_stored = bool(turn and not is_upright and turn.size(size) == self._image.old_size)
        if not (fits or fits_stored):
            raise self._misfit(field, f"has {_text(size)} pixels")
        if fits != fits_stored and not is_upright:
            self.is_before_turn = fits_stored
        elif self.is_before_turn is None and not is_upright:
            raise unknown_turn(field)
        if turn and fits_stored and self.is_before_turn:
            mask = turn.pixels(mask)
        placement = self._image.placement
        rows, columns = (_nearest(placement, axis) for axis in (1, 0))
        return placement.finished(mask.take(rows, 0).take(columns, 1))

    def _misfit(self, field: str, what: str) -> BadLabel:
        return BadLabel(field, f"the mask {what}, but its image has {_text(self._image.old_size)}")


def _text(size: Size) -> str:
    return f"{size[1]}x{size[0]}"


def _nearest(placement: Placement, axis: int) -> Pixels:
    """The old line under the centre of each new one."""
    start, stop, count = placement.box[axis], placement.box[axis + 2], placement.scaled[axis]
    lines = (start + (np.arange(count) + 0.5) * (stop - start) / count).astype(np.intp)
    return np.minimum(lines, placement.whole[axis] - 1)


def _tiff_of(samples: Pixels) -> bytes:
    """A PNG holds neither floats nor signed numbers."""
    content = io.BytesIO()
    wide = samples.astype(np.int32) if samples.dtype == np.int16 else samples
    Image.fromarray(wide).save(content, "TIFF", compression="tiff_adobe_deflate")
    return content.getvalue()
