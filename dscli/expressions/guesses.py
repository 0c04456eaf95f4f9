"""The spellings of SQL, jq, Miller, JavaScript and pandas, turned into Python's for a message.

Nothing here is ever evaluated, and only an expression that has failed imports it.
"""

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence

from dscli.runtime.errors import suggestion

_LONGEST = 500
"""Some of the patterns take more than linear time."""
_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
# Quoted text is set aside as «0», «1» and so on, so that no rule can change it.
_TEXT = r"«\d+»"
_ARGUMENT = r"(?:[^(),]|\([^()]*\))+"
_VALUE = r"(?<![\w.])\w(?:\w|\.\w+(?![\w(])|\.\w+\([^()]*\)|\([^()]*\)|\[[^\[\]]*\])*"
_BOUND = rf"(?:{_TEXT}|-?[\w.]+)"
_TYPES = {"int": "int", "integer": "int", "bigint": "int", "float": "float", "double": "float"}
_TYPES |= {"str": "str", "string": "str", "text": "str", "varchar": "str"}
_CONSTANTS = {"true": "True", "false": "False"}
_CONSTANTS |= dict.fromkeys(("null", "none", "nil", "undefined"), "None")
_METHODS = {"lower": "lower", "tolower": "lower", "tolowercase": "lower", "to_lowercase": "lower"}
_METHODS |= {"upper": "upper", "toupper": "upper", "touppercase": "upper", "to_uppercase": "upper"}
_METHODS |= {"trim": "strip", "strip": "strip", "ltrim": "lstrip", "rtrim": "rstrip"}
_METHODS |= {"startswith": "startswith", "starts_with": "startswith", "replace": "replace"}
_METHODS |= {"endswith": "endswith", "ends_with": "endswith", "ascii_downcase": "lower"}
_METHODS |= {"indexof": "find"}
_NO_FIELDS = {"length", "size", "shape", "str"}
_TESTS = {"eq": "==", "ne": "!=", "gt": ">", "ge": ">=", "lt": "<", "le": "<="}
_METHOD = "|".join(_METHODS)

_Rule = tuple[str, str | Callable[[re.Match[str]], str]]
_RULES: list[_Rule] = [
    (r"^where\s+|\s*;$", ""),
    ("[≤≥≠]", lambda m: {"≤": "<=", "≥": ">=", "≠": "!="}[m[0]]),
    (r"^select\((.*)\)$", r"\1"),
    (r"(?<![\w)\]»])\.(?=[^\W\d])|[$@](?=[^\W\d])", ""),
    (r"\(?(\w+) ?\| ?length\b\)?", lambda m: _piped(m, f"len({m[1]})")),
    (rf"(\w+) ?\| ?test\(({_TEXT})\)", r"matches(\2, \1)"),
    (rf"(\w+) ?\| ?(contains|{_METHOD})\b(\()?", lambda m: f"{m[1]}.{m[2]}{m[3] or '()'}"),
    (r" -(eq|ne|gt|ge|lt|le) ", lambda m: f" {_TESTS[m[1].lower()]} "),
    (r"=([<>]) ?(?=-?\d)", r"\1= "),
    (r"\b(?:math|np|numpy)\.(?=\w+\()", ""),
    (r"\.str(?=[.\[])", ""),
    (r"===", "=="),
    (r"!==|<>", "!="),
    (
        rf"({_VALUE})\s*(!?)(?:=?~|(?<= )r(?:like|egexp) )\s*({_TEXT})",
        lambda m: f"{'not ' * len(m[2])}matches({m[3]}, {m[1]})",
    ),
    (r"((?:, ?|\w\()\w+=)|(?<![=!<>:])=(?![=>])", lambda m: m[1] or "=="),  # but for keywords
    (r"\s*&&\s*|(?<=\))\s*&\s*(?=[(~])", " and "),
    (r"\s*\|\|\s*|(?<=\))\s*\|\s*(?=[(~])", " or "),
    (r"[!~](?!=)\s*", "not "),
    (r"(?<![\w.])(and|or|not|in|is)\b", lambda m: m[1].lower()),
    (rf"(?<![\w.])({'|'.join(_CONSTANTS)})\b", lambda m: _CONSTANTS[m[1].lower()]),
    (r"\bis (not )?(True|False)\b", lambda m: f"{'!=' if m[1] else '=='} {m[2]}"),
    (r"== ?None\b", "is None"),
    (r"!= ?None\b", "is not None"),
    (r"\bin \(([^(),]+)\)", r"in [\1]"),
    (rf"({_VALUE}) not between ({_BOUND}) and ({_BOUND})", r"not \2 <= \1 <= \3"),
    (rf"({_VALUE}) between ({_BOUND}) and ({_BOUND})", r"\2 <= \1 <= \3"),
    (rf"({_VALUE})\.(?:is_)?between\(({_BOUND}), ?({_BOUND})\)", r"\2 <= \1 <= \3"),
    (r"\bcase when (.+?) then (.+?) else (.+?) end\b", r"(\2 if \1 else \3)"),
    (r"^([^?]+?) ?\? ?([^?:]+?) ?: ?([^?:]+)$", r"\2 if \1 else \3"),
    (rf"({_VALUE})\.is_?in\(({_ARGUMENT}(?:,{_ARGUMENT})*)\)", r"\1 in \2"),
    (rf"({_VALUE})\.is_?(?:na|null)\(\)", r"\1 is None"),
    (rf"({_VALUE})\.(?:is_)?not_?(?:na|null)\(\)", r"\1 is not None"),
    (rf"\b(?:pd\.)?is_?(?:na|null|absent)\(({_VALUE})\)", r"\1 is None"),
    (rf"\b(?:pd\.)?(?:is_present|(?:is_)?not_?(?:na|null))\(({_VALUE})\)", r"\1 is not None"),
    (rf"({_VALUE})\.(?:includes|contains)\(({_ARGUMENT})\)", r"\2 in \1"),
    (rf"({_VALUE}) contains ({_TEXT})", r"\2 in \1"),
    (
        rf"\bsubstr(?:ing)?\(({_VALUE}), ?([1-9]\d*), ?(\d+)\)",
        lambda m: f"{m[1]}[{int(m[2]) - 1}:{int(m[2]) - 1 + int(m[3])}]",
    ),
    (r"\bconcat\(([^()]+)\)", lambda m: f"({re.sub(', ?', ' + ', m[1])})"),
    (rf"\b(?:mean|avg)\(({_VALUE})\)", r"(sum(\1) / len(\1))"),
    (rf"\bcontains\(({_VALUE}), ?({_ARGUMENT})\)", r"\2 in \1"),
    (rf"\bregexp_(?:like|matches)\(({_VALUE}), ?({_TEXT})\)", r"matches(\2, \1)"),
    (rf"({_VALUE})\.(?:(?:len|len_chars)\(\)|(?:length|size)\b(?!\()|shape\[0\])", r"len(\1)"),
    (r"(?<![\w.])(?:length|strlen|char_length|array_length|size)\(", "len("),
    (r"(?<![\w.])(len|abs|round|floor|ceil|sqrt|exp|isnan)\(", lambda m: f"{m[1].lower()}("),
    (rf"\.({_METHOD})\(", lambda m: f".{_METHODS[m[1].lower()]}("),
    (
        rf"(?<![\w.])({_METHOD})\(({_VALUE})(?:, ?|(?=\)))",
        lambda m: f"{m[2]}.{_METHODS[m[1].lower()]}(",
    ),
    (rf"\b(?:coalesce|ifnull)\(({_VALUE}), ?({_ARGUMENT})\)", r"(\2 if \1 is None else \1)"),
    (rf"({_VALUE})\.(?:fillna|fill_null)\(({_ARGUMENT})\)", r"(\2 if \1 is None else \1)"),
    (
        rf"\bcast\(({_VALUE}) as ({'|'.join(_TYPES)})\)|({_VALUE})\.astype\((int|float|str)\)",
        lambda m: f"{_TYPES[(m[2] or m[4]).lower()]}({m[1] or m[3]})",
    ),
]


def _piped(match: re.Match[str], new: str) -> str:
    """It keeps a parenthesis that has no partner in the match."""
    opens, closes = match[0].startswith("("), match[0].endswith(")")
    return "(" * (opens > closes) + new + ")" * (closes > opens)


class _Draft:
    def __init__(self, text: str) -> None:
        self._texts: list[str] = []
        self.code = _QUOTED.sub(lambda match: self.aside(match[0]), text)

    def aside(self, literal: str) -> str:
        self._texts.append(literal)
        return f"«{len(self._texts) - 1}»"

    def quoted(self, text: str) -> str:
        return self.aside(json.dumps(text, ensure_ascii=False))

    def content(self, mark: str) -> str:
        return self._texts[int(mark[1:-1])][1:-1]

    def field(self, name: str) -> str:
        return name if name.isidentifier() else f"field({self.quoted(name)})"

    def name(self, match: re.Match[str]) -> str:
        """In SQL, double quotes enclose the name of a field."""
        is_name = self._texts[int(match[0][1:-1])].startswith('"')
        return self.field(self.content(match[0])) if is_name else match[0]

    def apply(self, rules: Iterable[_Rule]) -> None:
        for pattern, new in rules:
            self.code = re.sub(pattern, new, self.code, flags=re.IGNORECASE)

    def like(self, match: re.Match[str]) -> str:
        value, negated, pattern = match[1], "not " * bool(match[2]), self.content(match[4])
        if match[3]:
            value, pattern = f"{value}.lower()", pattern.lower()
        if set(core := pattern.strip("%")) & set("%_"):
            parts = ({"%": ".*", "_": "."}.get(each) or re.escape(each) for each in pattern)
            return f"{negated}matches({self.quoted('(?s)^' + ''.join(parts) + '$')}, {value})"
        text, ends = self.quoted(core), (pattern.startswith("%"), pattern.endswith("%"))
        if all(ends):
            return f"{text} {negated}in {value}"
        if any(ends):
            return f"{negated}{value}.{'endswith' if ends[0] else 'startswith'}({text})"
        return f"{value} {'!=' if negated else '=='} {text}"

    def without_record(self, name: str) -> None:
        """df["a"] and df.a are the field a."""
        item = rf"(?<![\w.]){name}\[({_TEXT})\]"
        self.apply([(item, lambda m: self.field(self.content(m[1]))), (rf"(?<![\w.]){name}\.", "")])

    def __str__(self) -> str:
        return re.sub(_TEXT, lambda match: self._texts[int(match[0][1:-1])], self.code)


def respellings(text: str, record: str | None = None) -> Iterator[str]:
    """What may be meant, the likeliest first. `record` is a name that stands for the record."""
    if len(text) > _LONGEST or "«" in text:
        return
    draft = _Draft(text)
    if function := re.match(r"lambda (\w+): *|\(?(\w+)\)? *=> *(?=.*\b\2[.\[])", draft.code):
        record, draft.code = function[1] or function[2], draft.code[function.end() :]
    draft.without_record(re.escape(record or "df"))
    named = rf"(?:\b(?:pl\.|F\.)?col\(|(?<![\w)\]])\.\[)({_TEXT})[)\]]"
    draft.apply(
        [
            (named, lambda m: draft.field(draft.content(m[1]))),
            (r"`([^`«]+)`|\$\{([^}«]+)\}", lambda m: draft.field(m[1] or m[2])),
            (r"\b\d{4}-\d\d-\d\d(?:T[\d:.]+Z?)?|(?<![\w.])0\d+\b", lambda m: draft.quoted(m[0])),
            (rf"({_VALUE})\.str\.contains\(({_TEXT})\)", r"matches(\2, \1)"),
            (r"/([^/«]+)/\.test\(", lambda m: f"matches({draft.quoted(m[1])}, "),
            (
                rf"({_VALUE})\.match\(/([^/«]+)/\)",
                lambda m: f"matches({draft.quoted(m[2])}, {m[1]})",
            ),
            (rf"\bhas\(({_TEXT})\)", lambda m: f"{draft.field(draft.content(m[1]))} is not None"),
            ("[“‘]([^”’]*)[”’]", lambda m: draft.quoted(m[1])),  # noqa: RUF001
            (rf"({_TEXT})(?= ?(?:[=!<>]+|is |i?like) ?(?:{_TEXT}|-?\d|not |null))", draft.name),
            *_RULES,
            (rf"({_VALUE})(?<! not) (not )?(i)?like ({_TEXT})", draft.like),
        ]
    )
    if str(draft) != text:
        yield str(draft)
    if words := re.fullmatch(rf"({_VALUE} ?[=!]= ?)([^\W\d][^«=<>!&|()]*)", draft.code):
        draft.code = words[1] + draft.quoted(words[2])
        yield str(draft)


def about_missing_field(texts: Sequence[str], path: str, known: Iterable[str]) -> str:
    """The end of the message, for expressions that parse and name a field that no record has."""
    known = list(known)
    first, *rest = path.split("/")
    roots = {name.partition("/")[0] for name in known}
    is_record = first not in roots and ((rest[:1] and rest[0] in roots) or first == "df")
    for text in map(str.strip, texts):
        if not re.search(rf"(?<![\w.]){re.escape(first)}\b", text):
            continue
        if is_record or path.lower() in _CONSTANTS or {*rest[-1:]} & _NO_FIELDS:
            for better in respellings(text, first if is_record else None):
                return f"; write it as Python does, as in `{better}`"
        elif not rest and (quoted := _with_quotes(text, path, roots)):
            others = [name for name in known if name not in re.findall(r"\w+", text)]
            nearest = suggestion(path, others)
            return f"; text goes in quotes, as in `{quoted}`{nearest * nearest.endswith('?')}"
    return suggestion(path, known)


def _with_quotes(text: str, word: str, fields: set[str]) -> str | None:
    """If the word stands where text usually does, every such word that is no field gets quotes."""
    if joined := re.fullmatch(rf"(\w+ ?[=!]= ?)({re.escape(word)}(?:[-/]\w+)+)", text):
        return f'{joined[1]}"{joined[2]}"'
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of escapes such as \d
        tree = ast.parse(text, mode="eval").body
    loops = (each.target for each in ast.walk(tree) if isinstance(each, ast.comprehension))
    bound = {each.id for loop in loops for each in ast.walk(loop) if isinstance(each, ast.Name)}
    words = [
        each
        for node in ast.walk(tree)
        for each in _places_for_text(node)
        if isinstance(each, ast.Name) and each.id not in fields | bound
    ]
    if "\n" in text or word not in (each.id for each in words):
        return None
    code = text.encode()
    for start, end in sorted({(each.col_offset, each.end_col_offset) for each in words})[::-1]:
        code = b'%s"%s"%s' % (code[:start], code[start:end], code[end:])
    return code.decode()


def _places_for_text(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
            return [] if isinstance(left, ast.Constant) else [right]
        case ast.Compare(_, [ast.In() | ast.NotIn()], [ast.List(xs) | ast.Tuple(xs) | ast.Set(xs)]):
            return xs
        case ast.Compare(left, [ast.In() | ast.NotIn()]):
            return [left]
        case ast.Call(ast.Attribute(), arguments):
            return arguments
        case ast.Call(ast.Name("matches" | "findall" | "sub"), [*patterns, _]):
            return patterns
        case ast.IfExp(_, body, otherwise):
            return [body, otherwise]
    return []
