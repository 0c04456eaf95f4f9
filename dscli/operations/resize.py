"""`resize`: decodes images, scales them, and encodes them again or gives their pixels."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Annotated

from dscli.batch.batches import Batches, coalesced
from dscli.formats.images import LONGEST_JPEG, MOST_PIXELS, require_decoders
from dscli.formats.images.naming import MASK_WORDS, words_of
from dscli.kernel import Rows
from dscli.layouts.tfds.feature_json import class_of, settings_of
from dscli.layouts.tfds.feature_types import kept_feature
from dscli.nodes.fields import requiring_fields
from dscli.nodes.stream import Stream, Task
from dscli.operations.base import Operation, Scope
from dscli.operations.skipping import Bad, Sifted, skipping_bad
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.options import option
from dscli.schema.editing import type_of_field, with_field
from dscli.schema.features import as_image, is_image
from dscli.schema.types import UNSETTLED, Type, list_of, tensor

_OUTPUT_TYPES = ("jpeg", "png", "array")
_TASK_PIXELS = 1 << 20
_TASK_IMAGES = 64
_LABEL_WORDS = MASK_WORDS | {"label", "labels", "annotation"}


def parse_sides(flag: str, text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,9}([xX,][0-9]{1,9})?", text):
        raise UsageError(f"{flag} is a side, as 256, or height by width, as 224x224; not '{text}'")
    return tuple(map(int, re.findall(r"\d+", text)))


@dataclass(frozen=True)
class Resize(Operation):
    """Scale each image, and write it as JPEG, as PNG or as an array of pixels.

    It applies EXIF rotation, and never blends a mask. A stored width and height
    follow the image; boxes or masks that would no longer fit it are an error. The
    field holds an image file, Hugging Face's {bytes, path}, or an array of uint8.
    It needs the extra images.

    Example:
        dscli resize photos/ --size 224x224 -o photos.tfrecord

    Memory: streams, with one decoded image on each thread.
    """

    size: Annotated[
        tuple[int, ...],
        option(
            "--size N|HxW",
            "The shorter side; or the height and width, which crops the centre.",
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

    is_costly = True

    @property
    def scope(self) -> Scope:
        return Scope.PER_RECORD if self.skip_bad else Scope.ONE_TO_ONE

    @property
    def _output(self) -> str | None:
        return self.output_type or (None if self.quality is None else "jpeg")

    def build(self, stream: Stream) -> Stream:
        self._validate()
        require_decoders("resize")
        from dscli.formats.images.records import RecordResizer
        from dscli.formats.images.resizing import Resizer

        stream = requiring_fields(stream.with_json_opened(), [self.field]).values()
        quality = 90 if self.quality is None else self.quality
        resizer = Resizer(self.size, self._output, quality, self._has_masks(stream.schema))
        work = RecordResizer(resizer, self.field, stream.schema, self.skip_bad)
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

    def _type(self) -> Type:
        if self.output_type != "array":
            return as_image(Type("bytes")).with_hints(image_format=self.output_type)
        if len(self.size) == 2:
            return tensor(Type("uint8"), (*self.size, 3))
        return list_of(list_of(tensor(Type("uint8"), [3]), UNSETTLED, even=True), UNSETTLED)
