"""What is known ahead of an expression's values: enough to follow times, decimals and features.

Beside the schema's kinds, a type here may be "none", a "tuple" of several types, or a "dict".
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from dscli.expressions.tree import Node
from dscli.runtime.errors import TypeConflictError
from dscli.schema.conversions import logical_leaves
from dscli.schema.literals import packed_literal
from dscli.schema.logical import MOST_DIGITS, NULL, Logical, common_logical
from dscli.schema.paths import join_path, type_at
from dscli.schema.types import FLOATS, INTEGERS, LOOSE, LOOSE_DTYPE, Type, list_of, struct

ORIGIN = "origin"
"""A hint: the path of the field that the values are taken from, unchanged."""
CHOICES = ("if", "get", "look up")
_CLASH = "clash"
"""A hint on a loose type: the two logical types that it mixes."""
_NONE, _INTEGER, _TEXT = Type("none", optional=True), Type("int64"), Type("string")
_FLOAT = Type("float64")
_FLOAT_RESULTS = ("/", "float", "sqrt", "log", "exp")
_INTEGER_RESULTS = ("len", "int", "floor", "ceil", "count", "find", "index", "in range", "hash")
_EXACT = ("+", "-", "*", "%", "//", "negative", "positive", "abs")
_KEEP_FLOAT = (*_EXACT, "**", "round")
_DIGITS = 38


def item_of(whole: Type) -> Type:
    if whole.kind == "tuple":
        return reduce(_either, (part for _, part in whole.children), _NONE)
    if whole.kind == "list":
        return whole.item.with_hints(origin=whole.hint(ORIGIN) or whole.item.hint(ORIGIN))
    return whole if whole.kind == "loose" else LOOSE


def part_of(whole: Type, key: object) -> Type:
    """What a constant index or key gives."""
    if (
        whole.kind == "tuple"
        and type(key) is int
        and -len(whole.children) <= key < len(whole.children)
    ):
        return whole.children[key][1]
    if whole.kind == "dict":
        return dict(whole.children).get(str(key)) or item_of(replace(whole, kind="tuple"))
    if not isinstance(key, str) or not key:
        return item_of(whole)
    if whole.kind == "list":
        return list_of(part_of(item_of(whole), key))
    found = type_at(whole, key) if whole.kind == "struct" else None
    origin = whole.hint(ORIGIN)
    return replace(found or LOOSE, optional=True).with_hints(
        origin=origin and join_path(origin, key)
    )


def result_type(node: Node) -> Type:
    """Given the types of its operands."""
    action, operands = node.action, node.operands
    types = [operand.type for operand in operands]
    if node.operation == "index" or action == "member":
        return part_of(types[0], node.name or operands[1].value)
    if action in _INTEGER_RESULTS or (action == "round" and len(types) == 1):
        return _INTEGER
    if action in _FLOAT_RESULTS or (action in _KEEP_FLOAT and any(map(_is_float, operands))):
        return _FLOAT
    if _is_choice(node):
        return _chosen(list(options_of(node)))
    if action in _EXACT:
        return _arithmetic(action, operands[0], operands[-1])
    match action:
        case "constant":
            kinds = {type(None): _NONE, int: _INTEGER, str: _TEXT}
            return list_of(_NONE) if node.value == [] else kinds.get(type(node.value), LOOSE)
        case "for" | "when":
            return types[-1]
        case "comprehension" | "generator":
            return list_of(types[0])
        case "list" if node.operation == "list":
            return _tuple(types)
        case "slice" if types[0].kind == "loose":
            return types[0]
        case "slice" | "sorted" | "list":
            return list_of(item_of(types[0])) if types[0].kind != "string" else LOOSE
        case "set" | "set &" | "set -":
            return list_of(item_of(types[0]) if types else _NONE)
        case "set |" | "set ^":
            return list_of(_either(item_of(types[0]), item_of(types[1])))
        case "ngrams":
            return list_of(list_of(item_of(types[0])))
        case "range" | "counts":
            return list_of(_INTEGER)
        case "zip":
            return list_of(_tuple([item_of(each) for each in types[1:]]))
        case "enumerate":
            return list_of(_tuple([_INTEGER, item_of(types[0])]))
        case "dict":
            keys = [key.value if isinstance(key.value, str) else "" for key in operands[::2]]
            return Type("dict", tuple(zip(keys, types[1::2], strict=True)))
        case "min" | "max":
            return item_of(types[0])
        case "sum":
            item = item_of(types[0])
            if item.kind in FLOATS:
                return _FLOAT
            if (scale := _scale(item)) is not None:
                return _decimal(scale) if item.logical else _INTEGER
            return (
                _leaf(item.logical) if item.logical and item.logical.name == "duration" else LOOSE
            )
        case "round" if types[0].logical and (scale := _scale(types[0])) is not None:
            places = operands[1].value
            return _decimal(min(scale, max(places, 0)) if type(places) is int else scale)
    return LOOSE


def stored_type(node: Node) -> Type:
    """The type of a field that is set to it: loose, unless it must say what its values mean."""
    if node.action in CHOICES and node.type.hint(ORIGIN) and node.type.kind != "loose":
        return node.type.with_hints(origin=None) if not node.type.children else _stored(node.type)
    if clash := node.type.hint(_CLASH):
        raise TypeConflictError(f"`{node.source}` may be {clash}; --cast gives both one type")
    return _stored(node.type)


def _stored(node: Type) -> Type:
    if node.kind == "tuple":
        items = [part for _, part in node.children]
        return _stored(list_of(reduce(_either, items)) if items else LOOSE)
    if node.kind == "dict":
        fields = {key: _stored(part) for key, part in node.children}
        node = LOOSE if "" in fields else replace(struct(fields), optional=node.optional)
    elif node.kind == "list":
        node = replace(list_of(_stored(node.item)), optional=node.optional)
    if any(logical_leaves(node)):
        return node.with_hints(origin=None)
    # Else `x / 3 if x else 0` would be an integer in a file that has only zeros.
    dtype = node.element.hint(LOOSE_DTYPE) or node.kind
    return LOOSE.with_hints(**{LOOSE_DTYPE: dtype}) if dtype in FLOATS else LOOSE


def _is_float(node: Node) -> bool:
    return node.type.kind in FLOATS or type(node.value) is float


def _tuple(parts: Sequence[Type]) -> Type:
    return Type("tuple", tuple(("", part) for part in parts))


def _leaf(logical: Logical) -> Type:
    return Type(logical.dtype, logical=logical)


def _decimal(scale: int, digits: int = 0) -> Type:
    precision = _DIGITS if max(scale, digits) <= _DIGITS else MOST_DIGITS
    return _leaf(Logical("decimal", precision=precision, scale=min(scale, MOST_DIGITS)))


def _scale(number: Type) -> int | None:
    """Of a decimal or an integer."""
    if number.logical:
        return max(number.logical.scale, 0) if number.logical.name == "decimal" else None
    return 0 if number.kind in (*INTEGERS, "bool") else None


def _is_choice(node: Node) -> bool:
    is_extreme = node.action in ("min", "max") and len(node.operands) > 1
    return is_extreme or node.action in (*CHOICES, "and", "or")


def options_of(node: Node, *, is_branch: bool = False) -> Iterator[Node]:
    """The nodes of which it gives one."""
    first, *rest = node.operands or (node,)
    if node.action == "if":
        for branch in rest:
            yield from options_of(branch, is_branch=True)
    elif node.action in ("get", "look up"):
        if first.action == "dict":
            yield from first.operands[1::2]
        else:
            yield Node("member", node.source, type=part_of(first.type, rest[0].value))
        if node.action == "get":
            yield rest[1] if len(rest) > 1 else Node("constant", "", type=_NONE)
    else:
        yield from node.operands if _is_choice(node) and not is_branch else (node,)


def _chosen(options: Sequence[Node]) -> Type:
    """A constant takes the type of the others if it fits, so `0 if c else label` is a label."""
    others = [each.type for each in options if each.operation != "constant"]
    found = reduce(_either, others) if others else LOOSE
    for each in options:
        if each.operation == "constant" and not _fits(each.value, found):
            found = _either(found, _FLOAT if _is_float(each) else each.type)
    return found


def _fits(value: object, leaf: Type) -> bool:
    kinds = {bool: ("bool",), int: (*INTEGERS, *FLOATS), float: FLOATS, str: ("string",)}
    if type(value) not in kinds or not (leaf.logical or leaf.kind in kinds[type(value)]):
        return False
    try:
        packed_literal(value, leaf, "")
    except TypeConflictError:
        return False
    return True


def _either(a: Type, b: Type) -> Type:
    optional = a.optional or b.optional
    if a.kind == "none" or a.logical == NULL:
        a, b = b, a
    if b.kind == "none" or b.logical == NULL:
        return replace(a, optional=True)
    if {a.kind, b.kind} <= {"list", "tuple"}:
        return replace(list_of(_either(item_of(a), item_of(b))), optional=optional)
    if replace(a, optional=b.optional).with_hints(origin=b.hint(ORIGIN)) == b:
        same = a.hint(ORIGIN) == b.hint(ORIGIN) or (a.kind != "loose" and b.hint(ORIGIN))
        return replace(a, optional=optional).with_hints(origin=a.hint(ORIGIN) if same else None)
    if a.kind == b.kind == "dict" and dict(a.children).keys() == dict(b.children).keys():
        parts = dict(b.children)
        return a.with_fields({key: _either(part, parts[key]) for key, part in a.children})
    if a.logical and b.logical:
        if logical := common_logical(a.logical, b.logical) or _instant(a.logical, b.logical):
            return replace(_leaf(logical), optional=optional)
        return LOOSE.with_hints(clash=f"a {a.logical} or a {b.logical}")
    if (x := _scale(a)) is not None and (y := _scale(b)) is not None:
        if logical := a.logical or b.logical:
            return replace(_decimal(max(x, y), logical.precision), optional=optional)
        return replace(_INTEGER, optional=optional)
    if not (a.logical or b.logical) and {a.kind, b.kind} <= {*INTEGERS, "float32", "float64"}:
        return replace(_FLOAT, optional=optional)
    return LOOSE.with_hints(clash=a.hint(_CLASH) or b.hint(_CLASH))


def _finer(a: Logical, b: Logical) -> str:
    """A unit in which both are whole."""
    common = common_logical(Logical("duration", a.unit), Logical("duration", b.unit))
    if common:
        return common.unit
    fine = max(a, b, key=lambda each: (not each.tick.months, each.tick.per_second))
    return fine.unit.lstrip("0123456789") if fine.tick.per_second > 1 else "s"


def _timestamp(unit: str, zone: str) -> Logical:
    return Logical("timestamp", "s" if unit[-1] in "YMWD" else unit, zone)


def _instant(a: Logical, b: Logical) -> Logical | None:
    """For a date and a timestamp, or timestamps of two zones."""
    if {a.name, b.name} == {"date", "timestamp"}:
        stamp = a if a.name == "timestamp" else b
        return _timestamp(_finer(a, b), stamp.zone) if stamp.is_utc or not stamp.zone else None
    return _timestamp(_finer(a, b), "UTC") if a.zone and b.zone else None


def _arithmetic(action: str, left: Node, right: Node) -> Type:
    a, b = left.type, right.type
    if action == "+" and {a.kind, b.kind} & {"list", "tuple"}:
        return list_of(_either(item_of(a), item_of(b)))
    if action == "*" and (lists := [each for each in (a, b) if each.kind in ("list", "tuple")]):
        return list_of(item_of(lists[0]))
    if (x := _scale(a)) is not None and (y := _scale(b)) is not None:
        if action == "//" or not (a.logical or b.logical):
            return _INTEGER
        digits = max(each.logical.precision for each in (a, b) if each.logical)
        return _decimal(x + y if action == "*" else max(x, y), digits)
    first, second = _time_beside(left, b), _time_beside(right, a)
    if not first or not second or action in ("*", "//"):
        return LOOSE
    if action == "+" and first.name == "duration":
        first, second = second, first
    unit = _finer(first, second)
    if first.name == "duration" == second.name or (action == "-" and second.name != "duration"):
        return _leaf(Logical("duration", unit))
    if second.name != "duration":
        return LOOSE
    step = second.tick
    in_days = step.months or step.step % (86400 * step.per_second) == 0
    if first.name == "date" and (in_days or not (a.is_time and b.is_time)):
        return _leaf(common_logical(first, Logical("date", second.unit)) or first)
    return _leaf(_timestamp(unit, first.zone))


def _time_beside(node: Node, other: Type) -> Logical | None:
    """Text is a time of the other's kind, or a duration in its unit."""
    if node.type.logical:
        return node.type.logical if node.type.is_time else None
    if node.type.kind != "string" or not other.logical or not other.is_time:
        return None
    if node.operation != "constant":
        return None
    is_length = node.value.lstrip(" +-")[:1] in ("P", "p")
    return Logical("duration", other.logical.unit) if is_length else other.logical
