"""Gives inputs of different formats and types one codec and one type."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from dscli.batch.batches import Batches, limited
from dscli.batch.codec import VALUES, Codec
from dscli.kernel import IDENTITY, Converter
from dscli.nodes.profiling import profile_rows
from dscli.nodes.projection import projected
from dscli.nodes.stream import Stream
from dscli.runtime.errors import DscliError, TypeConflictError
from dscli.runtime.fault_policy import OnFault
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.schema.nodes import conformer, rounding
from dscli.schema.types import BARE_NAME, LOOSE_RECORD, Type
from dscli.schema.unify import missing_field, unify

_SAMPLE = 1000


@dataclass(frozen=True)
class InputType:
    """Inputs of one kind need no comparing."""

    codec: Codec
    schema: Type
    name: str | None
    is_empty: bool
    example: str = field(compare=False)
    sample: Callable[[], Batches] = field(compare=False)

    @staticmethod
    def of_stream(stream: Stream) -> "InputType":
        name = stream.files[0].path if stream.files else "the stream so far"
        sample = partial(stream.head, _SAMPLE)
        return InputType(stream.codec, stream.schema, None, False, name, sample)


@dataclass(frozen=True)
class UnifiedInputs:
    codec: Codec
    schema: Type
    converters: dict[InputType, Converter] = field(default_factory=dict)
    """For each input on its own, if they differ."""
    shared: tuple[Converter, Type] | None = None
    """For all of them together, if they do not."""
    fields: Sequence[str] = ()
    """If all that is to be done is to keep these."""

    def converter(self, kind: InputType) -> Converter:
        return self.converters.get(kind, IDENTITY)

    def adapt(self, stream: Stream) -> Stream:
        return stream.map(
            self.converter(InputType.of_stream(stream)), codec=self.codec, schema=self.schema
        )

    def finish(self, stream: Stream) -> Stream:
        if not self.shared:
            return projected(stream.values(self.fields), self.fields) if self.fields else stream
        return stream.map(self.shared[0], codec=VALUES, schema=self.shared[1])


def reshapes(options: ReadOptions) -> bool:
    return bool(options.fields or options.decode or options.cast or options.schema)


def unify_inputs(
    every: Sequence[InputType], options: ReadOptions, settings: Settings
) -> UnifiedInputs:
    kinds = list(dict.fromkeys(kind for kind in every if not kind.is_empty)) or list(every[:1])
    if not kinds:
        return UnifiedInputs(VALUES, LOOSE_RECORD)
    first = kinds[0]
    if len(kinds) == 1 and not first.name and not reshapes(replace(options, fields=())):
        return UnifiedInputs(first.codec, first.schema, fields=options.fields)

    from dscli.reading.shaping import allow_missing, shape_input

    shaped = {
        kind: shape_input(kind.codec, kind.schema, kind.name, options, settings.float32)
        for kind in kinds
    }
    if len(kinds) == 1:
        return UnifiedInputs(first.codec, first.schema, shared=shaped[first])
    schema = common_type([(kind.example, shaped[kind].schema) for kind in kinds], options)
    if (schema.kind == "loose" or schema.open) and not options.union:
        # Partitions differ only in their values, so the first speaks for them all.
        sorts = {(kind.codec.name, kind.schema, kind.name): kind for kind in reversed(kinds)}
        firsts = sorted(sorts.values(), key=kinds.index)
        _require_same_names(
            {kind: _names(kind, shaped[kind].convert) - set(options.fill) for kind in firsts}
        )
    schema = allow_missing(schema, list(options.fill))
    advice = " (--union lets the inputs' fields differ)"
    fit = partial(conformer, rounding(schema, settings.float32), "adopt", advice=advice)
    converters = {
        kind: convert if own == schema else convert.then(fit(source=own))
        for kind, (convert, own) in shaped.items()
    }
    return UnifiedInputs(VALUES, schema, converters)


def of_one_type(streams: Sequence[Stream], union: bool) -> list[Stream]:
    kinds = list(map(InputType.of_stream, streams))
    unified = unify_inputs(kinds, ReadOptions(union=union), streams[0].settings)
    return list(map(unified.adapt, streams))


def common_type(
    named: Sequence[tuple[str, Type]], options: ReadOptions, on_fault: OnFault = None
) -> Type:
    """Of inputs with these names and types. With `on_fault`, one that conflicts is left out."""
    declarer, schema = named[0] if named else ("", LOOSE_RECORD)
    for name, other in named[1:]:
        try:
            joined = unify(
                schema, other, (declarer, name), union=options.union, filled=list(options.fill)
            )
        except TypeConflictError as conflict:
            if not on_fault:
                raise
            on_fault(TypeConflictError(conflict.cause, file=name, field=conflict.field))
        else:
            declarer, schema = name if schema.is_loose else declarer, joined
    return schema


def stored_names(kinds: Sequence[InputType]) -> Iterator[str]:
    """The fields before any are left out, to suggest in place of a misspelt one."""
    for kind in dict.fromkeys(kinds):
        with suppress(DscliError), closing(kind.sample()) as batches:
            yield from profile_rows(islice(batches, 1), kind.codec).paths()


def _names(kind: InputType, convert: Converter) -> set[str]:
    with closing(kind.sample()) as batches:
        seen = profile_rows(limited(batches, _SAMPLE), Codec("shaped", lambda wanted: convert))
    return {*seen.fields, *([BARE_NAME] if seen.count > seen.times("object") else [])}


def _require_same_names(names: dict[InputType, set[str]]) -> None:
    known = [(kind, found) for kind, found in names.items() if found]
    for has, found in known:
        for lacks, others in known:
            if extra := sorted(found - others):
                raise missing_field(extra[0], has.example, lacks.example)
