"""The masks and boxes of a record, and the lists that go with its boxes, follow its image."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dscli.formats.images import TF_OBJECTS, BadLabel, parents_of
from dscli.formats.images.boxes import Moved, Numbers, as_boxes, moved
from dscli.formats.images.descriptions import stated_size
from dscli.formats.images.framing import Turn
from dscli.formats.images.naming import words_of
from dscli.formats.images.overlays import Overlays, unknown_turn
from dscli.formats.images.resizing import Resized
from dscli.runtime.errors import TypeConflictError
from dscli.schema.paths import lies_under, type_at
from dscli.schema.types import LOOSE, Type

_TF_BOXES = f"{TF_OBJECTS}/bbox"
_TF_EDGES = tuple(f"{_TF_BOXES}/{edge}" for edge in ("ymin", "xmin", "ymax", "xmax"))
_TF_MASKS = f"{TF_OBJECTS}/mask"
_OF_EACH_BOX = re.compile(
    r"labels?|class(es)?|categor(y|ies)|ids?|names?|scores?|iscrowd|crowd|difficult|areas?|masks"
)


@dataclass(frozen=True)
class Followers:
    masks: Sequence[str] = ()
    boxes: Sequence[tuple[str, str]] = ()
    """Each with its form."""
    box_fields: Sequence[str] = ()
    has_tf_objects: bool = False
    """TensorFlow's fields for objects are of this image, if the record has any."""
    wraps_scalars: bool = False
    schema: Type = LOOSE

    @property
    def named(self) -> list[str]:
        return [*self.masks, *dict(self.boxes), *self.box_fields]

    def moved(self, fields: Mapping[str, Any], image: Resized) -> "Following":
        """`fields` are those outside lists, by path."""
        following = Following(fields, image, self.schema)
        has_objects = self.has_tf_objects and any(path in fields for path in _TF_EDGES)
        masks = dict.fromkeys([*self.masks, *[_TF_MASKS] * (has_objects and _TF_MASKS in fields)])
        for path in masks:
            is_listed = path in self.box_fields or lies_under(path, TF_OBJECTS)
            following.move_masks(path, self.wraps_scalars and not is_listed)
        for path, form in self.boxes:
            following.move_boxes(path, form, self._lists_of(path), dict(self.boxes))
        if has_objects:
            following.move_tf_objects()
        return following

    def _lists_of(self, path: str) -> Sequence[str]:
        """Among several fields of boxes, a list goes with the one that is beside it."""
        beside = (each for each in self.box_fields if _parent(each) == _parent(path))
        return self.box_fields if len(self.boxes) == 1 else list(beside)


class Following:
    """The work on one record."""

    def __init__(self, fields: Mapping[str, Any], image: Resized, schema: Type) -> None:
        self.changes: dict[str, Any] = {}
        """By the paths of fields outside lists."""
        self.paths: set[str] = set()
        """Those that are true of the new image."""
        self._fields, self._image, self._schema = dict(fields), image, schema
        self._overlays = Overlays(image, _is_before_turn(fields, image))

    def move_masks(self, path: str, may_be_wrapped: bool) -> None:
        self.paths.add(path)
        if (value := self._fields.get(path)) is not None:
            is_wrapped = may_be_wrapped and isinstance(value, list) and len(value) == 1
            value = value[0] if is_wrapped and not self._image.kind else value
            self._set(path, self._overlays.moved(value, path))
        elif holder := self._holder(path):
            objects, inner = self._fields[holder], path[len(holder) + 1 :]
            masks = (self._overlays.moved(_get(each, inner), path) for each in objects)
            self._set(holder, [_with(*pair, inner) for pair in zip(objects, masks, strict=True)])

    def move_boxes(
        self, path: str, form: str, lists: Sequence[str], others: Mapping[str, str]
    ) -> None:
        self.paths.add(path)
        if (value := self._fields.get(path)) is not None:
            result = self._moved(as_boxes(value, path), form, path)
            self._set(path, result.boxes if np.ndim(value) == 2 else result.boxes.ravel())
            holder: str | None = path
        elif holder := self._holder(path):
            result = self._move_objects(holder, path, form)
        if not holder:
            return
        for each in lists:
            if not lies_under(each, holder):
                self._thin(each, result)
        if not result.is_kept.all():
            self._require_none_left(holder, len(result.is_kept), [*lists, *others])

    def move_tf_objects(self) -> None:
        edges = [np.ravel([] if (v := self._fields.get(p)) is None else v) for p in _TF_EDGES]
        if len(set(map(len, edges))) > 1:
            counts = ", ".join(str(len(each)) for each in edges)
            raise BadLabel(_TF_BOXES, f"ymin, xmin, ymax and xmax have {counts} items")
        self.paths.update(_TF_EDGES)
        if not len(edges[0]):
            return
        result = self._moved(as_boxes(np.stack(edges, axis=1), _TF_BOXES), "yxyx", _TF_BOXES)
        for path, numbers in zip(_TF_EDGES, result.boxes.T, strict=True):
            is_scalar = not np.ndim(self._fields[path])
            self._set(path, next(iter(numbers), None) if is_scalar else numbers)
        for path in [path for path in self._fields if lies_under(path, TF_OBJECTS)]:
            # Keypoints have several items for each box, and are refused as what they are.
            if path not in _TF_EDGES and "keypoint" not in words_of(path):
                self._thin(path, result)

    def _move_objects(self, holder: str, path: str, form: str) -> Moved:
        """In a list of objects, each has one box or none, and leaves with it."""
        objects, inner = list(self._fields[holder]), path[len(holder) + 1 :]
        boxed = [at for at, each in enumerate(objects) if _get(each, inner) is not None]
        boxes = [as_boxes(_get(objects[at], inner), path) for at in boxed]
        if any(len(each) != 1 for each in boxes):
            raise BadLabel(path, "in a list of objects, each has one box of four numbers")
        result = self._moved(np.concatenate(boxes or [np.empty((0, 4))]), form, path)
        is_kept, growth = np.ones(len(objects), bool), np.ones(len(objects))
        is_kept[boxed], growth[boxed] = result.is_kept, result.growth
        for at, box in zip(np.compress(result.is_kept, boxed), result.boxes, strict=True):
            objects[at] = _with(objects[at], box, inner)
            if f"{holder}/area" not in self.paths and _is_number(area := objects[at].get("area")):
                objects[at]["area"] = _grown(area, growth[at])
        self.paths.add(f"{holder}/area")
        self._set(holder, [each for each, stays in zip(objects, is_kept, strict=True) if stays])
        return Moved(result.boxes, is_kept, growth)

    def _moved(self, boxes: Numbers, form: str, field: str) -> Moved:
        is_before_turn = self._overlays.is_before_turn
        if is_before_turn is None and len(boxes):
            raise unknown_turn(field)
        turn = (is_before_turn and self._image.turn) or Turn()
        result = moved(boxes, form, field, self._image.placement, turn)
        declared = type_at(self._schema, _TF_EDGES[0] if field == _TF_BOXES else field) or LOOSE
        is_wide = declared.element.kind == "float64"
        return result if is_wide else result._replace(boxes=result.boxes.astype(np.float32))

    def _thin(self, path: str, result: Moved) -> None:
        """Leaves the items of the boxes that stay. A lone value stands for a list of one."""
        value, is_kept = self._fields.get(path), result.is_kept
        is_list = isinstance(value, list | np.ndarray)
        if value is None or (is_list and not len(value) and lies_under(path, TF_OBJECTS)):
            return
        if (count := len(value) if is_list else 1) != len(is_kept):
            raise BadLabel(path, f"it has {count} items, but the boxes are {len(is_kept)}")
        if words_of(path)[-1:] in (("area",), ("areas",)) and _is_number(value):
            self.paths.add(path)
            self._set(path, value := _grown(value, result.growth if is_list else result.growth[0]))
        if is_kept.all():
            return
        if isinstance(value, list):
            self._set(path, [each for each, stays in zip(value, is_kept, strict=True) if stays])
        else:
            self._set(path, value[is_kept] if is_list else None)

    def _require_none_left(self, field: str, count: int, named: Sequence[str]) -> None:
        """A box has left, so a list that is not told would give the later ones wrong labels."""
        parent = _parent(field)
        left = [
            path
            for path, value in self._fields.items()
            if isinstance(value, list | np.ndarray) and len(value) == count
            if path != field and path not in named
            if (parent and _parent(path) == parent)
            or _OF_EACH_BOX.fullmatch("".join(words_of(path)[-1:]))
        ]
        if left:
            flag = f"--box-fields {shlex.quote(','.join(left))}"
            cause = (
                f"a box has left the image, but this list would keep its item; add {flag}, or "
                "drop or rename what is not of the boxes"
            )
            raise TypeConflictError(cause, field=left[0])

    def _holder(self, path: str) -> str | None:
        """The list of objects that the path leads into."""
        lists = (each for each in parents_of(path) if isinstance(self._fields.get(each), list))
        return next(lists, None)

    def _set(self, path: str, value: Any) -> None:
        self.changes[path] = self._fields[path] = value


def _is_before_turn(fields: Mapping[str, Any], image: Resized) -> bool | None:
    if not image.turn or (stored := image.turn.size(image.old_size)) == image.old_size:
        return None
    stated = stated_size(fields)
    return stated == stored if stated in (stored, image.old_size) else None


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _get(item: Any, path: str) -> Any:
    if not isinstance(item, dict):
        return None
    head, _, rest = path.partition("/")
    return item[path] if path in item else _get(item.get(head), rest)


def _with(item: Any, value: Any, path: str) -> Any:
    if value is None:
        return item
    head, _, rest = path.partition("/")
    return {**item, path: value} if path in item else {**item, head: _with(item[head], value, rest)}


def _is_number(value: Any) -> bool:
    return not isinstance(value, list) and np.asarray(value).dtype.kind in "iuf"


def _grown(area: Any, growth: Any) -> Any:
    """In the same type, unless it is too narrow: then the output refuses it by name."""
    old = np.asarray(area)
    new = old * growth if old.dtype.kind == "f" else np.rint(old * growth).astype(np.int64)
    same = new.astype(old.dtype)
    return (same if old.dtype.kind == "f" or (same == new).all() else new)[()]
