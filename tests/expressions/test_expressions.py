"""The evaluator, against Python itself and against the rules in which it differs."""

import ast
import json
import math
import operator
import random
import re
import signal
from functools import reduce

import numpy as np
import pytest

from dscli import kernel
from dscli.expressions import Program, compile_expression
from dscli.kernel import Fault, from_python, rows_from_list, to_python
from dscli.runtime.errors import UsageError

NUMBERS = [0, 1, -1, 2, 3, -7, 10, 2**53 + 1, 2**63 - 1, -(2**63), 2**64 - 1, 10**25 + 1]
NUMBERS += [0.0, -0.0, 0.1, 0.5, -2.5, 3.0, 1e300, 2.0**53, 1e25, math.inf, -math.inf]
VALUES = {
    "number": NUMBERS,
    "small": [-3, -2, -1, 0, 1, 2, 3],
    "text": ["", "a", "ab", "é", "añb", "b\0", "\U0001f600z"],
    "word": [
        *("a b  c", " Ab\t\n", "aaa", "Straße İ", "ΟΔΟΣ Σ.", "\u2003x\x1c", "a,b,", "it's", "ǅŉ"),
        *("12", " -0_7 ", "1e3", "+.5", "٣", "1__0", "-Inf", "0x1f", "2.675"),
    ],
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
FORMS["number"] += [
    *(f"{name}(<number>)" for name in ("int", "float", "round", "floor", "ceil", "sqrt", "log")),
    *("int(<word>)", "int(<word>, 16)", "float(<word>)", "exp(<small>)", "log(<number>, <number>)"),
    *("round(<number>, <small>)", "round(<number> / 7, <small>)", "<list>.count(<number>)"),
    *("<list>.index(<small>)", "<list>.index(<small>, <small>)", "<word>.index(<text>)"),
    *("<word>.count(<text>)", "<word>.count(<text>, <small>, <small>)", "<word>.find(<text>)"),
    *("<text>.find(<text>, <small>)", "<word>.find(<text>, <small>, <small>)"),
    *("(<number> if <other> else <number>)", "sum(x * <small> for x in <list> if x != <small>)"),
    *("{1: <number>, 2.0: <number>, 'a': 0}[<small>]", "{<text>: <number>}.get(<text>, <small>)"),
    "max(len(text0) for text0 in <word>.split())",
]
FORMS["word"] = [
    *(f"<word>.{name}()" for name in ("lower", "upper", "strip", "lstrip", "rstrip")),
    *(f"<word>.{name}(<word>)" for name in ("strip", "lstrip", "rstrip")),
    *(f"str(<{kind}>)" for kind in VALUES),
    *("str([<word>, <text>])", "<word>.replace(<text>, <word>)", "<text>.join(<list>)"),
    *("<word>.replace(<text>, <text>, <small>)", "<text>.join(c.upper() for c in <word>)"),
    *("(<word> + <word>)", "(<word> if <list> else <text>)", "sub('[ab]+', <text>, <word>)"),
    r"sub('(.) ', '\\1\\1', <word>)",
]
FORMS["list"] += [
    *("sorted(<list>)", "sorted(<word>, reverse=True)", "list(<text>)", "list(<other>)"),
    *("<word>.split()", "<word>.split(<text>)", "<word>.split(None, <small>)"),
    *("<word>.split(',', maxsplit=<small>)", "list(range(<small>, <small>, <small>))"),
    *("[[x, <small>] for x in <list>]", "[y for x in <list> if x for y in range(<small>)]"),
    *("[[i, x] for i, x in enumerate(<word>, <small>)]", "[a + b for a, b in zip(<list>, <list>)]"),
    *("[a for a, b in <list>]", "[[x for x in x] for x in <word>.split()]"),
    "[sub('a', c, <text>) for c in <text> if matches('[a-z]', c)]",
]
FORMS["other"] += [
    *(f"bool(<{kind}>)" for kind in VALUES),
    *("<word>.startswith(<text>)", "<word>.endswith(('a', <text>))", "(<small> in range(<small>))"),
    *("<text>.startswith(<text>, <small>)", "<word>.endswith(<text>, <small>, <small>)"),
    *(
        "any(1 / x > 0 for x in <list>)",
        "all(x for x in <list>)",
        "{str(<text>): <list>, 'a': <word>}",
    ),
    *("matches('^a|[0-9]', <word>)", "(<other> and matches('b', <word>) or matches('é', <text>))"),
]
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
    names = {**record, "watch": watch, "isnan": math.isnan}
    names |= {name: getattr(math, name) for name in ("floor", "ceil", "sqrt", "log", "exp")}
    names |= {"indexed": indexed, "matches": lambda *given: bool(re.search(*given)), "sub": re.sub}
    names["sum"] = lambda items: reduce(operator.add, items, 0)  # 3.12 compensates its sums
    return eval(ast.unparse(Watched().visit(tree)), names)


def indexed(value):
    if isinstance(value, dict):
        raise Differs
    return value


class Watched(ast.NodeTransformer):
    def visit_BinOp(self, node):
        return ast.Call(ast.Name("watch"), [self.generic_visit(node)], [])

    visit_List = visit_ListComp = visit_Call = visit_BinOp

    def visit_Subscript(self, node):
        self.generic_visit(node)
        if not isinstance(node.value, ast.Dict):
            node.value = ast.Call(ast.Name("indexed"), [node.value], [])
        return node


def from_json(*records):
    return kernel.parse_json()(rows_from_list([json.dumps(record).encode() for record in records]))


def program(text, limit=1 << 20):
    return Program(compile_expression(text).tree, limit)


def evaluate_all(text, values):
    return to_python(program(text).converter(values)(values))


def evaluate(text, values):
    return evaluate_all(text, values)[0]


@pytest.mark.parametrize("seed", range(4))
def test_generated_expressions_mean_what_they_do_in_python(seed, seeds):
    rng = random.Random(seed)
    results = errors = unlike = 0
    for _ in seeds(1200):
        text = generate(rng, rng.choice(list(FORMS)), rng.randint(1, 3))
        record = {f"{kind}{n}": rng.choice(VALUES[kind]) for kind in VALUES for n in range(2)}
        if "%" in text and any(f"{end} %" in text for end in ("text0", "text1", "')")):
            continue  # formatting
        try:
            wanted = expected(text, record)
        except (Differs, MemoryError):
            continue
        except (TypeError, ArithmeticError, LookupError, ValueError, AttributeError) as error:
            if "unhashable" in str(error):
                continue  # a list is a tuple too
            with pytest.raises(Fault):
                print(text, record, evaluate(text, from_json(record)))
            errors += 1
            continue
        try:
            assert repr(evaluate(text, from_json(record))) == repr(wanted), (text, record)
        except Fault as fault:
            assert "never equal" in fault.message, (text, record)
            unlike += 1
            continue
        results += 1
    assert results > 600
    assert errors > 50
    assert unlike < results / 10


def test_integers_divide_with_one_rounding():
    rng = random.Random(0)
    sizes = [(rng.randrange(1, 127), rng.randrange(1, 127)) for _ in range(2000)]
    pairs = [{"a": rng.getrandbits(a) - 5, "b": ~rng.getrandbits(b)} for a, b in sizes]
    found = evaluate_all("[a / b, a // b, a % b]", from_json(*pairs))
    assert found == [[one["a"] / one["b"], *divmod(one["a"], one["b"])] for one in pairs]


@pytest.mark.parametrize(
    "text",
    [
        "one == 1.0 and yes == 1 and yes == True and 0 == False and yes in [1] and yes != 2",
        "one in ['a', 1] and word not in [1, 'a'] and one not in [None] and word != null",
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


@pytest.mark.parametrize(
    "text",
    [
        *("n == '7'", "n != '7'", "s == 7", "7 == s != 8", "yes == 'true'", "xs == 7", "m == s"),
        *("n in ['7', None]", "s not in (7, 8)", "s in xs", "xs == ['7']", "m == {'k': '7'}"),
        *("xs.count(s)", "n in m", "m[n]", "m.get(n, 0)", "{7: 1}.get(s)", "{'7': 1}[n]"),
    ],
)
def test_values_that_are_never_equal_are_not_compared(text):
    with pytest.raises(Fault, match="never equal") as raised:
        evaluate(text, from_json({"n": 7, "s": "7", "yes": True, "xs": [7], "m": {"k": 7}}))
    assert raised.value.code == 4


@pytest.mark.parametrize(
    "pattern", ["^a{,3}b", "^a{,}b", "^a{,1}b", r"a\{,3}", "[{,3}]b", "^[]{,3}a]{,2}b", "0"]
)
def test_an_open_lower_bound_is_pythons(pattern):
    texts = ["aab", "aaaab", "b", "a{,3}", "0b", ",b"]
    found = evaluate_all(f"matches({pattern!r}, s)", from_json(*({"s": s} for s in texts)))
    assert found == [bool(re.search(pattern, text)) for text in texts]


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
        "pair != 1 and pair not in [1, 2] and pair not in range(5)",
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
        ("x.uper()", "did you mean 'upper'"),
        ("upper(x)", "is a method"),
        ("x.len()", "is a function"),
        ("re.search('a', x)", "write matches"),
        ("{y: 1 for y in x}", "not allowed"),
        ("[1 for x.a in y]", "a loop takes names"),
        ("sorted(x, key=len)", "sorted takes"),
        ("matches('(', x)", "missing \\)"),
        ("matches('a(?=b)', x)", "no lookaround"),
        (r"sub('a', '\\2', x)", "invalid replacement"),
        ("lambda: 1", "not allowed"),
        ("f'{x}'", "not allowed"),
        ("(y := 1)", "not allowed"),
        ("{**x}", "not allowed"),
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


@pytest.mark.parametrize(
    "text",
    [
        "'ab' * 10**12",
        "range(10**30)",
        "[0 for a in range(10**5) for b in range(10**5)]",
        "s.replace('', s)",
        "s.join(s)",
        "sub('', s, s)",
        r"sub('(.*)', '\\1' * 10**4, s)",
        "str([s] * 10) * 2",
    ],
)
def test_a_huge_result_is_refused_before_it_is_built(text):
    with pytest.raises(Fault, match="--max-record-size") as raised:
        evaluate(text, from_json({"s": "x" * 100_000}))
    assert raised.value.code == 3


def test_a_replacement_that_could_be_huge_but_is_not_is_made():
    found = evaluate("sub('b', s, s + 'b')", from_json({"s": "x" * 100_000}))
    assert found == "x" * 200_000


def test_an_endless_loop_can_be_interrupted():
    endless = program("any(0 for a in range(10**5) for b in range(10**5) for c in range(10**5))")
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            endless.converter()(from_json({}))
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_a_pattern_takes_linear_time():
    assert evaluate("matches('(a+)+$', s)", from_json({"s": "a" * 100_000 + "!"})) is False


def test_patterns_may_come_from_the_records():
    records = [{"p": "^a", "s": "ab"}, {"p": "^b", "s": "ab"}, {"p": "(", "s": None}]
    assert evaluate_all("s and matches(p, s)", from_json(*records)) == [True, False, None]
    with pytest.raises(Fault, match="missing \\)"):
        evaluate("matches(p, p)", from_json(records[2]))


def test_only_a_call_is_a_method():
    record = {"user": {"count": 3, "name": "anna"}, "str": 1}
    assert evaluate("[user.count, user.name.count('n'), str(str)]", from_json(record)) == [
        3,
        2,
        "1",
    ]


def test_paths_name_each_field_once():
    assert compile_expression("a.b > c[0].d + len(field('e f')) * a.b").paths == ("a/b", "c", "e f")


def test_a_loop_variable_is_no_field():
    assert compile_expression("[x.a + y for x in x]").paths == ("x", "y")


def test_passing_and_failing_share_out_the_original_rows():
    rows, test = rows_from_list([b'{"x": 1.0}', b'{"x":0}', b"{}"]), program("x")
    assert test.passing(rows, kernel.parse_json()).to_list() == [b'{"x": 1.0}']
    assert test.passing(rows, kernel.parse_json(), False).to_list() == [b'{"x":0}', b"{}"]
