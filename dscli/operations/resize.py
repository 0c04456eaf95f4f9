"""`resize`: decodes images, scales them, and encodes them again or gives their pixels."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

from dscli.batch.batches import Batches, coalesced
from dscli.formats.images import CROP_AREA, LONGEST_JPEG, MOST_PIXELS, TF_OBJECTS, require_decoders
from dscli.formats.images.naming import MASK_WORDS, words_of
from dscli.kernel import Rows
from dscli.layouts.tfds.feature_json import class_of, settings_of
from dscli.layouts.tfds.feature_types import kept_feature
from dscli.nodes.fields import requiring_fields
from dscli.nodes.randomness import seeded
from dscli.nodes.stream import Stream, Task
from dscli.operations.base import SEED, Operation, Scope
from dscli.operations.skipping import Bad, Sifted, skipping_bad
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.options import field_names, option, parse_names
from dscli.schema.editing import type_of_field, with_field
from dscli.schema.features import as_image, is_image
from dscli.schema.paths import with_type_at
from dscli.schema.shortening import shortened
from dscli.schema.types import INTEGERS, LOOSE, NUMERIC, UNSETTLED, Type, list_of, tensor

_OUTPUT_TYPES = ("jpeg", "png", "array")
_CROPS = ("center", "random", "none")
_FORMS = ("xywh", "xyxy", "yxyx")
_TASK_PIXELS = 1 << 20
_TASK_IMAGES = 64
_LABEL_WORDS = MASK_WORDS | {"label", "labels", "annotation"}


def parse_sides(flag: str, text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,9}([xX,][0-9]{1,9})?", text):
        raise UsageError(f"{flag} is a side, as 256, or height by width, as 224x224; not '{text}'")
    return tuple(map(int, re.findall(r"\d+", text)))


def area_of(area: Any) -> tuple[float, float] | None:
    """Reads `0.08,1`, or takes the two numbers."""
    if area is None:
        return None
    with suppress(TypeError, ValueError):
        least, most = map(float, area.split(",") if isinstance(area, str) else area)
        if 0 < least <= most <= 1:
            return least, most
    cause = "--area is the least and the most share, above 0 and up to 1, as in 0.08,1"
    raise UsageError(f"{cause}; not {area!r}")


def boxes_of(boxes: str | Iterable[str] | Mapping[str, str] | None) -> tuple[tuple[str, str], ...]:
    """Reads `a:xywh,b:xyxy`, or takes a list of those or the form of each field."""
    if isinstance(boxes, Mapping):
        pairs = [(path, ":", form) for path, form in boxes.items()]
    else:
        pairs = [text.rpartition(":") for text in field_names(boxes)]
    for path, colon, form in pairs:
        if not path or form not in _FORMS:
            raise UsageError(
                "--boxes is a field and its form, which is xywh or xyxy in pixels, or yxyx from "
                f"0 to 1, as in bbox:xywh; not '{path}{colon}{form}'"
            )
    return tuple((path, form) for path, _, form in pairs)


@dataclass(frozen=True)
class Resize(Operation):
    """Scales and crops each image, to JPEG, PNG or an array of pixels.

    It applies EXIF rotation, and never blends a mask. A stored width and height
    follow the image, and so do --masks and --boxes; any others that would no longer
    fit it are an error. Random crops and flips depend only on the seed, the epoch
    and the record's position. The field holds an image file, Hugging Face's
    {bytes, path}, or an array of uint8. It needs the extra images.

    Example:
        dscli resize photos/ --size 224x224 --crop random --flip -o photos.tfrecord

    Memory: streams, with one decoded image on each thread.
    """

    size: Annotated[
        tuple[int, ...],
        option(
            "--size N|HxW",
            "The shorter side; or the height and width, which --crop fills.",
            parse=parse_sides,
        ),
    ]
    field: Annotated[str, option("--field F", "The images. Default: image.")] = "image"
    output_type: Annotated[
        str | None,
        option(
            "--output-type TYPE",
            "jpeg, png, or array for uint8[H,W,3]. Default: jpeg if it was lossy, else png.",
        ),
    ] = None
    quality: Annotated[
        int | None, option("--quality Q", "Write JPEG of this quality, 1 to 100. Default: 90.")
    ] = None
    skip_bad: Annotated[
        bool, option("--skip-bad", "Leave out the records whose image is bad, and count them.")
    ] = False
    crop: Annotated[
        str,
        option(
            "--crop HOW",
            "center, the default; random, as RandomResizedCrop; or none, which pads with zeros.",
        ),
    ] = "center"
    area: Annotated[
        tuple[float, float] | None,
        option(
            "--area MIN,MAX",
            "The share of the image that a random crop takes. Default: 0.08,1.",
            parse=lambda flag, text: area_of(text),
        ),
    ] = None
    flip: Annotated[bool, option("--flip", "Mirror half of the images, left to right.")] = False
    seed: Annotated[int, SEED] = 0
    masks: Annotated[
        tuple[str, ...],
        option("--masks F[,G]", "These follow the image, by nearest values.", parse=parse_names),
    ] = ()
    boxes: Annotated[
        tuple[tuple[str, str], ...],
        option(
            "--boxes F:FORM",
            "These follow the image, or leave it: xywh or xyxy in pixels, or yxyx from 0 to 1.",
            parse=lambda flag, texts: boxes_of(",".join(texts)),
            repeats=True,
        ),
    ] = ()
    box_fields: Annotated[
        tuple[str, ...],
        option("--box-fields A,B", "Lists whose items leave with their boxes.", parse=parse_names),
    ] = ()

    is_costly = True

    @property
    def varies(self) -> bool:
        return self.flip or self.crop == "random"

    @property
    def random_fields(self) -> tuple[str, ...] | None:
        return (self.field, *self.masks, *self._lists) if self.varies else ()

    @property
    def shortens(self) -> tuple[str, ...]:
        return self._lists if len(self.size) == 2 and self.crop != "none" else ()

    @property
    def _lists(self) -> tuple[str, ...]:
        """Those that have an item for each box."""
        return *dict(self.boxes), *self.box_fields, *[TF_OBJECTS] * self._has_tf_objects

    @property
    def _has_tf_objects(self) -> bool:
        return self.field in ("image", "image/encoded")

    @property
    def scope(self) -> Scope:
        return Scope.PER_RECORD if self.skip_bad else Scope.ONE_TO_ONE

    @property
    def _output(self) -> str | None:
        return self.output_type or (None if self.quality is None else "jpeg")

    def build(self, stream: Stream) -> Stream:
        self._validate()
        require_decoders("resize")
        from dscli.formats.images.followers import Followers
        from dscli.formats.images.framing import Framing
        from dscli.formats.images.records import RecordResizer
        from dscli.formats.images.resizing import Resizer

        followers = Followers(
            self.masks,
            self.boxes,
            self.box_fields,
            self._has_tf_objects,
            stream.codec.wraps_scalars,
            stream.schema,
        )
        named = [self.field, *followers.named]
        stream = requiring_fields(stream.with_json_opened(), named).values()
        quality = 90 if self.quality is None else self.quality
        framing = Framing(self.size, self.crop, self.area or CROP_AREA, self.flip)
        resizer = Resizer(framing, self._output, quality, self._has_masks(stream.schema))
        work = RecordResizer(resizer, self.field, followers, stream.schema, self.skip_bad)
        if self.varies:
            stream = seeded(stream, self.name, self.seed)
        step = min(_TASK_IMAGES, max(1, _TASK_PIXELS // (self.size[0] * self.size[-1])))

        def tasks(batches: Batches) -> Iterator[Rows]:
            for rows in batches:
                yield from (rows[at : at + step] for at in range(0, len(rows) or 1, step))

        def resized(task: Task, stream: Stream) -> Sifted:
            with (
                stream.open(task) as batches,
                closing(stream.on_pool(work, tasks(batches), task)) as results,
            ):
                for rows, bad, error in results:
                    yield from map(Bad._make, bad)
                    if rows or not (bad or error):
                        yield rows
                    if error:
                        raise error

        optional = type_of_field(stream.schema, self.field).optional
        schema = with_field(stream.schema, self.field, replace(self._type(), optional=optional))
        schema = self._with_label_types(schema)
        one_to_one = not self.skip_bad
        sound = skipping_bad(stream, resized, "resize", "bad image", one_to_one=one_to_one)
        return sound.per_partition(
            lambda task, sound: coalesced(sound.batches(task)), one_to_one=True, schema=schema
        )

    def _has_masks(self, schema: Type) -> bool:
        """By the field's name or feature."""
        feature = kept_feature(type_of_field(schema, self.field).element)
        settings = settings_of(feature) if feature else {}
        if is_image(type_of_field(schema, self.field)) and settings.get("dtype") == "float32":
            cause = "TFDS packs these floats into the bytes of a PNG, which cannot be scaled"
            raise TypeConflictError(cause, field=self.field)
        is_labeled = settings.get("useColormap") or (
            feature and class_of(feature) == "LabeledImage"
        )
        has_masks = bool(is_labeled or _LABEL_WORDS.intersection(words_of(self.field)))
        if has_masks and self._output == "jpeg":
            cause = (
                "a JPEG would invent classes in a mask; use --output-type png, "
                "or give the field another name with select --rename if it is no mask"
            )
            raise UsageError(cause, field=self.field)
        return has_masks

    def _validate(self) -> None:
        if self.output_type not in (None, *_OUTPUT_TYPES):
            raise UsageError(f"--output-type is jpeg, png or array, not '{self.output_type}'")
        if self.quality is not None and self._output != "jpeg":
            raise UsageError(f"--quality is for jpeg, not for {self.output_type}")
        if self.quality is not None and not 1 <= self.quality <= 100:
            raise UsageError(f"--quality is from 1 to 100, not {self.quality}")
        if len(self.size) not in (1, 2) or not all(0 < side <= LONGEST_JPEG for side in self.size):
            raise UsageError(f"--size is one or two sides, each from 1 to {LONGEST_JPEG}")
        if self.size[0] * self.size[-1] > MOST_PIXELS:
            raise UsageError(f"--size makes more than {MOST_PIXELS:,} pixels, which is the limit")
        if not self.field:
            raise UsageError("a field's name is empty")
        self._validate_framing()
        self._validate_labels()

    def _validate_framing(self) -> None:
        if self.crop not in _CROPS:
            raise UsageError(f"--crop is center, random or none, not '{self.crop}'")
        if self.crop != "center" and len(self.size) == 1:
            square = f"{self.size[0]}x{self.size[0]}"
            raise UsageError(
                f"--crop {self.crop} needs a height and a width, as in --size {square}"
            )
        if self.area is not None and self.crop != "random":
            raise UsageError("--area is for --crop random")
        if self.seed and not self.varies:
            raise UsageError("--seed is for --crop random or --flip")

    def _validate_labels(self) -> None:
        boxes = [path for path, _ in self.boxes]
        for names in (self.field, *self.masks, *boxes), (self.field, *boxes, *self.box_fields):
            if twice := [name for name, times in Counter(names).items() if times > 1]:
                raise UsageError("resize is given this field twice", field=twice[0])
        if self.box_fields and not boxes:
            raise UsageError("--box-fields needs --boxes")
        parents = [path.rpartition("/")[0] for path in boxes]
        for path in self.box_fields if len(boxes) > 1 else ():
            if parents.count(path.rpartition("/")[0]) != 1:
                cause = (
                    "nothing tells which --boxes this list goes with; put it in one object with "
                    "them, as a/boxes and a/labels"
                )
                raise UsageError(cause, field=path)

    def _with_label_types(self, schema: Type) -> Type:
        for path in self.masks:
            schema = with_type_at(schema, path, self._mask_type)
        for path, _ in self.boxes:
            schema = with_type_at(schema, path, _in_floats)
        if self._has_tf_objects and f"{TF_OBJECTS}/mask" not in self.masks:
            schema = with_type_at(schema, f"{TF_OBJECTS}/mask", self._mask_type)
        return shortened(schema, self.shortens)

    def _mask_type(self, old: Type) -> Type:
        if old.element.kind in NUMERIC:
            sides = replace(old.element, hints=())
            for _ in old.lists:
                sides = list_of(sides, UNSETTLED)
            return replace(sides, optional=old.optional)
        if old.kind == "list":
            return replace(old, hints=()).with_item(self._mask_type(old.item))
        if old.kind in ("loose", "json") or self.output_type == "array":
            return LOOSE  # only the files tell their depth and channels
        return replace(as_image(Type("bytes")), optional=old.optional)

    def _type(self) -> Type:
        if self.output_type != "array":
            return as_image(Type("bytes")).with_hints(image_format=self.output_type)
        if len(self.size) == 2:
            return tensor(Type("uint8"), (*self.size, 3))
        return list_of(list_of(tensor(Type("uint8"), [3]), UNSETTLED, even=True), UNSETTLED)


def _in_floats(boxes: Type) -> Type:
    return boxes.map(
        lambda node: (
            replace(node, kind="float32", hints=()) if node.kind in (*INTEGERS, "float16") else node
        )
    )
