"""`unbatch`: a record of lists becomes one record for each of their items."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from dscli import kernel
from dscli.batch.batches import Batches, until_empty
from dscli.nodes.fields import requiring_fields
from dscli.nodes.stream import Stream
from dscli.nodes.watch import with_first_rows, with_peek
from dscli.operations.base import Operation, Scope, flat_mapped
from dscli.operations.lists.pad_marks import (
    LENGTH_SUFFIX,
    MASK_SUFFIX,
    PadMark,
    is_left,
    marks_of,
    with_marks,
)
from dscli.runtime.errors import UsageError
from dscli.runtime.options import option, parse_names
from dscli.runtime.settings import Settings
from dscli.runtime.text import first_field
from dscli.schema.paths import choose, join_path, lies_within, nested_fields
from dscli.schema.profile import Profile
from dscli.schema.settling import MESSAGE
from dscli.schema.types import BARE_NAME, LOOSE, VARIES, Type


@dataclass(frozen=True)
class Unbatch(Operation):
    """Splits every list on its first axis, and repeats single values.

    Padding comes off where a sidecar or an earlier stage tells of it.

    JSONL, NumPy and TFDS cannot tell of it, so there --unpad does. A list that was missing comes
    back empty, and nested lists keep their inner padding, since F_length measures only the first
    axis. A record whose lists are empty gives no records.

    Example:
        dscli unbatch batches.tfrecord --keep vocabulary

    Memory: streams, a few batches at a time.
    """

    keep: Annotated[
        tuple[str, ...],
        option(
            "--keep F[,G]", "Repeat this list whole instead of splitting it.", parse=parse_names
        ),
    ] = ()
    unpad: Annotated[
        bool, option("--unpad", "Cut each F to F_length, even if no padding is known of.")
    ] = False
    pad_side: Annotated[
        str | None,
        option("--pad-side SIDE", "With --unpad: left or right, where the values do not tell."),
    ] = None

    scope = Scope.PER_RECORD

    def build(self, stream: Stream) -> Stream:
        stream, keep = stream.with_json_opened(), self.keep
        *inner_marks, mark = marks_of(stream.schema) or [None]
        if self.pad_side is not None and not self.unpad:
            raise UsageError("--pad-side needs --unpad")
        left, guesses = is_left(self.pad_side), self.unpad and not mark and not self.pad_side
        if mark:
            left = _stored_side(mark, self.pad_side)
            stream = with_peek(stream, partial(_note_lost_lengths, stream.settings, mark))
        elif self.unpad:
            mark = PadMark({}, bare=False, masks=True)
            stream = with_peek(stream, _require_lengths)

        def guess(first: kernel.Rows) -> None:
            nonlocal left
            left = _looks_padded_left(first, keep)

        def split(rows: kernel.Rows) -> Batches:
            return unbatched(rows, keep, mark and mark._replace(left=left), not self.pad_side)

        stream = with_first_rows(stream, guess) if guesses else stream
        schema = with_marks(_split_type(stream.schema, keep, mark), inner_marks)
        schema = schema.with_hints(**{MESSAGE: None})  # a step of a sequence is no sequence
        values = requiring_fields(stream, keep).values()
        return flat_mapped(values, split, schema=schema)


def _stored_side(mark: PadMark, given: str | None) -> bool:
    if mark.left is None:
        raise UsageError(
            "some fields are padded on the left and some on the right; unbatch before they meet"
        )
    if given and is_left(given) != mark.left:
        raise UsageError(f"--pad-side is {given}, but the data says that it is padded on the other")
    return mark.left


def _looks_padded_left(first: kernel.Rows, keep: Sequence[str]) -> bool:
    left, right, usual = kernel.Unbatcher(keep, {}, False, masks=True).fitting_sides(first)
    if left and right and not usual:
        raise UsageError("the padding could be on either side; say which with --pad-side")
    return left and not right


def _require_lengths(seen: Profile) -> None:
    paths = set(seen.paths())
    if not any(path + LENGTH_SUFFIX in paths for path in paths):
        raise UsageError(
            f"--unpad needs an F{LENGTH_SUFFIX} for some F, and the first records have none"
        )


def _note_lost_lengths(settings: Settings, mark: PadMark, seen: Profile) -> None:
    paths = set(seen.paths())
    lost = [
        path
        for path, column in seen.fields.items()
        if column.item
        and column.item.item
        and mark.length_path(path) not in ("", *paths)
        and not (mark.masks and path.removesuffix(MASK_SUFFIX) + LENGTH_SUFFIX in paths)
    ]
    if lost:
        lengths = mark.length_path(lost[0])
        settings.note(f"{first_field(lost)} keeps any padding, since there is no {lengths}")


def unbatched(
    rows: kernel.Rows,
    keep: Sequence[str] = (),
    mark: PadMark | None = None,
    checks_side: bool = False,
) -> Batches:
    options = (mark.bare, bool(mark.left), mark.masks) if mark else (False, False, False)
    unbatcher = kernel.Unbatcher(keep, mark and mark.exceptions, *options, checks_side)
    unbatcher.supply(rows)
    try:
        yield from until_empty(unbatcher.take)
    except kernel.Fault as fault:
        if fault.sound:
            yield fault.sound
        raise


def _item(column: Type) -> Type:
    if column.kind != "list":
        return column
    return replace(column.item, optional=column.optional or column.item.optional, even=False)


def _split_type(schema: Type, keep: Sequence[str], mark: PadMark | None) -> Type:
    if schema.kind != "struct":
        item = _item(schema)
        return replace(item, optional=False) if item.kind == "struct" else item
    columns = {
        path: field
        for path, field in nested_fields(schema)
        if field.kind != "struct" and not lies_within(path, keep)
    }
    items = {path: _item(column) for path, column in columns.items()}
    spent, unsure = [], []

    def masks_beside(lengths: str) -> list[str]:
        path = lengths.removesuffix(LENGTH_SUFFIX) + MASK_SUFFIX
        if not (mark and mark.masks) or mark.length_path(path) in columns:  # it is data
            return []
        mask = columns.get(path, LOOSE)
        return [path] if mask.element.kind == "bool" and len(mask.shape) == 2 else []

    for path, column in columns.items():
        lengths = mark.length_path(path) if mark else ""
        is_list = lengths in columns and columns[lengths].kind in ("list", "loose")
        if (
            not lengths
            or not (is_list or schema.open)
            or column.kind not in ("list", "loose", "json")
        ):
            continue
        if column.kind == "list" and column.item.kind == "list":
            items[path] = replace(items[path], length=VARIES)
            spent += [lengths, *masks_beside(lengths)]
        elif items[path].kind in ("loose", "json"):
            unsure += [lengths, *masks_beside(lengths)]

    def rebuilt(node: Type, parent: str) -> Type:
        fields = {}
        for name, child in node.children:
            path = join_path(parent, name)
            fields[name] = (
                rebuilt(child, path) if child.kind == "struct" else items.get(path, child)
            )
        is_open = node.open or any(join_path(parent, name) in unsure for name in fields)
        return replace(node, open=is_open).with_fields(fields)

    record = choose(rebuilt(schema, ""), [*spent, *unsure], keep=False)
    if mark and mark.bare and (spent or unsure) and list(record.fields) == [BARE_NAME]:
        return LOOSE if record.open else record.fields[BARE_NAME]
    return record
