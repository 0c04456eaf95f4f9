"""Expressions: Python's parser reads them, and the kernel evaluates the few forms allowed here."""

import ast
import base64
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dscli import kernel
from dscli.kernel import Converter, Rows, Term, evaluator, rows_from_list, rows_where
from dscli.runtime.errors import UsageError, suggestion

FUNCTIONS = ("len", "min", "max", "sum", "abs", "any", "all", "isnan", "field")
_DEEPEST = 150
_OPERATIONS: dict[type[ast.AST], str] = {
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Is: "==",
    ast.IsNot: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.NotIn: "not in",
}
_INSTEAD: dict[type[ast.AST], str] = {
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.Invert: "not",
    ast.BitXor: "**",
}
_ALLOWED = (
    "expressions have comparisons, and, or, not, in, arithmetic, is None, indexing, a.b, "
    f"and the functions {', '.join(FUNCTIONS)}"
)


@dataclass(frozen=True)
class Expression:
    text: str
    paths: tuple[str, ...]
    """The fields that it reads."""
    term: Term
    is_field: bool
    """It is nothing but the field at `paths[0]`."""

    @property
    def converter(self) -> Converter:
        """A record's value becomes the expression's value."""
        return evaluator(self.term)


def compile_expression(text: str, resolve: Callable[[str], str] = str) -> Expression:
    """`resolve` gives the path at which the records hold a field that the text names."""
    text = text.strip()
    compiler = _Compiler(text, resolve)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text, mode="eval").body
        term = compiler.term(tree, 0)
    except SyntaxError as error:
        raise UsageError(f"`{text}` is not an expression: {_syntax_advice(text, error)}") from None
    except (RecursionError, MemoryError):
        raise UsageError(f"the expression is nested more than {_DEEPEST} deep") from None
    except ValueError as error:
        raise UsageError(f"{text!a} is not an expression: {error}") from None
    return Expression(text, tuple(compiler.paths), term, compiler.path_of(tree) is not None)


def passing(rows: Rows, decoder: Converter, expression: Expression) -> Rows:
    """The rows for which the expression is true, untouched. An error in it raises a Fault."""
    return _compacted(rows_where(rows, decoder, expression.term, True), rows)


def failing(rows: Rows, decoder: Converter, expression: Expression) -> Rows:
    """The rows for which the expression is not true, untouched. An error in it raises a Fault."""
    return _compacted(rows_where(rows, decoder, expression.term, False), rows)


def _compacted(view: Rows, whole: Rows) -> Rows:
    """A few rows must not keep their whole batch alive in a stage that counts its memory."""
    return view if view.nbytes * 8 >= whole.nbytes * 7 else view.copy()


def _syntax_advice(text: str, error: SyntaxError) -> str:
    if not text:
        return "it is empty"
    rest = (error.text or "")[max((error.offset or 1) - 1, 0) :]
    if rest.startswith("="):
        return "write == to compare"
    if rest.startswith(("&", "|", "!")):
        return "write and, or, not"
    return f'{error.msg}; a field with an unusual name is written field("name")'


def _literal(node: ast.expr) -> Any:
    """The value of a constant or a list of them, as JSON takes it; else Ellipsis."""
    match node:
        case ast.Constant(value=bytes() as raw):
            return {"$b64": base64.b64encode(raw).decode()}
        case ast.Constant(value=None | int() | float() | str() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            values = [_literal(item) for item in items]
            return ... if ... in values else values
    return ...


class _Compiler:
    def __init__(self, text: str, resolve: Callable[[str], str]) -> None:
        self._lines = text.encode(errors="surrogateescape").splitlines(keepends=True)
        self._resolve = resolve
        self.paths: dict[str, None] = {}

    def source(self, node: ast.expr) -> str:
        lines = self._lines[node.lineno - 1 : node.end_lineno]
        lines[-1] = lines[-1][: node.end_col_offset]
        return b"".join(lines)[node.col_offset :].decode()

    def refusal(self, node: ast.expr, advice: str = _ALLOWED) -> UsageError:
        return UsageError(f"`{self.source(node)}` is not allowed; {advice}")

    def attribute(self, node: ast.Attribute) -> str:
        if node.attr.startswith("__"):
            raise self.refusal(node, 'a field with such a name is written field("a/__b")')
        return node.attr

    def path_of(self, node: ast.expr) -> str | None:
        match node:
            case ast.Name():
                return self.source(node)  # Python normalizes names, but a field's is exact
            case ast.Call(ast.Name("field"), [ast.Constant(str() as path)], []) if path:
                return path
            case ast.Attribute(value=parent):
                return (above := self.path_of(parent)) and f"{above}/{self.attribute(node)}"
            case ast.Subscript(parent, ast.Constant(str() as name)) if name:
                return (above := self.path_of(parent)) and f"{above}/{name}"
        return None

    def term(self, node: ast.expr, depth: int) -> Term:
        if depth > _DEEPEST:
            raise RecursionError
        source = self.source(node)

        def made(operation: str, *operands: ast.expr | None, detail: str = "") -> Term:
            terms = [self.term(one, depth + 1) if one else _constant(None, "") for one in operands]
            return Term(operation, source, terms, detail.encode())

        if path := self.path_of(node):
            path = self._resolve(path)
            self.paths[path] = None
            return made("field", detail=path)
        if (value := _literal(node)) is not ...:
            return _constant(value, source)
        match node:
            case ast.BoolOp(op=join, values=operands):
                return made(self.operation(join, node), *operands)
            case ast.BinOp(left=left, op=binary, right=right):
                return made(self.operation(binary, node), left, right)
            case ast.UnaryOp(op=unary, operand=operand):
                return made(self.operation(unary, node), operand)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return made("list", *items)
            case ast.Attribute(value=parent):
                return made("member", parent, detail=self.attribute(node))
            case ast.Subscript(value=parent, slice=ast.Slice(lower=start, upper=stop, step=step)):
                return made("slice", parent, start, stop, step)
            case ast.Subscript(slice=ast.Tuple()):
                raise self.refusal(node, "index one axis at a time, as in x[0][1]")
            case ast.Subscript(value=parent, slice=index):
                return made("index", parent, index)
            case ast.Compare():
                return self.chain(node, depth + 1)
            case ast.Call():
                return self.call(node, depth + 1)
        raise self.refusal(node)

    def operation(self, operator: ast.AST, node: ast.expr) -> str:
        if instead := _INSTEAD.get(type(operator)):
            raise self.refusal(node, f"did you mean `{instead}`?")
        if type(operator) not in _OPERATIONS:
            raise self.refusal(node)
        return _OPERATIONS[type(operator)]

    def chain(self, node: ast.Compare, depth: int) -> Term:
        links = [self.term(node.left, depth)]
        for operator, right in zip(node.ops, node.comparators, strict=True):
            if isinstance(operator, ast.Is | ast.IsNot) and _literal(right) is not None:
                raise self.refusal(node, "`is` only goes with None; write == to compare")
            if isinstance(operator, ast.In | ast.NotIn) and isinstance(right, ast.Set):
                right = ast.copy_location(ast.List(right.elts, ast.Load()), right)
            links.append(Term(self.operation(operator, node), "", [self.term(right, depth)]))
        return Term("chain", self.source(node), links)

    def call(self, node: ast.Call, depth: int, nan_test: str = "isnan") -> Term:
        if not isinstance(node.func, ast.Name):
            raise self.refusal(node)
        name, arguments = node.func.id, node.args
        if name not in FUNCTIONS:
            raise UsageError(f"expressions have no function '{name}'{suggestion(name, FUNCTIONS)}")
        if name == "field":
            raise self.refusal(node, 'field takes one name in quotes, as in field("a/b")')
        takes_several = name in ("min", "max")
        if node.keywords or not arguments or (len(arguments) > 1 and not takes_several):
            wanted = "a list, or several values" if takes_several else "one value"
            raise self.refusal(node, f"{name} takes {wanted}")
        match arguments:
            case [ast.Call(func=ast.Name("isnan")) as inner] if name in ("any", "all", "sum"):
                operands = [self.call(inner, depth + 1, "each isnan")]
            case _:
                operands = [self.term(argument, depth) for argument in arguments]
        return Term(nan_test if name == "isnan" else name, self.source(node), operands)


def _constant(value: Any, source: str) -> Term:
    text = json.dumps(value, ensure_ascii=False).encode()
    return Term("constant", source, detail=kernel.parse_json()(rows_from_list([text])).to_list()[0])
