"""Tells a mask, whose values are classes and must not be blended, from a picture."""

from typing import Any

import numpy as np
from PIL import Image

_MOST_CLASSES = 64
_FLAT = 0.9


def looks_like_mask(pixels: "Image.Image | np.ndarray[Any, Any]", is_hinted: bool) -> bool:
    """Of pixels that were stored without loss. `is_hinted`: a name or its place suggests it."""
    if isinstance(pixels, np.ndarray):
        if pixels.shape[2] > 1:
            return False
        levels = np.flatnonzero(np.bincount(pixels.ravel())).tolist()
        return _are_ids(levels, 0xFFFF, pixels, is_hinted)
    if pixels.mode in ("P", "PA"):
        is_few = bool(pixels.getchannel(0).getcolors(_MOST_CLASSES))
        return is_hinted or is_few or _is_flat(np.asarray(pixels))
    if pixels.mode == "L":
        levels = [level for level, times in enumerate(pixels.histogram()) if times]
        return _are_ids(levels, 0xFF, np.asarray(pixels), is_hinted)
    return is_hinted and bool(pixels.getcolors(_MOST_CLASSES))


def _are_ids(
    levels: list[int], white: int, pixels: "np.ndarray[Any, Any]", is_hinted: bool
) -> bool:
    """Black and white alone are a drawing or a scan, whose thin lines need blending."""
    greys = [level for level in levels if 0 < level < white]
    if len(levels) <= _MOST_CLASSES and (is_hinted or (greys and greys[-1] < _MOST_CLASSES)):
        return True
    return bool(greys) and (is_hinted or len(levels) <= _MOST_CLASSES) and _is_flat(pixels)


def _is_flat(pixels: "np.ndarray[Any, Any]") -> bool:
    """It has regions of one value, and few single pixels between them, as smooth edges have."""
    pairs = edges = singles = 0
    for rows in (pixels, pixels.swapaxes(0, 1)):
        differs = rows[1:] != rows[:-1]
        pairs, edges = pairs + differs.size, edges + int(differs.sum())
        singles += int((differs[1:] & differs[:-1]).sum())
    return edges <= (1 - _FLAT) * pairs and 4 * singles <= edges
