"""`resize --boxes`: checks boxes, moves them with their image, and clips them to it."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dscli.formats.images import BadLabel
from dscli.formats.images.framing import Placement, Turn

Numbers: TypeAlias = np.ndarray[Any, Any]
SLACK = 0.05
"""How far a share of a side may lie outside 0 to 1."""


class Moved(NamedTuple):
    boxes: Numbers
    """Those that are left, as they were given: N by 4."""
    is_kept: Numbers
    """For each that was given."""
    growth: Numbers
    """The new area of each over the old."""


def as_boxes(value: Any, field: str) -> Numbers:
    """N by 4, of a list of boxes or of their numbers end to end."""
    try:
        numbers = np.asarray(value)
    except ValueError:  # they are ragged
        numbers = np.asarray(None)
    is_whole = numbers.shape[1:] == (4,) or (numbers.ndim == 1 and len(numbers) % 4 == 0)
    if numbers.size and not (is_whole and numbers.dtype.kind in "iuf"):
        shown = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        if isinstance(shown, list):
            shown = [each.tolist() if isinstance(each, np.ndarray) else each for each in shown]
        raise BadLabel(field, f"a box is four numbers, but this is {shown!r:.80}")
    return numbers.reshape(-1, 4).astype(float)


def moved(given: Numbers, form: str, field: str, placement: Placement, turn: Turn) -> Moved:
    """`turn` is what they need to be upright."""
    size = turn.size(placement.whole)
    with np.errstate(all="ignore"):
        corners = _corners(given, form, size)
        _require_sound(given, corners, form, field, size)
    corners = np.stack(turn.box(corners.T, size), axis=1).clip(0, np.tile(placement.whole, 2))
    start, stop = np.array(placement.box[:2]), np.array(placement.box[2:])
    clipped = corners.clip(np.tile(start, 2), np.tile(stop, 2))
    sides, old_sides = clipped[:, 2:] - clipped[:, :2], corners[:, 2:] - corners[:, :2]
    # One that was a line or a point stays while it is inside.
    is_kept = ((sides > 0) | ((old_sides == 0) & (clipped[:, :2] == corners[:, :2]))).all(axis=1)
    shown = np.divide(sides, old_sides, out=np.ones_like(sides), where=old_sides > 0)
    new = (clipped[is_kept] - np.tile(start, 2)) / np.tile(stop - start, 2)
    new *= np.tile(placement.scaled, 2)
    if placement.is_flipped:
        new[:, ::2] = placement.scaled[0] - new[:, 2::-2]
    new += np.tile(placement.corner, 2)
    if form == "xywh":
        new[:, 2:] -= new[:, :2]
    elif form == "yxyx":
        new = (new / np.tile(placement.size, 2))[:, [1, 0, 3, 2]]
    growth = (shown * placement.scaled / (stop - start)).prod(axis=1)
    return Moved(new, is_kept, growth)


def _corners(boxes: Numbers, form: str, size: tuple[int, int]) -> Numbers:
    """Left, top, right and bottom, in pixels."""
    if form == "xywh":
        return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    return boxes[:, [1, 0, 3, 2]] * np.tile(size, 2) if form == "yxyx" else boxes


def _require_sound(
    given: Numbers, corners: Numbers, form: str, field: str, size: tuple[int, int]
) -> None:
    starts, stops = corners[:, :2], corners[:, 2:]
    are_shares = (np.abs(given - 0.5) <= 0.5 + SLACK).all(axis=1)
    problems = {
        "is not finite": ~np.isfinite(corners).all(axis=1),
        f"has a negative width or height as {form}": (stops < starts).any(axis=1),
        "is not from 0 to 1, as yxyx is": ~are_shares & (form == "yxyx"),
        f"lies outside the image, which has {size[1]}x{size[0]} pixels": (
            (starts > size) | (stops < 0)
        ).any(axis=1),
        f"seems to be from 0 to 1, but {form} is in pixels": (given % 1 != 0).any(axis=1)
        & (form != "yxyx" and are_shares.all() and min(size) > 2),
    }
    for problem, is_bad in problems.items():
        if is_bad.any():
            box = ", ".join(f"{each:g}" for each in given[is_bad.argmax()])
            raise BadLabel(field, f"the box [{box}] {problem}")
