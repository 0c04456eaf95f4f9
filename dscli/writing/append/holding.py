"""Holds new records to the type of stored ones."""

from dataclasses import replace

from dscli import kernel
from dscli.batch.codec import VALUES
from dscli.batch.rounding import rounding_if
from dscli.batch.steps import Step
from dscli.kernel import Converter
from dscli.nodes.profiling import profile_rows
from dscli.nodes.stream import Stream
from dscli.schema.features import require_stored_meanings
from dscli.schema.nodes import conformer, rounding
from dscli.schema.types import BARE_NAME, LOOSE, Type

_ADVICE = " (--append holds records to the stored types)"


def held_to(stream: Stream, stored: Type, *, float32: bool, is_text: bool) -> Stream:
    """The same values with the `stored` type. With `float32`, they may be rounded to fit.

    For a format that `is_text`, loose numbers that fit stay loose, so 1.50 is written so.
    """
    if stored.is_bare:  # such a file has not kept the name of its one field
        stream = _unnamed(stream)
    source = stream.files[0].path if stream.files else "the input"
    require_stored_meanings(stream.schema, stored, (source, "the stored records"))
    if is_text and not stream.codec.wraps_scalars:
        loose = _with_loose_floats(stored, stream.schema)
        stream, stored = stream if loose == stored else checked(stream, stored, float32), loose
    return stream.map(fit_step(stream, stored, float32=float32), codec=VALUES, schema=stored)


def checked(stream: Stream, stored: Type, float32: bool = False) -> Stream:
    """The same rows, which must fit."""
    check = fit_step(stream, stored, float32=float32)
    return stream.map(lambda rows: rows[: len(check(rows))])


def _with_loose_floats(stored: Type, new: Type) -> Type:
    if stored.kind == "float64" and new == LOOSE:
        return LOOSE
    if stored.kind != "struct" or new.kind not in ("struct", "loose"):
        return stored
    own = new.fields
    return stored.with_fields(
        {name: _with_loose_floats(field, own.get(name, LOOSE)) for name, field in stored.children}
    )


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
