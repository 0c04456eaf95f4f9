"""`encode`: values become ids or standard scores, by stored statistics."""

import base64
import json
from typing import Annotated

from dscli import kernel
from dscli.operations.base import Operation, Scope
from dscli.reports.statistics.stored import FieldStatistics, Statistics, Value, load_statistics
from dscli.runtime.dataclasses import dataclass, replace
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.options import option, parse_names
from dscli.schema.conversions import as_iso_text, decimals_as_numbers, leaf_at
from dscli.schema.features import class_names, with_class_names
from dscli.schema.paths import with_type_at
from dscli.schema.types import LOOSE, LOOSE_DTYPE, TEXT, Type
from dscli.stream.fields import requiring_fields
from dscli.stream.stream import Stream

_UNKNOWN = "<unknown>"


@dataclass(frozen=True)
class Encode(Operation):
    """Turns categories into ids and numbers into standard scores, by stored statistics.

    Write the statistics of the training data with inspect --write-stats, and encode every split
    with them. Each item of a list is encoded, and what is missing stays missing.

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
            "--ids A,B",
            "Each value becomes its index among the sorted values.",
            parse=parse_names,
            repeats=True,
        ),
    ] = ()
    standardize: Annotated[
        tuple[str, ...],
        option(
            "--standardize A,B",
            "Each number becomes (x - mean) / std, as float32.",
            parse=parse_names,
            repeats=True,
        ),
    ] = ()
    unknown: Annotated[
        int | None,
        option("--unknown N", "The id of a value that the statistics lack. Default: an error."),
    ] = None

    scope = Scope.ONE_TO_ONE

    def build(self, stream: Stream) -> Stream:
        if not self.ids and not self.standardize:
            raise UsageError("encode needs --ids or --standardize")
        if twice := [path for path in self.ids if path in self.standardize]:
            raise UsageError(f"'{twice[0]}' is in both --ids and --standardize")
        if self.unknown is not None and not (self.ids and -(2**63) <= self.unknown < 2**63):
            raise UsageError("--unknown must be an int64" if self.ids else "--unknown needs --ids")
        paths = (*self.ids, *self.standardize)
        fields = [self.stats.field(path) for path in paths]
        values = requiring_fields(stream, paths).values()
        values = values.map(decimals_as_numbers(stream.schema, paths))
        for path, field in zip(paths, fields, strict=True):
            _require_same_unit(path, field, leaf_at(stream.schema, path))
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
        names = [
            *_names(known, leaf_at(values.schema, path)),
            *[_UNKNOWN] * (self.unknown == len(known)),
        ]
        leaf = Type("int64")
        # TFDS and Hugging Face take -1 for "no class", and refuse any other id without a name.
        if -1 <= (self.unknown or 0) < len(names) == len(set(names)):
            leaf = with_class_names(leaf, names)
        elif len(names) == len(set(names)):
            values.settings.note(
                f"field '{path}' gets no class names, since {self.unknown} would have none; "
                f"--unknown {len(known)} or -1 keeps them"
            )
        schema = _with_leaf(values.schema, path, leaf)
        return values.map(kernel.encode_ids(path, keys, self.unknown), schema=schema)

    def _standardized(self, values: Stream, path: str, field: FieldStatistics) -> Stream:
        if not field.numbers:
            cause = "--standardize needs numbers, and the statistics have none of this field"
            raise UsageError(cause, file=self.stats.path, field=path)
        step = kernel.standardize(path, field.numbers.mean, field.numbers.std)
        return values.map(step, schema=_with_leaf(values.schema, path, Type("float32")))


def _require_same_unit(path: str, field: FieldStatistics, leaf: Type) -> None:
    stored = field.logical
    is_text = leaf.kind in TEXT and not leaf.logical and field.numbers
    if (leaf.is_time or is_text) and stored and stored != str(leaf.logical):
        cause = f"it is {leaf}, and the statistics are of {stored}; add --cast {path}={stored}"
        raise TypeConflictError(cause, field=path)


def _names(values: list[Value], leaf: Type) -> list[str]:
    """Times are named in ISO 8601, and the ids of classes keep their names."""
    if leaf.is_time:
        return list(map(_name, kernel.to_python(as_iso_text(leaf)(kernel.from_python(values)))))
    classes = dict(enumerate(class_names(leaf) or ()))
    return [classes.get(each, _name(each)) if type(each) is int else _name(each) for each in values]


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
