"""`select`: renames fields, numbers the records, sets fields in turn, then keeps or drops them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Annotated

from dscli import kernel
from dscli.expressions import advice_on, compile_expression, with_value
from dscli.kernel import Buffer, Rows
from dscli.nodes.fields import requiring_fields
from dscli.nodes.numbering import enumerated
from dscli.nodes.projection import projected
from dscli.nodes.stream import Paths, Stream
from dscli.operations.base import Operation, Scope
from dscli.operations.lists.pad_marks import with_renamed_marks
from dscli.runtime.errors import UsageError
from dscli.runtime.options import option, parse_names, parse_pairs
from dscli.schema.editing import moved_path, renamed_type, with_field
from dscli.schema.paths import join_path, lies_under, lies_within
from dscli.schema.settling import MAX_DEPTH
from dscli.schema.types import Type

Pairs = tuple[tuple[str, str], ...]


class _Names:
    """Relates a field's old and new names, either of which the options may use."""

    def __init__(self, rename: Mapping[str, str]) -> None:
        self.rename = {old: new for old, new in rename.items() if old != new}
        self.assigned: list[str] = []
        for (old, new), (other, its_new) in permutations(self.rename.items(), 2):
            if new == its_new:
                raise UsageError(f"--rename gives both '{old}' and '{other}' the name '{new}'")
            if lies_under(old, other):
                raise UsageError(f"--rename names both '{other}' and '{old}'; use two selects")

    @property
    def made(self) -> list[str]:
        return [*self.rename.values(), *self.assigned]

    def current(self, path: str) -> str:
        return path if lies_within(path, self.made) else moved_path(path, self.rename)

    def in_input(self, current: Iterable[str]) -> list[str]:
        back = {new: old for old, new in self.rename.items()}
        return [moved_path(path, back) for path in current if not lies_within(path, self.assigned)]


def _parse_pairs(flag: str, texts: Sequence[str]) -> Pairs:
    return tuple(parse_pairs(flag, texts).items())


def _parse_assignments(flag: str, texts: Sequence[str]) -> Pairs:
    """A field may be set again, from its earlier value. `n = 1` sets n, as in Python."""
    pairs = (pair for text in texts for pair in _parse_pairs(flag, [text]))
    return tuple((name.rstrip() if code[:1] == " " else name, code) for name, code in pairs)


@dataclass(frozen=True)
class Select(Operation):
    """Keeps, drops, renames or computes fields.

    Fields are renamed first, then numbered, then set in the order given, then kept or
    dropped. All but --enumerate can be repeated, and nested fields are written a/b.

    Renames happen all at once, so fields can swap, and a/b=b moves one out of its parent. Fields
    stay in the record's order, and new ones come last. One that is kept, renamed or copied keeps
    its type. A computed float is a float64.

    --enumerate counts through all files and repeats before it. With --worker, each worker counts
    its own records.

    Example:
        dscli select train.jsonl --rename text=prompt --set 'size=len(tokens)' --drop tokens

    Memory: streams, a few batches at a time.
    """

    keep: Annotated[
        tuple[str, ...],
        option("--keep A,B", "Keep only these, and what is renamed or set.", parse=parse_names),
    ] = ()
    drop: Annotated[
        tuple[str, ...], option("--drop A,B", "Leave these fields out.", parse=parse_names)
    ] = ()
    rename: Annotated[
        Pairs,
        option("--rename OLD=NEW", "Rename or move a field.", parse=_parse_pairs, repeats=True),
    ] = ()
    assignments: Annotated[
        Pairs,
        option(
            "--set F=EXPR",
            "Add or replace a field; see dscli help expressions.",
            parse=_parse_assignments,
            repeats=True,
        ),
    ] = ()

    enumerate: Annotated[
        str | None, option("--enumerate F", "Set F to the record's position, from 0, as int64.")
    ] = None

    @property
    def scope(self) -> Scope:
        return Scope.EXCHANGE if self.numbers else Scope.ONE_TO_ONE

    @property
    def numbers(self) -> bool:
        return self.enumerate is not None

    @property
    def made(self) -> tuple[str, ...]:
        numbered = () if self.enumerate is None else (self.enumerate,)
        return (*dict(self.rename).values(), *numbered, *dict(self.assignments))

    def build(self, stream: Stream) -> Stream:
        stream, keep, drop = stream.with_json_opened(), self.keep, self.drop
        rename = dict(self.rename)
        if not (keep or drop or self.made):
            raise UsageError("select needs --keep, --drop, --rename, --set or --enumerate")
        if "" in (*rename, *self.made):
            raise UsageError("a field's name is empty")
        if any(path.count("/") >= MAX_DEPTH for path in self.made):
            raise UsageError(f"a field would be nested too deeply: the limit is {MAX_DEPTH} levels")
        names, was_empty = _Names(rename), set(_empty_structs(stream.schema, ""))
        for flag, paths in (("--keep", keep), ("--rename", names.rename)):
            if both := [path for path in drop if path in paths]:
                raise UsageError(f"both {flag} and --drop name '{both[0]}'")

        replaced = [path for path in drop if path in names.rename.values()]
        used = [*rename, *replaced]
        expressions = []
        if self.enumerate is not None:
            names.assigned.append(self.enumerate)
        for path, text in self.assignments:
            expression = compile_expression(text, names.current)
            expressions.append((path, expression))
            used += names.in_input(expression.paths)
            names.assigned.append(path)
        kept = [names.current(path) for path in keep]
        dropped = [names.current(path) for path in drop if path not in replaced]
        used += names.in_input([*kept, *dropped])

        required = [path for path in used if not any(lies_under(new, path) for new in names.made)]
        wanted = list(dict.fromkeys([*used, *keep])) if keep else []
        advise = advice_on([text for _, text in self.assignments])
        stream = requiring_fields(stream, list(dict.fromkeys([*rename, *required])), advise=advise)
        stream = stream.values(wanted)
        stream = projected(projected(stream, wanted), replaced, keep=False)
        if names.rename:
            schema = with_renamed_marks(renamed_type(stream.schema, names.rename), names.rename)
            deepens = any(new.count("/") > old.count("/") for old, new in names.rename.items())
            renamer, limit = kernel.rename_fields(names.rename), stream.settings.max_record_size
            fields = Paths([*names.rename, *names.rename.values()], passes_on=True)
            step = kernel.within_limits(renamer, "", limit, deepens)
            stream = stream.map(step, fields, schema=schema)
        if self.enumerate is not None:
            stream = _with_positions(stream, self.enumerate)
        for path, expression in expressions:
            stream = with_value(stream, path, expression)
        if keep and names.made:
            stream = projected(stream, [*kept, *names.made])
        stream = projected(stream, dropped, keep=False)
        # Typed formats cannot hold a struct that has lost its last field.
        while emptied := [
            path for path in _empty_structs(stream.schema, "") if path not in was_empty
        ]:
            stream = projected(stream, emptied, keep=False)
        return stream


def _with_positions(values: Stream, path: str) -> Stream:
    def step(rows: Rows, positions: Buffer) -> Rows:
        return kernel.set_numbers(rows, path, positions)

    schema = with_field(values.schema, path, Type("int64"))
    return enumerated(values, step, Paths([path], passes_on=True), schema=schema)


def _empty_structs(node: Type, parent: str) -> Iterator[str]:
    for name, child in node.element.children:
        path, element = join_path(parent, name), child.element
        if element.kind == "struct" and not element.children and not element.open:
            yield path
        yield from _empty_structs(element, path)
