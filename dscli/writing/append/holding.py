"""Holds new records to the type of stored ones."""

from dataclasses import replace

from dscli import kernel
from dscli.kernel import Converter
from dscli.reading.float32 import joined_narrowed, rounding
from dscli.runtime.errors import TypeConflictError
from dscli.runtime.text import shortened
from dscli.schema.features import class_names
from dscli.schema.nodes import conformer
from dscli.schema.paths import leaves
from dscli.schema.types import BARE_NAME, Type
from dscli.stream.codec import VALUES
from dscli.stream.profiling import profile_rows
from dscli.stream.rounding import rounding_if
from dscli.stream.stream import Step, Stream

_ADVICE = " (--append holds records to the stored types)"


def held_to(stream: Stream, stored: Type, *, float32: bool) -> Stream:
    """The same values with the `stored` type. With `float32`, they may be rounded to fit."""
    if stored.is_bare:  # such a file has not kept the name of its one field
        stream = _unnamed(stream)
    _require_same_classes(stream.schema, stored)
    source = stream.files[0].path if stream.files else "the input"
    joined_narrowed([(source, stream.schema)], stored, stream.settings)  # for its warning
    return stream.map(fit_step(stream, stored, float32=float32), codec=VALUES, schema=stored)


def fit_step(stream: Stream, stored: Type, *, float32: bool) -> Step:
    def fitting(rounds: bool) -> Converter:
        fit = conformer(rounding(stored, rounds), "adopt", advice=_ADVICE, source=stream.schema)
        return stream.codec.decoder().then(fit)

    return rounding_if(float32, fitting)


def _unnamed(stream: Stream) -> Stream:
    names = list(stream.schema.fields)
    if not stream.schema.is_declared:
        names = list(profile_rows(stream.head(1), stream.codec).fields)
    if len(names) != 1 or names == [BARE_NAME]:
        return stream
    field = stream.schema.fields.get(names[0])
    schema = replace(stream.schema, children=((BARE_NAME, field),)) if field else stream.schema
    return stream.values().map(kernel.rename_fields({names[0]: BARE_NAME}), schema=schema)


def _require_same_classes(new: Type, stored: Type) -> None:
    known = {path: class_names(leaf.element) for path, leaf in leaves(stored)}
    for path, leaf in leaves(new):
        ours, theirs = class_names(leaf.element), known.get(path)
        if ours and theirs and ours != theirs[: len(ours)]:
            here, there = (shortened(", ".join(map(str, names)), 60) for names in (ours, theirs))
            cause = (
                f"its classes are [{here}] but the stored ones are [{there}], so their ids "
                f"differ in meaning; --cast {path}=int64 appends them anyway"
            )
            raise TypeConflictError(cause, field=path)
