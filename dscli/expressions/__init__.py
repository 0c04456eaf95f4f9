"""Expressions: Python's parser reads them, and the kernel evaluates the forms allowed here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from dscli import kernel
from dscli.batch.codec import VALUES
from dscli.batch.field_values import field_reader
from dscli.batch.steps import apply_steps
from dscli.expressions.binding import Binder
from dscli.expressions.readings import deciding
from dscli.expressions.syntax import parse
from dscli.expressions.tree import Node
from dscli.kernel import IDENTITY, Converter, Fault, Rows, Searches, Term
from dscli.nodes.fields import Advise
from dscli.nodes.stream import Paths, Stream
from dscli.runtime.errors import UsageError
from dscli.schema.editing import type_of_field, with_field
from dscli.schema.nodes import conformer
from dscli.schema.types import LOOSE, Type, struct

_NESTING = ("list", "dict", "comprehension", "generator", "zip", "enumerate", "member", "ngrams")


@dataclass(frozen=True)
class Expression:
    text: str
    tree: Node

    @property
    def paths(self) -> tuple[str, ...]:
        """The fields that it reads."""
        return tuple({node.name: None for node in self.tree.walk() if node.operation == "field"})


def compile_expression(text: str, resolve: Callable[[str], str] = str) -> Expression:
    """`resolve` gives the path at which the records hold a field that the text names."""
    text = text.strip()
    tree = parse(text, resolve)
    for node in tree.walk():
        if node.operation == "search":
            from dscli.expressions.regex import require_valid

            require_valid(node)
    return Expression(text, tree)


def advice_on(texts: Sequence[str]) -> Advise:
    """For `requiring_fields`: a field that is missing may be text without its quotes."""

    def advise(path: str, known: Iterable[str]) -> str:
        from dscli.expressions.guesses import about_missing_field

        return about_missing_field(texts, path, known)

    return advise


class Program:
    """A tree that is bound to a type, ready for the kernel. An error in it raises a Fault."""

    def __init__(self, tree: Node, limit: int) -> None:
        self._term = tree.term()
        self._limit = limit
        self.counted = _only_counted(tree)
        self._askers: list[Term] = []
        if any(node.operation == "search" for node in tree.walk()):
            from dscli.expressions.regex import askers

            self._askers = [asker.term() for asker in askers(tree)]

    @property
    def has_searches(self) -> bool:
        return bool(self._askers)

    def converter(self, values: Rows | None = None) -> Converter:
        """A record's value becomes the expression's. With searches, it serves only `values`."""
        return kernel.evaluator(self._term, self._limit, self._searches(values))

    def passing(self, rows: Rows, decoder: Converter, wanted: bool = True) -> Rows:
        """A view of the rows for which its truth is `wanted`."""
        tested, fault = rows, None
        if self._askers:
            tested, fault = apply_steps([decoder], rows)
            rows, decoder = rows[: len(tested)], IDENTITY
        searches = self._searches(tested)
        view = kernel.rows_where(tested, rows, decoder, self._term, wanted, self._limit, searches)
        if fault:
            raise Fault(fault.code, fault.message, fault.field, fault.origin, view)
        return view

    def _searches(self, values: Rows | None) -> Searches:
        if not self._askers or values is None:
            return Searches()
        from dscli.expressions.regex import answered

        return answered(values, self._askers, self._limit)


def _only_counted(tree: Node) -> list[str]:
    """The fields of which it takes nothing but the `len`."""
    uses = [
        (each.name, node.operation == "len")
        for node in tree.walk()
        for each in node.operands
        if each.operation == "field"
    ]
    read = {path.partition("/")[0] for path, is_counted in uses if not is_counted or "/" in path}
    return [path for path in dict(uses) if path not in read]


def as_test(stream: Stream, expression: Expression) -> tuple[Stream, Program]:
    """The expression as a test of the records of the stream that comes with it."""
    tree = expression.tree
    if tree.operation == "list" and any(each.operation == "chain" for each in tree.operands):
        raise UsageError(
            f"`{expression.text}` is a list, and so always true; join tests with `and` or `or`, "
            "and put values in brackets, as in `x in [1, 2]`"
        )
    for node in tree.walk():
        match node.operands if node.operation == "chain" else ():
            case [Node("constant", value=str(name)), Node("==" | "!=", _, [Node("constant")])]:
                field = name if name.isidentifier() else f"field({name!r})"
                raise UsageError(
                    f"`{node.source}` is the same for every record, since quotes make text; "
                    f"the field is written `{field}`"
                )
    binder = _binder(stream)
    program = Program(binder.bound(tree), stream.settings.max_record_size)
    return deciding(stream, binder.readings) if binder.readings else stream, program


def with_value(stream: Stream, path: str, expression: Expression) -> Stream:
    """A stream of values, with the field at `path` set to the expression."""
    binder, tree, limit = _binder(stream), expression.tree, stream.settings.max_record_size
    if tree.operation == "field":
        field, conform = type_of_field(stream.schema, tree.name), IDENTITY
    else:
        tree = binder.stored(binder.bound(tree))
        field = tree.type
        conform = IDENTITY if field == LOOSE else _conformer_of_field(path, field)
    program = Program(tree, limit)
    may_deepen = "/" in path or any(node.action in _NESTING for node in tree.walk())

    def setter(values: Rows | None = None) -> Converter:
        edit = kernel.set_field(path, program.converter(values).then(conform))
        return kernel.within_limits(edit, path, limit, may_deepen)

    stream = deciding(stream, binder.readings) if binder.readings else stream
    step = (lambda values: setter(values)(values)) if program.has_searches else setter()
    return stream.map(
        step, Paths([*expression.paths, path], True), schema=with_field(stream.schema, path, field)
    )


def _conformer_of_field(path: str, field: Type) -> Converter:
    """A conformer takes whole records, so the value goes inside one and comes out again."""
    conform = conformer(struct({path: field}), "adopt", source=LOOSE)
    return kernel.nest_under(path).then(conform).then(field_reader(path))


def _binder(stream: Stream) -> Binder:
    may_be_features = stream.codec.wraps_scalars or stream.codec == VALUES
    return Binder(stream.schema, may_be_features and not stream.from_python)
