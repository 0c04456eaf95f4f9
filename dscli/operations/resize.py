"""`resize`: decodes images, scales them, and encodes them again or gives their pixels."""

import re
from array import array
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import Annotated, Any, NamedTuple

from dscli import kernel
from dscli.formats.images import LONGEST_JPEG, MOST_PIXELS, BadImage, require_decoders
from dscli.formats.images.naming import image_error, image_name
from dscli.kernel import Rows
from dscli.operations.base import Operation, Scope
from dscli.runtime.dataclasses import dataclass, replace
from dscli.runtime.errors import DscliError, TypeConflictError, UsageError
from dscli.runtime.options import option
from dscli.runtime.origins import error_at
from dscli.runtime.text import counted
from dscli.runtime.threads import ordered_map
from dscli.schema.editing import type_of_field, with_field
from dscli.schema.features import as_image
from dscli.schema.types import BARE_NAME, UNSETTLED, Type, list_of, tensor
from dscli.stream.field_values import field_reader, file_content, only
from dscli.stream.fields import requiring_fields
from dscli.stream.shares import Concluder
from dscli.stream.stream import PAUSE, Batches, Epoch, Stream, coalesced, load_of

_OUTPUT_TYPES = ("jpeg", "png", "array")
_TASK_PIXELS = 1 << 20
_TASK_IMAGES = 64
_NEW = "\0resized"


def parse_sides(flag: str, text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,9}([xX,][0-9]{1,9})?", text):
        raise UsageError(f"{flag} is a side, as 256, or height by width, as 224x224; not '{text}'")
    return tuple(map(int, re.findall(r"\d+", text)))


@dataclass(frozen=True)
class Resize(Operation):
    """Scale each image, and write it as JPEG, as PNG or as an array of pixels.

    It applies EXIF rotation and gives RGB, with what is transparent on white. The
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
        str, option("--output-type TYPE", "jpeg, png, or array for uint8[H,W,3]. Default: jpeg.")
    ] = "jpeg"
    quality: Annotated[int | None, option("--quality Q", "Of a JPEG, 1 to 100. Default: 90.")] = (
        None
    )
    skip_bad: Annotated[
        bool, option("--skip-bad", "Leave out the records whose image is bad, and count them.")
    ] = False

    is_costly = True

    @property
    def scope(self) -> Scope:
        return Scope.PER_RECORD if self.skip_bad else Scope.ONE_TO_ONE

    def build(self, stream: Stream) -> Stream:
        self._validate()
        require_decoders("resize")
        from dscli.formats.images.resizing import Resizer

        stream = requiring_fields(stream.with_json_opened(), [self.field]).values()
        quality = 90 if self.quality is None else self.quality
        work = _Work(self, Resizer(self.size, self.output_type, quality), stream.schema.is_bare)
        step = min(_TASK_IMAGES, max(1, _TASK_PIXELS // (self.size[0] * self.size[-1])))
        threads, told = stream.decode_threads or stream.settings.threads, set[str]()

        def tasks(batches: Batches) -> Iterator[Rows]:
            for rows in batches:
                yield from (rows[at : at + step] for at in range(0, len(rows) or 1, step))

        def tell(by_share: list[tuple[int, str]]) -> None:
            skipped = sum(count for count, _ in by_share)
            first = next((name for count, name in by_share if count), "")
            message = f"resize left out {counted(skipped, 'bad image')}: {first}"
            if skipped and message not in told:
                told.add(message)
                stream.settings.warn(message + ", ..." * (skipped > 1))

        left_out = Concluder(stream, tell)

        def source(epoch: Epoch) -> Batches:
            skipped, first = 0, ""
            with stream.open(epoch) as batches:
                load = partial(load_of, room=epoch.allowance(stream.settings) // 4)
                results = ordered_map(work, tasks(batches), threads, load=load)
                try:
                    for rows, bad, error in results:
                        skipped, first = skipped + len(bad), first or "".join(bad[:1])
                        if rows or not (bad or error):
                            yield rows
                        if error:
                            raise error
                except GeneratorExit:
                    if not stream.shares:  # a later task reads all of this share
                        tell([(skipped, first)])
                    raise
                finally:
                    results.close()
            left_out.add(epoch, (skipped, first))

        optional = type_of_field(stream.schema, self.field).optional
        schema = with_field(stream.schema, self.field, replace(self._type(), optional=optional))
        count = None if self.skip_bad else stream.count
        return stream.derive(lambda epoch: coalesced(source(epoch)), schema=schema, count=count)

    def _validate(self) -> None:
        if self.output_type not in _OUTPUT_TYPES:
            raise UsageError(f"--output-type is jpeg, png or array, not '{self.output_type}'")
        if self.quality is not None and self.output_type != "jpeg":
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
            return as_image(Type("bytes"))
        if len(self.size) == 2:
            return tensor(Type("uint8"), (*self.size, 3))
        return list_of(list_of(tensor(Type("uint8"), [3]), UNSETTLED, even=True), UNSETTLED)


def _source(value: Any) -> Any:
    if (content := file_content(value)) is not None:
        return content
    shape = getattr(value, "shape", ()) if getattr(value, "dtype", None) == "uint8" else ()
    if shape and all(shape) and (len(shape) == 2 or shape[2:] in ((1,), (3,), (4,))):
        return value
    if isinstance(value, dict) and "path" in value:
        raise BadImage("is only a path, without its bytes")
    raise TypeConflictError("it is neither an image file's bytes nor an array of uint8[H,W,3]")


class _Result(NamedTuple):
    rows: Rows
    skipped: list[str]
    error: DscliError | None
    """It comes after the rows."""


class _Work:
    """What a thread does with a few records."""

    def __init__(self, operation: Resize, resize: Callable[[Any], Any], is_bare: bool) -> None:
        self._field, self._skips, self._resize = operation.field, operation.skip_bad, resize
        self._read = field_reader(self._field)
        self._move = (
            kernel.merge_records([BARE_NAME, ""])
            .then(kernel.set_field(self._field, field_reader(_NEW)))
            .then(field_reader(BARE_NAME) if is_bare else kernel.drop_fields([_NEW]))
        )

    def __call__(self, rows: Rows) -> _Result:
        from dscli.stream.python_values import records_in

        made: list[tuple[int, Any]] = []
        skipped: list[str] = []
        error: DscliError | None = None
        for at, value in enumerate(map(only, records_in(self._read(rows)))):
            record = rows[at : at + 1]
            try:
                made.append((at, None if value is None else self._resize(_source(value))))
            except TypeConflictError as conflict:
                error = error_at(TypeConflictError, rows.origin(at), conflict.cause, self._field)
            except BadImage as problem:
                if self._skips:
                    skipped.append(image_name(record, self._field))
                else:
                    error = image_error(record, self._field, f"{problem}; --skip-bad leaves it out")
            if error:
                break
        runs = groupby(made, lambda each: each[1] is None)
        parts = [self._replaced(rows, *zip(*run, strict=True)) for _, run in runs]
        return _Result(kernel.join_rows(parts) if parts else PAUSE, skipped, error)

    def _replaced(self, rows: Rows, positions: tuple[int, ...], images: tuple[Any, ...]) -> Rows:
        """A record without an image stays as it is."""
        from dscli.stream.python_values import packed

        rows = kernel.take_rows(rows, array("q", positions))
        if images[0] is None:
            return rows
        pairs = kernel.bundle_across([rows, packed([{_NEW: image} for image in images], rows)])
        return self._move(pairs)
