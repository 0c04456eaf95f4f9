"""Python's parser reads an expression, and the forms that are allowed become a tree."""

import ast
import base64
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from dscli.expressions.sets import is_set, with_sets
from dscli.expressions.tree import NONE, Node
from dscli.runtime.errors import UsageError, suggestion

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
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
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


class _Signature(NamedTuple):
    takes: str
    """For messages."""
    least: int = 1
    most: int | None = 1
    """Of the arguments by position."""
    names: tuple[str, ...] = ()
    """The keyword of each position, where it has one."""


def _alike(names: str, signature: _Signature) -> dict[str, _Signature]:
    return dict.fromkeys(names.split(), signature)


_OPERATORS = ("len", "min", "max", "sum", "abs", "any", "all", "isnan")
FUNCTIONS = {
    **_alike("len sum abs any all isnan str float bool list hash", _Signature("one value")),
    "set": _Signature("nothing, or one list", 0),
    "counts": _Signature("one list"),
    "ngrams": _Signature("a list and a length", 2, 2, ("", "n")),
    **_alike("floor ceil sqrt exp", _Signature("one number")),
    **_alike("min max", _Signature("a list, or several values", 1, None)),
    "int": _Signature("a value, and perhaps a base", 1, 2, ("", "base")),
    "round": _Signature("a number, and perhaps ndigits", 1, 2, ("number", "ndigits")),
    "log": _Signature("a number, and perhaps a base", 1, 2),
    "sorted": _Signature("a list, and perhaps reverse=True", 1, 1, ("", "reverse")),
    "range": _Signature("a stop, or a start, a stop and perhaps a step", 1, 3),
    "enumerate": _Signature("a list, and perhaps a start", 1, 2, ("iterable", "start")),
    "zip": _Signature("lists, and perhaps strict=True", 0, None),
    **_alike("matches findall", _Signature("a pattern and a text", 2, 2, ("pattern", "text"))),
    "sub": _Signature(
        "a pattern, a replacement and a text", 3, 3, ("pattern", "replacement", "text")
    ),
    "field": _Signature('one name in quotes, as in field("a/b")', 1, 0),
}
METHODS = {
    **_alike("lower upper islower isupper", _Signature("nothing", 0, 0)),
    **_alike("isalpha isdigit isalnum isspace", _Signature("nothing", 0, 0)),
    **_alike("strip lstrip rstrip", _Signature("nothing, or the characters", 0, 1)),
    **_alike(
        "startswith endswith count find index",
        _Signature("a value, and perhaps a start and an end", 1, 3),
    ),
    "replace": _Signature("two texts, and perhaps a count", 2, 3, ("", "", "count")),
    "split": _Signature("nothing, or sep and perhaps maxsplit", 0, 2, ("sep", "maxsplit")),
    "splitlines": _Signature("nothing, or keepends=True", 0, 1, ("keepends",)),
    "join": _Signature("one list"),
    "get": _Signature("a key, and perhaps a default", 1, 2),
}
_ALLOWED = (
    "expressions have comparisons, and, or, not, in, arithmetic, is None, indexing, a.b, "
    f"a if c else b, comprehensions, dicts, sets, and the functions {', '.join(FUNCTIONS)}"
)


def parse(text: str, resolve: Callable[[str], str]) -> Node:
    try:
        return _parsed(text, resolve)
    except UsageError as error:
        from dscli.expressions.guesses import respellings

        for better in respellings(text):
            with suppress(UsageError):
                _parsed(better, str)
                break
        else:
            raise
        cause = error.cause.partition(", as in ")[0]
        if not re.search(r"(: write [^`]*|is a method|is a function)$", cause):  # else it is apt
            cause = f"`{text}` is not an expression: write it as Python does"
        raise UsageError(f"{cause}, as in `{better}`") from None


def _parsed(text: str, resolve: Callable[[str], str]) -> Node:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            syntax = ast.parse(text, mode="eval").body
        tree = _Compiler(text, resolve).node(syntax, 0)
        tree.term()  # the kernel refuses what is no UTF-8
    except SyntaxError as error:
        raise UsageError(f"`{text}` is not an expression: {_syntax_advice(text, error)}") from None
    except (RecursionError, MemoryError):
        raise UsageError(f"the expression is nested more than {_DEEPEST} deep") from None
    except ValueError as error:
        raise UsageError(f"{text!a} is not an expression: {error}") from None
    return tree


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


def _is_dict_literal(node: Node) -> bool:
    """Whether it may be one, or a dict inside one."""
    if node.action in ("if", "and", "or", "get", "look up"):
        return any(map(_is_dict_literal, node.operands))
    return node.action == "dict"


class _Compiler:
    def __init__(self, text: str, resolve: Callable[[str], str]) -> None:
        self._lines = text.encode(errors="surrogateescape").splitlines(keepends=True)
        self._resolve = resolve
        self._variables: dict[str, int] = {}
        self._slots = 0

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
            case ast.Name(id=name) if name not in self._variables:
                return self.source(node)  # Python normalizes names, but a field's is exact
            case ast.Call(ast.Name("field"), [ast.Constant(str() as path)], []) if path:
                return path
            case ast.Attribute(value=parent):
                return (above := self.path_of(parent)) and f"{above}/{self.attribute(node)}"
            case ast.Subscript(parent, ast.Constant(str() as name)) if name:
                return (above := self.path_of(parent)) and f"{above}/{name}"
        return None

    def node(self, node: ast.expr, depth: int) -> Node:
        if depth > _DEEPEST:
            raise RecursionError
        source = self.source(node)

        def made(operation: str, *operands: ast.expr | None, name: str = "") -> Node:
            nodes = [self.node(one, depth + 1) if one else NONE for one in operands]
            return with_sets(Node(operation, source, tuple(nodes), name))

        if path := self.path_of(node):
            return made("field", name=self._resolve(path))
        if (value := _literal(node)) is not ...:
            return Node("constant", source, value=value)
        match node:
            case ast.Name(id=name):
                return Node("variable", source, slot=self._variables[name])
            case ast.BoolOp(op=join, values=operands):
                return made(self.operation(join, node), *operands)
            case ast.BinOp() if re.fullmatch(r"\d{4}-\d\d-\d\d", source):
                raise self.refusal(node, "a date goes in quotes")
            case ast.BinOp(left=left, op=binary, right=right):
                result = made(_OPERATIONS.get(type(binary), ""), left, right)
                if not is_set(result):
                    self.operation(binary, node)  # which refuses some
                return result
            case ast.UnaryOp(op=unary, operand=operand):
                return made(self.operation(unary, node), operand)
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return made("if", test, body, otherwise)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return made("list", *items)
            case ast.Dict(keys=keys, values=values) if all(keys):
                pairs = zip(keys, values, strict=True)
                return made("call", *(part for pair in pairs for part in pair), name="dict")
            case ast.Set(elts=items):
                return Node("call", source, (made("list", *items),), "set")
            case ast.SetComp():
                return Node("call", source, (self.comprehension(node, depth + 1),), "set")
            case ast.ListComp() | ast.GeneratorExp():
                return self.comprehension(node, depth + 1)
            case ast.Attribute(value=parent):
                return made("member", parent, name=self.attribute(node))
            case ast.Subscript(value=parent, slice=ast.Slice(lower=start, upper=stop, step=step)):
                return made("slice", parent, start, stop, step)
            case ast.Subscript(value=parent, slice=index):
                if isinstance(index, ast.Tuple) and not isinstance(parent, ast.Dict):
                    raise self.refusal(node, "index one axis at a time, as in x[0][1]")
                indexed = made("index", parent, index)
                if _is_dict_literal(indexed.operands[0]):
                    return replace(indexed, operation="call", name="look up")
                return indexed
            case ast.Compare():
                return with_sets(self.chain(node, depth + 1))
            case ast.Call():
                return with_sets(self.call(node, depth + 1))
        raise self.refusal(node)

    def operation(self, operator: ast.AST, node: ast.expr) -> str:
        if instead := _INSTEAD.get(type(operator)):
            raise self.refusal(node, f"did you mean `{instead}`?")
        if type(operator) not in _OPERATIONS:
            raise self.refusal(node)
        return _OPERATIONS[type(operator)]

    def chain(self, node: ast.Compare, depth: int) -> Node:
        source, links = self.source(node), [self.node(node.left, depth)]
        for operator, right in zip(node.ops, node.comparators, strict=True):
            if isinstance(operator, ast.Is | ast.IsNot) and _literal(right) is not None:
                raise self.refusal(node, "`is` only goes with None; write == to compare")
            if isinstance(operator, ast.In | ast.NotIn) and isinstance(right, ast.Set):
                right = ast.copy_location(ast.List(right.elts, ast.Load()), right)
            links.append(Node(self.operation(operator, node), "", (self.node(right, depth),)))
        match links:
            case [left, Node("in" | "not in" as test, _, [Node("call", _, parts, "range")])]:
                within = Node("call", source, (left, *parts), "in range")
                return within if test == "in" else Node("not", source, (within,))
        return Node("chain", source, tuple(links))

    def comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp, depth: int
    ) -> Node:
        outer = self._variables
        clauses: list[Node] = []
        self._variables = dict(outer)
        for loop in node.generators:
            if loop.is_async:
                raise self.refusal(node)
            items = self.node(loop.iter, depth + len(clauses))
            clauses.append(Node("for", "", (self.target(loop.target), items)))
            for test in loop.ifs:
                clauses.append(Node("when", "", (self.node(test, depth + len(clauses)),)))
        body = self.node(node.elt, depth + len(clauses))
        self._variables = outer
        for clause in reversed(clauses):
            body = replace(clause, operands=(*clause.operands, body))
        operation = "comprehension" if isinstance(node, ast.ListComp) else "generator"
        return Node(operation, self.source(node), (body,))

    def target(self, node: ast.expr) -> Node:
        if isinstance(node, ast.Tuple | ast.List):
            return Node("unpack", "", tuple(map(self.target, node.elts)))
        if not isinstance(node, ast.Name):
            raise self.refusal(node, "a loop takes names, as in `for i, x in enumerate(xs)`")
        self._variables[node.id] = self._slots
        self._slots += 1
        return Node("variable", node.id, slot=self._variables[node.id])

    def call(self, node: ast.Call, depth: int) -> Node:
        source = self.source(node)
        if isinstance(node.func, ast.Attribute):
            name = self.method(node, node.func)
            subject = self.node(node.func.value, depth)
            given = self.arguments(node, name, METHODS[name], node.keywords, depth)
            return Node("call", source, (subject, *given), name)
        if not isinstance(node.func, ast.Name):
            raise self.refusal(node)
        if (name := node.func.id) in METHODS:
            raise self.refusal(node, f"{name} is a method, as in x.{name}(...)")
        if name not in FUNCTIONS:
            raise UsageError(f"expressions have no function '{name}'{suggestion(name, FUNCTIONS)}")
        if name == "zip":
            strict = [each.value for each in node.keywords if each.arg == "strict"]
            others = [each for each in node.keywords if each.arg != "strict"]
            lists = self.arguments(node, name, FUNCTIONS[name], others, depth)
            return Node(
                "call", source, (self.node(strict[0], depth) if strict else NONE, *lists), name
            )
        given = self.arguments(node, name, FUNCTIONS[name], node.keywords, depth)
        if name in ("any", "all", "sum") and given[0].operation == "isnan":
            given = (replace(given[0], operation="each isnan"),)
        if name in ("matches", "findall", "sub"):
            return Node("search", source, given, name)
        return (
            Node(name, source, given) if name in _OPERATORS else Node("call", source, given, name)
        )

    def method(self, node: ast.Call, method: ast.Attribute) -> str:
        name = self.attribute(method)
        if name in METHODS:
            return name
        if self.source(method.value) == "re":
            raise self.refusal(
                node,
                "write matches(pattern, text), findall(pattern, text) or sub(pattern, new, text)",
            )
        if name in FUNCTIONS:
            raise self.refusal(node, f"{name} is a function, as in {name}(x)")
        raise self.refusal(node, f"there is no method '{name}'{suggestion(name, METHODS)}")

    def arguments(
        self,
        node: ast.Call,
        name: str,
        signature: _Signature,
        keywords: Sequence[ast.keyword],
        depth: int,
    ) -> tuple[Node, ...]:
        """In their positions. One that a keyword passes over is None."""
        given = dict(enumerate(node.args))
        fits = signature.most is None or len(given) <= signature.most
        for named in keywords:
            at = signature.names.index(named.arg) if named.arg in signature.names else -1
            fits = fits and at >= 0 and at not in given
            given[at] = named.value
        if not fits or any(at not in given for at in range(signature.least)):
            raise self.refusal(node, f"{name} takes {signature.takes}")
        places = range(max(given, default=-1) + 1)
        return tuple([self.node(given[at], depth) if at in given else NONE for at in places])
