"""`encode`: values become ids or standard scores, by stored statistics."""

import base64
import json
import shlex
from array import array
from collections import Counter
from dataclasses import dataclass, replace
from typing import Annotated

from dscli import kernel
from dscli.nodes.fields import requiring_fields
from dscli.nodes.stream import Stream
from dscli.operations.base import Operation, Scope
from dscli.reports.statistics.scales import AXES, scales_of
from dscli.reports.statistics.stored import FieldStatistics, Statistics, Value, load_statistics
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.options import option, parse_names
from dscli.runtime.text import shortened
from dscli.schema.conversions import as_iso_text, decimals_as_numbers, leaf_at
from dscli.schema.features import class_names, with_class_names
from dscli.schema.paths import with_type_at
from dscli.schema.types import LOOSE, LOOSE_DTYPE, TEXT, Type

_UNKNOWN = "<unknown>"


@dataclass(frozen=True)
class Encode(Operation):
    """Turns categories into ids, and numbers into standard scores.

    Write the statistics of the training data with inspect --write-stats, and encode every split
    with them. Each item of a list is encoded, each dimension of a vector has its own mean, and
    what is missing stays missing.

    The names of the ids travel with the field, and become a ClassLabel in TFDS and Hugging Face. An
    --unknown of one past the last id adds the name <unknown>, and -1 adds none. With any other
    outside the ids, the field gets no names.

    Up to 4 channels, as in [H,W,3], each have their own mean too. Single numbers, lists of varying
    length and grey pictures have one for all. Where the deviation is 0, the score is x - mean.

    Example:
        dscli encode test.parquet --stats stats.json --ids island --standardize mass,length

    Memory: streams.
    """

    stats: Annotated[
        Statistics,
        option(
            "--stats FILE",
            "What inspect --write-stats wrote.",
            parse=lambda _, path: load_statistics(path),
        ),
    ]
    ids: Annotated[
        tuple[str, ...],
        option(
            "--ids A,B", "Each value becomes its index among the sorted values.", parse=parse_names
        ),
    ] = ()
    standardize: Annotated[
        tuple[str, ...],
        option(
            "--standardize A,B",
            "Each number becomes (x - mean) / std, as float32.",
            parse=parse_names,
        ),
    ] = ()
    unknown: Annotated[
        int | None,
        option("--unknown N", "The id of a value that the statistics lack. Default: an error."),
    ] = None
    axis: Annotated[
        str | None,
        option(
            "--axis last|none",
            "Standardize each place on the last axis apart, or all of a field's numbers together.",
        ),
    ] = None

    scope = Scope.ONE_TO_ONE

    def build(self, stream: Stream) -> Stream:
        if not self.ids and not self.standardize:
            raise UsageError("encode needs --ids or --standardize")
        if twice := [path for path in self.ids if path in self.standardize]:
            raise UsageError(f"'{twice[0]}' is in both --ids and --standardize")
        if self.unknown is not None and not (self.ids and -(2**63) <= self.unknown < 2**63):
            raise UsageError("--unknown must be an int64" if self.ids else "--unknown needs --ids")
        if self.axis is not None and not (self.standardize and self.axis in AXES):
            wrong = f"--axis is last or none, not '{self.axis}'"
            raise UsageError(wrong if self.standardize else "--axis needs --standardize")
        paths = tuple(dict.fromkeys((*self.ids, *self.standardize)))
        fields = [self.stats.field(path) for path in paths]
        values = requiring_fields(stream, paths).values()
        values = values.map(decimals_as_numbers(stream.schema, paths))
        for path, field in zip(paths, fields, strict=True):
            _require_same_meaning(path, field, leaf_at(stream.schema, path))
            encoded = self._as_ids if path in self.ids else self._standardized
            values = encoded(values, path, field)
        return values

    def _as_ids(self, values: Stream, path: str, field: FieldStatistics) -> Stream:
        if not field.values:
            why = "it is missing in every record" if not field.kinds else "it has too many"
            if field.numbers and not isinstance(field.numbers.min, int):
                why = "it has fractions; --standardize suits those"
            cause = f"--ids needs this field's values, which the statistics do not list: {why}"
            raise UsageError(cause, file=self.stats.path, field=path)
        known = [value for value, _ in field.values]
        keys = kernel.record_key()(kernel.from_python(known))
        names = _names(known, leaf_at(values.schema, path), field, self.unknown == len(known))
        leaf = Type("int64")
        # TFDS and Hugging Face take -1 for "no class", and refuse any other id without a name.
        if -1 <= (self.unknown or 0) < len(names):
            leaf = with_class_names(leaf, names)
        else:
            values.settings.note(
                f"field '{path}' gets no class names, since {self.unknown} would have none; "
                f"--unknown {len(known)} or -1 keeps them"
            )
        schema = _with_leaf(values.schema, path, leaf)
        kinds = (kind in field.kinds for kind in ("text", "number", "boolean"))
        return values.map(kernel.encode_ids(path, keys, self.unknown, *kinds), schema=schema)

    def _standardized(self, values: Stream, path: str, field: FieldStatistics) -> Stream:
        try:
            scales = array("d", (n for scale in scales_of(field, self.axis) for n in scale))
        except UsageError as error:
            raise UsageError(error.cause, file=self.stats.path, field=path) from None
        step = kernel.standardize(path, scales.tobytes())
        return values.map(step, schema=_with_leaf(values.schema, path, Type("float32")))


def _require_same_meaning(path: str, field: FieldStatistics, leaf: Type) -> None:
    stored, own = field.logical, str(leaf.logical) if leaf.is_time else None
    is_text = leaf.kind in TEXT and not leaf.logical and field.numbers
    is_of_times = stored and not stored.startswith("decimal")
    if stored and (own or is_text or is_of_times) and stored != str(leaf.logical):
        now = "not declared" if leaf.kind == "loose" and not own else leaf
        cast = shlex.quote(f"{path}={stored}")
        cause = f"its type is {now}, and the statistics are of {stored}; add --cast {cast}"
        raise TypeConflictError(cause, field=path)
    if own and not stored and field.kinds:
        cast = shlex.quote(f"{path}={own}")
        cause = f"it is {own}, and the statistics are not of times; write them with --cast {cast}"
        raise TypeConflictError(cause, field=path)
    for at, (was, name) in enumerate(zip(field.names, class_names(leaf) or (), strict=False)):
        if was != str(name):
            cause = (
                f"class {at} is '{shortened(str(name), 60)}', but '{shortened(was, 60)}' in the "
                f"statistics; --cast {shlex.quote(f'{path}=int64')} goes by the ids anyway"
            )
            raise TypeConflictError(cause, field=path)


def _names(values: list[Value], leaf: Type, field: FieldStatistics, unknown: bool) -> list[str]:
    """Times are named in ISO 8601, and the ids of classes keep their names. No two are equal."""
    classes = dict(enumerate(map(str, class_names(leaf) or field.names)))
    if leaf.is_time:
        values = kernel.to_python(as_iso_text(leaf)(kernel.from_python(values)))
    names = [
        classes.get(each, _name(each)) if type(each) is int else _name(each) for each in values
    ]
    taken = Counter(names + [_UNKNOWN] * unknown)
    for at, value in enumerate(values):
        # As with 1 and "1": text is quoted, until it differs.
        while taken[names[at]] > 1 and (isinstance(value, str | bytes) or value in classes):
            taken[names[at]] -= 1
            names[at] = json.dumps(names[at], ensure_ascii=False)
            taken[names[at]] += 1
    return names + [_UNKNOWN] * unknown


def _name(value: Value) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value if isinstance(value, str) else json.dumps(value)


def _with_leaf(schema: Type, path: str, leaf: Type) -> Type:
    def change(node: Type) -> Type:
        if node.kind == "list":
            return replace(node.with_item(change(node.item)), hints=())
        if node.kind in ("loose", "json"):
            return replace(LOOSE, hints=leaf.hints).with_hints(**{LOOSE_DTYPE: leaf.kind})
        return replace(leaf, optional=node.optional or node.stores_nat)

    return with_type_at(schema, path, change)
