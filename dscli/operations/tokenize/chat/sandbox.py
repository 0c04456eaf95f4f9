"""Runs a chat template as transformers does, within bounds, and notes what it writes for whom."""

import json
from collections.abc import Callable, Iterable, Mapping, Sized
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date
from functools import wraps
from itertools import accumulate
from typing import Any, NamedTuple, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from dscli.operations.tokenize.chat.messages import BadChat, Chat
from dscli.operations.tokenize.labels import Span

PROMPT = "add_generation_prompt"
GIVEN = ("messages", "tools", PROMPT)
"""The variables that change from chat to chat."""

_ROOM = 1 << 20
_GROWTH = 16
_PADDERS = ("center", "ljust", "rjust", "zfill", "expandtabs", "indent", "batch", "slice")
_LONGEST_MESSAGE = 300
_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_ATTRIBUTES = frozenset(("first", "last", "index", "index0"))
_LEFT = object()


class OutOfBounds(BadChat):
    pass


@dataclass(slots=True)
class _Run:
    room: int
    """The most characters of the output, and of any value on the way."""
    steps: int
    marks: tuple[str, str] = ("", "")
    pieces: list[str] = field(default_factory=list)
    events: list[tuple[int, int, object]] = field(default_factory=list)
    """For each pass of a loop, and for its end: the pieces so far, its depth, and its item."""

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OutOfBounds("the template takes too many steps for a chat of this size")

    def require_room(self, size: int) -> None:
        if size > self.room:
            raise OutOfBounds(
                f"the template makes over {self.room:,} characters, the limit for this chat"
            )


_run: ContextVar[_Run] = ContextVar("run")


class Rendered(NamedTuple):
    text: str
    chat: Chat
    run: _Run

    def spans_by_message(self) -> dict[int, list[Span]]:
        """What was written while a loop stood at each message. One with nothing is left out."""
        offsets = [0, *accumulate(map(len, self.run.pieces))]
        numbers = {id(message): number for number, message in enumerate(self.chat.messages)}
        found: dict[int, list[Span]] = {}
        owners, start = list[int | None](), 0
        for count, depth, item in self.run.events:
            if (stop := offsets[count]) > start and owners and owners[-1] is not None:
                spans = found.setdefault(owners[-1], [])
                spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, stop))
            start = stop
            del owners[depth:]
            if item is not _LEFT:
                owners.append(numbers.get(id(item), owners[-1] if owners else None))
        return found

    def end_of_loops(self) -> int:
        ends = (spans[-1][1] for spans in self.spans_by_message().values())
        return max(ends, default=len(self.text))


class Template:
    def __init__(self, source: str, variables: Mapping[str, Any], today: date) -> None:
        """It raises jinja2's TemplateSyntaxError."""
        sandbox = _Sandbox(today)
        tree = sandbox.parse(source)
        self.names = {name.name for name in tree.find_all(nodes.Name) if name.ctx == "load"}
        self.has_marks = any(
            each.name == _generation.__name__ for each in tree.find_all(nodes.Filter)
        )
        self.has_fixed_prompt = _has_fixed_prompt(tree)
        """Whether its generation prompt is the same for every chat."""
        self._compiled = sandbox.from_string(_Instrument().visit(tree).set_environment(sandbox))
        self._variables = {**sandbox.globals, "documents": None, **variables}
        self.eos = str(variables.get("eos_token") or "")

    def render(
        self, chat: Chat, prompt: bool = False, marks: tuple[str, str] = ("", "")
    ) -> Rendered:
        """`prompt` asks for the generation prompt. `marks` go around each `{% generation %}`."""
        room = _ROOM + _GROWTH * chat.size
        run = _Run(room, room + 4 * len(chat.messages) ** 2, marks)
        given = {"messages": chat.messages, "tools": chat.tools, PROMPT: prompt}
        context = self._compiled.new_context(self._variables | given, shared=True)
        token, size = _run.set(run), 0
        try:
            for piece in self._compiled.root_render_func(context):
                run.pieces.append(piece)
                if (size := size + len(piece)) > room:
                    run.require_room(size)
        except OutOfBounds:
            raise
        except Exception as error:
            said = " ".join(str(error).split())[:_LONGEST_MESSAGE] or type(error).__name__
            raise BadChat(f"the template raises: {said}") from None
        finally:
            _run.reset(token)
        return Rendered("".join(run.pieces), chat, run)


def _has_fixed_prompt(tree: nodes.Template) -> bool:
    """It ends with its only test for the prompt, in which no name depends on the chat."""
    names = list(tree.find_all(nodes.Name))
    last = next(reversed(tree.body), None)
    if not isinstance(last, nodes.If) or [each.name for each in names].count(PROMPT) != 1:
        return False
    changing = {*GIVEN, *(each.name for each in names if each.ctx != "load")}
    changing.update(macro.name for macro in tree.find_all(nodes.Macro))
    read = {each.name for each in last.find_all(nodes.Name)}
    return last.test == nodes.Name(PROMPT, "load") and read & changing == {PROMPT}


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**"))

    def __init__(self, today: date) -> None:
        # The optimizer would run filters while compiling, where no bound holds.
        extensions = [_Generation, loopcontrols]
        super().__init__(
            trim_blocks=True, lstrip_blocks=True, extensions=extensions, optimized=False
        )
        self._is_safe: dict[tuple[type, str], bool] = {}
        del self.filters["random"], self.globals["lipsum"]
        self.filters["tojson"] = _to_json
        for name in self.filters.keys() & {*_PADDERS, "tojson"}:
            self.filters[name] = _padding(self.filters[name])
        self.filters.update({hook.__name__: hook for hook in _HOOKS})
        self.globals.update(
            raise_exception=_raise_exception,
            strftime_now=lambda format: today.strftime(format),
            dict=_Dict(),
            namespace=_Namespace,
        )

    def concat(self, pieces: Iterable[str]) -> str:
        """Of what a macro or a block has written."""
        pieces = list(pieces)
        _run.get().require_room(sum(map(len, pieces)))
        return "".join(pieces)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """The commonest ones need no checks."""
        if type(obj) is dict and attribute in obj and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute]
        if type(obj) is LoopContext and attribute in _LOOP_ATTRIBUTES:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """The answer depends only on the type, and would take half of a template's time."""
        if (key := (type(obj), attr)) not in self._is_safe:
            self._is_safe[key] = super().is_safe_attribute(obj, attr, value)
        return self._is_safe[key]

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if getattr(function, "__name__", None) in _PADDERS:
            function = _padding(function)
        result = super().call(context, function, *map(_bounded, args), **kwargs)
        _run.get().spend(1 + len(result) if isinstance(result, range) else 1)
        return _bounded(result)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        for value, times in ((left, right), (right, left)):
            if isinstance(times, int) and isinstance(value, int | str | list | tuple):
                size = value.bit_length() if isinstance(value, int) else len(value)
                is_product = operator == "*" and isinstance(value, int)
                _run.get().require_room(size if is_product else size * times)
                break
        return super().call_binop(context, operator, left, right)


class _Dict:
    """`dict` without the methods that mutate."""

    fromkeys = staticmethod(dict.fromkeys)

    def __call__(self, /, *pairs: Any, **items: Any) -> dict[Any, Any]:
        return dict(*pairs, **items)


class _Namespace(Namespace):
    """Python looks up some names with an underscore itself, outside the sandbox."""

    def __init__(self, /, *pairs: Any, **items: Any) -> None:
        super().__init__()
        for name, value in dict(*pairs, **items).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            _raise_exception(f"a namespace may not have the attribute {name}")
        super().__setitem__(name, value)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """jinja2's own sorts the keys, and escapes for HTML."""
    options = {"ensure_ascii": ensure_ascii, "sort_keys": sort_keys}
    return json.dumps(value, indent=indent, separators=separators, **options)  # type: ignore[arg-type]


def _padding(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function whose result grows with an integer that it is given."""

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        widths = (each for each in (*args[-3:], *kwargs.values()) if isinstance(each, int))
        _run.get().require_room(max(widths, default=0))
        return function(*args, **kwargs)

    return checked


def _bounded(value: Any) -> Any:
    if isinstance(value, str | list | tuple) and len(value) > 256:
        (run := _run.get()).require_room(len(value))
        run.spend(len(value) >> 8)
    return value


def _counted(items: Iterable[Any]) -> Sized:
    sized = items if isinstance(items, Sized) else list(items)
    _run.get().spend(len(sized))
    return sized


def _entered(item: object, depth: int) -> None:
    (run := _run.get()).events.append((len(run.pieces), depth, item))


def _looked_up(value: object, depth: int) -> object:
    """In a loop over numbers, the pass belongs to the message that it puts in a variable."""
    if isinstance(value, dict) and "role" in value:
        _entered(value, depth)
    return _bounded(value)


def _left(depth: int) -> None:
    _entered(_LEFT, depth)


def _generation(text: str) -> str:
    return text.join(_run.get().marks)


_HOOKS = (_bounded, _counted, _entered, _looked_up, _left, _generation)


def _hook(hook: Callable[..., Any], value: Any, *constants: int) -> nodes.Filter:
    """As a filter, which costs a tenth of a call through the sandbox."""
    return nodes.Filter(value, hook.__name__, list(map(nodes.Const, constants)), [], None, None)


class _Generation(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.FilterBlock(body, _hook(_generation, None)).set_lineno(line)


class _Instrument(NodeTransformer):
    """Adds the hooks. `loops` tells of each enclosing loop whether it is over numbers.

    It is None where output goes to a buffer, and so has no place in the text yet.
    """

    def visit(self, node: Any, loops: tuple[bool, ...] | None = ()) -> Any:
        if isinstance(node, nodes.Macro | nodes.CallBlock | nodes.AssignBlock | nodes.FilterBlock):
            loops = None
        if isinstance(node, nodes.For):
            return self._loop(node, None if node.recursive else loops)
        self.generic_visit(node, loops)
        if isinstance(node, nodes.Assign) and loops and loops[-1]:
            node.node = _hook(_looked_up, node.node, len(loops) - 1)
        elif isinstance(node, nodes.Assign):
            node.node = _hook(_bounded, node.node)
        return node

    def _loop(self, node: nodes.For, loops: tuple[bool, ...] | None) -> list[nodes.Node]:
        is_range = isinstance(node.iter, nodes.Call) and node.iter.node == nodes.Name(
            "range", "load"
        )
        self.generic_visit(node, None if loops is None else (*loops, is_range))
        node.iter = _hook(_counted, node.iter)
        if loops is None:
            return [node]
        name = getattr(node.target, "name", None)
        item = nodes.Name(name, "load") if name else nodes.Const(None)
        node.body.insert(0, nodes.ExprStmt(_hook(_entered, item, len(loops))))
        return [node, nodes.ExprStmt(_hook(_left, nodes.Const(len(loops))))]
