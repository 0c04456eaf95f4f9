"""The evaluator, against Python itself and against the rules in which it differs."""

import ast
import json
import math
import operator
import random
from functools import reduce

import numpy as np
import pytest

from dscli import kernel
from dscli.kernel import Fault, from_python, rows_from_list, to_python
from dscli.runtime.errors import UsageError
from dscli.stream.expressions import compile_expression, failing, passing

NUMBERS = [0, 1, -1, 2, 3, -7, 10, 2**53 + 1, 2**63 - 1, -(2**63), 2**64 - 1, 10**25 + 1]
NUMBERS += [0.0, -0.0, 0.1, 0.5, -2.5, 3.0, 1e300, 2.0**53, 1e25, math.inf, -math.inf]
VALUES = {
    "number": NUMBERS,
    "small": [-3, -2, -1, 0, 1, 2, 3],
    "text": ["", "a", "ab", "é", "añb", "b\0", "\U0001f600z"],
    "list": [[], [1], [3, 1, 2], [0, 0.5], [2**63, 2**63], ["a", "é"], [[1], [1, 2]], [1, None]],
    "other": [None, True, False, {}, {"a": 1, "ab": [2]}, {"ab": [2.0], "a": 1}],
}
FORMS = {
    "number": [
        *(f"(<number> {sign} <number>)" for sign in ("+", "-", "*", "/", "//", "%")),
        *("(<number> ** <small>)", "(-<number>)", "(+<number>)", "abs(<number>)", "len(<list>)"),
        *("len(<text>)", "sum(<list>)", "min(<list>)", "max(<number>, <number>, <number>)"),
        *("<list>[<small>]", "(<number> and <number>)", "(<number> or <other>)"),
    ],
    "text": ["(<text> + <text>)", "(<text> * <small>)", "<text>[<small>]", "max(<text>)"],
    "list": ["(<list> + <list>)", "(<small> * <list>)", "[<number>, <text>]", "[<number>]"],
    "other": [
        *(
            f"(<{kind}> {sign} <{kind}>)"
            for kind in VALUES
            for sign in ("==", "!=", "<", "<=", ">", ">=")
        ),
        *("(<number> < <number> <= <number>)", "(<small> == <small> != <text>)", "(not <list>)"),
        *("(<number> in <list>)", "(<text> not in <text>)", "(<text> in <other>)", "any(<list>)"),
        *("all(<list>)", "isnan(<number>)", "(<other> is None)", "(<other> is not None)"),
        *("(<other> and <other> or <other>)", "(<other> or <number> / <small>)"),
    ],
}
for sliced in ("text", "list"):
    FORMS[sliced] += [f"<{sliced}>[{ends}]" for ends in ("<small>:", ":<small>", "::<small>")]
    FORMS[sliced].append(f"<{sliced}>[<small>:<small>:<small>]")


def generate(rng, kind, depth):
    if rng.random() < 0.04 and kind != "small":
        kind = rng.choice(["text", "list", "other", "small"])
    if not depth or kind == "small" or rng.random() < 0.15:
        value = rng.choice(VALUES[kind])
        spelt = not isinstance(value, dict) and value not in (math.inf, -math.inf)
        return f"({value!r})" if spelt and rng.random() < 0.3 else f"{kind}{rng.randrange(2)}"
    form = rng.choice(FORMS[kind])
    for wanted in VALUES:
        form = form.replace(f"<{wanted}>", f"\1{wanted}\1")
    parts = form.split("\1")
    parts[1::2] = [generate(rng, wanted, depth - 1) for wanted in parts[1::2]]
    return "".join(parts)


def leaves(value):
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in leaves(item)]
    return [value]


class Differs(Exception):
    """The case touches a rule in which dscli differs from Python on purpose."""


def watch(value):
    if isinstance(value, complex):
        raise ValueError("not a real number")
    if isinstance(value, int) and abs(value) >= 2**127:
        raise OverflowError
    if isinstance(value, list) and any(leaf != leaf for leaf in leaves(value)):
        raise Differs  # Python compares the items of lists by identity first
    return value


def expected(text, record):
    """What Python gives, with every intermediate value checked."""
    tree = ast.parse(text, mode="eval")
    names = {**record, "watch": watch, "isnan": math.isnan, "compared": compared}
    names["indexed"] = indexed
    names["sum"] = lambda items: reduce(operator.add, items, 0)  # 3.12 compensates its sums
    return eval(ast.unparse(Watched().visit(tree)), names)


def compared(value, seen):
    seen.update(type(leaf) for leaf in leaves(value) if leaf in (0, 1))
    if bool in seen and len(seen) > 1:
        raise Differs
    return value


def indexed(value):
    if isinstance(value, dict):
        raise Differs
    return value


class Watched(ast.NodeTransformer):
    comparisons = 0

    def visit_BinOp(self, node):
        return ast.Call(ast.Name("watch"), [self.generic_visit(node)], [])

    visit_List = visit_BinOp

    def visit_Subscript(self, node):
        self.generic_visit(node)
        node.value = ast.Call(ast.Name("indexed"), [node.value], [])
        return node

    def visit_Compare(self, node):
        self.generic_visit(node)
        self.comparisons += 1
        seen = ast.Name(f"seen{self.comparisons}")
        first = ast.NamedExpr(seen, ast.Call(ast.Name("set"), [], []))
        node.left = ast.Call(ast.Name("compared"), [node.left, first], [])
        node.comparators = [ast.Call(ast.Name("compared"), [c, seen], []) for c in node.comparators]
        return node


def from_json(*records):
    return kernel.parse_json()(rows_from_list([json.dumps(record).encode() for record in records]))


def evaluate(text, values):
    return to_python(compile_expression(text).converter(values))[0]


@pytest.mark.parametrize("seed", range(4))
def test_generated_expressions_mean_what_they_do_in_python(seed):
    rng = random.Random(seed)
    results = errors = 0
    for _ in range(1200):
        text = generate(rng, rng.choice(["number", "number", "text", "list", "other", "other"]), 3)
        record = {f"{kind}{n}": rng.choice(VALUES[kind]) for kind in VALUES for n in range(2)}
        if "%" in text and any(f"{end} %" in text for end in ("text0", "text1", "')")):
            continue  # formatting
        try:
            wanted = expected(text, record)
        except (Differs, MemoryError):
            continue
        except (TypeError, ArithmeticError, IndexError, ValueError):
            with pytest.raises(Fault):
                print(text, record, evaluate(text, from_json(record)))
            errors += 1
            continue
        assert repr(evaluate(text, from_json(record))) == repr(wanted), (text, record)
        results += 1
    assert results > 600
    assert errors > 50


def test_integers_divide_with_one_rounding():
    rng = random.Random(0)
    sizes = [(rng.randrange(1, 127), rng.randrange(1, 127)) for _ in range(2000)]
    pairs = [{"a": rng.getrandbits(a) - 5, "b": ~rng.getrandbits(b)} for a, b in sizes]
    found = to_python(compile_expression("[a / b, a // b, a % b]").converter(from_json(*pairs)))
    assert found == [[one["a"] / one["b"], *divmod(one["a"], one["b"])] for one in pairs]


@pytest.mark.parametrize(
    "text",
    [
        "one == 1.0 and yes != 1 and yes == True and 0 != False and yes not in [1]",
        "yes + yes == 2 and sum([yes, one > 0]) == 2",
        r'word == "\u00e9" == b"\xc3\xa9" and len(word) == 1',
        "nan != nan and isnan(nan) and not isnan(one) and any(isnan([[1], [nan]]))",
        "absent is None and absent.deeper is None and null is None and a.absent is None",
        'a.b == a["b"] == field("a/b") == 2 and flat.key == field("flat/key") == 3',
        "items[1].n == 5 and items.n == [4, 5] and items[0]['m'] is None and len(flat) == 1",
        "huge > 10**38 and huge != huge_too and huge < huge_too",
        "one in (1, 2) and one in {1, 2} and µ == 4",
    ],
)
def test_rules_for_json(text):
    record = {"one": 1, "yes": True, "word": "é", "nan": math.nan, "null": None, "a": {"b": 2}}
    record |= {"flat/key": 3, "items": [{"n": 4}, {"n": 5}], "µ": 4}
    assert evaluate(text, from_json(record | {"huge": 10**60, "huge_too": 10**60 + 1})) is True


def field(number, body):
    return bytes([number << 3 | 2, len(body)]) + body


@pytest.mark.parametrize(
    "text",
    [
        "id == 7 and id == [7] and id[0] == 7 and id + 1 == 8 and 6 < id < 8 and id in [7]",
        "len(id) == 1 and 7 in id and sum(id) == 7 and max(id, 9) == 9 and not zero",
        "name == 'café' and name == ['café'] and len(name) == 4 and 'af' in name",
        "score == 0.1 and not score > 0.1 and score <= 0.1 and score * 2 == 0.2",
        "len(pair) == 2 and pair[-1] == 2 and pair + id == [1, 2, 7] and pair[::-1] == [2, 1]",
        "not isnan(score) and not any(isnan(score))",
    ],
)
def test_rules_for_loose_features(text):
    features = {
        b"id": field(3, field(1, b"\7")),
        b"zero": field(3, field(1, b"\0")),
        b"pair": field(3, field(1, b"\1\2")),
        b"name": field(1, field(1, "café".encode())),
        b"score": field(2, field(1, np.float32(0.1).tobytes())),
    }
    entries = (field(1, field(1, key) + field(2, value)) for key, value in features.items())
    values = kernel.decode_loose_example(())(rows_from_list([field(1, b"".join(entries))]))
    assert evaluate(text, values) is True


@pytest.mark.parametrize(
    "text",
    [
        "grid[1][2] == 255 and grid[1][2] + 1 == 256 and len(grid) == 2 and len(grid[0]) == 3",
        "grid[1:] == [[4, 5, 255]] and grid[0][::2] == [1, 3] and [1, 2, 3] in grid",
        "half == 0.1 and half < 1e300 and half != 0.11 and abs(z) == 5 and z == [3, 4]",
        "len(blob) == 2 and blob[0] == 195 and blob == 'é'",
    ],
)
def test_rules_for_declared_values(text):
    record = {"grid": np.array([[1, 2, 3], [4, 5, 255]], "uint8"), "blob": "é".encode()}
    record |= {"half": np.float16(0.1), "z": np.complex64(3 + 4j)}
    values = from_python([record], unpack=lambda one: (one.dtype.name, one.shape, one.tobytes()))
    assert evaluate(text, values) is True


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('__import__("os")', "no function '__import__'"),
        ("lenn(x)", "did you mean 'len'"),
        ("x.__class__", "not allowed"),
        ("x.upper()", "not allowed"),
        ("[y for y in x]", "not allowed"),
        ("lambda: 1", "not allowed"),
        ("1 if x else 2", "not allowed"),
        ("f'{x}'", "not allowed"),
        ("(y := 1)", "not allowed"),
        ("{'a': 1}", "not allowed"),
        ("1j", "not allowed"),
        ("len(*x)", "not allowed"),
        ("x << 1", "not allowed"),
        ("x & y", "did you mean `and`"),
        ("x is 1", "only goes with None"),
        ("x[0, 1]", "one axis"),
        ("field(x)", "in quotes"),
        ("min(x, key=y)", "min takes"),
        ("len()", "len takes"),
        ("x = 1", "write == to compare"),
        ("x && y", "write and"),
        ("x; y", "not an expression"),
        ("'\\ud800'", "not an expression"),
        ("x\0", "not an expression"),
        ("", "empty"),
        pytest.param("x" + "+1" * 5000, "nested", id="deep"),
    ],
)
def test_anything_else_is_wrong_usage(text, complaint):
    with pytest.raises(UsageError, match=complaint):
        compile_expression(text)


def test_a_huge_result_is_refused():
    with pytest.raises(Fault, match="2 GiB"):
        evaluate("'ab' * 10**12", from_json({}))


def test_paths_name_each_field_once():
    assert compile_expression("a.b > c[0].d + len(field('e f')) * a.b").paths == ("a/b", "c", "e f")


def test_passing_and_failing_share_out_the_original_rows():
    rows, expression = rows_from_list([b'{"x": 1.0}', b'{"x":0}', b"{}"]), compile_expression("x")
    assert passing(rows, kernel.parse_json(), expression).to_list() == [b'{"x": 1.0}']
    assert failing(rows, kernel.parse_json(), expression).to_list() == [b'{"x":0}', b"{}"]
