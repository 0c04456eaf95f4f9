"""What columns of text hold: numbers, booleans or text. Each function takes whole columns."""

import re
from collections.abc import Sequence
from enum import Flag, auto
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Kind = Literal["text", "bool", "number", "decimal comma"]


class Seen(Flag):
    """The sorts of cell in a column."""

    NOTHING = 0
    NULL = auto()
    BLANK = auto()
    """Quotes around nothing, or only spaces."""
    NULL_WORD = auto()
    BOOL = auto()
    NOT_FINITE = auto()
    INTEGER = auto()
    POINT = auto()
    """1.5"""
    COMMA = auto()
    """1,5"""
    EITHER = auto()
    """1,500, which has thousands or decimals."""
    COMMA_GROUPS = auto()
    """1,500,000 or 1,500.5"""
    POINT_GROUPS = auto()
    """1.500.000 or 1.500,5"""
    COMMA_IN_QUOTES = auto()
    """1,5 where commas separate the cells."""
    TEXT = auto()
    UNUSUAL = auto()
    """Not every cell is a number as JSON spells it."""


NUMBERS = Seen.INTEGER | Seen.POINT | Seen.COMMA
DOUBTFUL = Seen.EITHER | Seen.COMMA_GROUPS | Seen.POINT_GROUPS
NULL_WORDS = ("NA", "N/A", "#N/A", "null", "None")

_WHOLE = r"(0|[1-9]\d*)"
_SHORT = r"(0|[1-9]\d{0,17})"
_POWER = r"([eE][-+]?\d+)"
_GROUP = r"[1-9]\d{0,2}"
_NOT_FINITE = r"(?i:nan|[-+]?inf(inity)?)"
_LONG_INTEGER = r"-?[1-9]\d{18,19}"
_POINT_GROUPS = rf"-?{_GROUP}(\.\d{{3}})+(,\d*)?"
_COMMA_GROUPS = rf"-?{_GROUP}(,\d{{3}})+(\.\d*)?"
# The first that matches a cell counts.
_PATTERNS = {
    Seen.INTEGER: rf"-?{_SHORT}|-?{_WHOLE}{_POWER}",
    Seen.POINT: rf"-?({_WHOLE}\.\d*|\.\d+){_POWER}?",
    Seen.BLANK: "",
    Seen.BOOL: "(?i:true|false)",
    Seen.NULL_WORD: f"(?i:{'|'.join(NULL_WORDS)})",
    Seen.NOT_FINITE: _NOT_FINITE,
    Seen.EITHER: rf"-?{_GROUP},\d{{3}}",
    Seen.COMMA: rf"-?{_WHOLE},\d+{_POWER}?",
    Seen.COMMA_GROUPS: _COMMA_GROUPS,
    Seen.POINT_GROUPS: _POINT_GROUPS,
}
_JSON_NUMBER = rf"-?({_SHORT}|{_WHOLE}(\.\d+{_POWER}?|{_POWER}))"
_SPACES = " \t\u00a0"
_KEYWORD = re.compile(
    "|".join(_PATTERNS[sort] for sort in (Seen.BOOL, Seen.NULL_WORD, Seen.NOT_FINITE))
)
_GAP = "[ '\u00a0\u202f]"
_SPACE_GROUPS = rf"-?{_GROUP}({_GAP}\d{{3}})+([.,]\d*)?"
_NO_WORD = "|".join([*_PATTERNS.values(), r"[-+]?\d+|0[xX][0-9a-fA-F]+"])
_DIGITS = "[0-9\uff10-\uff19]+"
# As a spreadsheet shows a number: $5, 5%, (5), 5- or 5 000.
_DRESSED = (
    rf"[-(]?[$€£¥₹]? ?-?({_DIGITS}|{_GROUP}(({_GAP}|[.,])\d{{3}})+)"
    f"([.,\uff0e]{_DIGITS})?[-)]?{_GAP}?[$€£¥₹%]?"
)


class Rules(NamedTuple):
    """How one file spells its cells."""

    decimal: str | None = None
    """As the user gave it."""
    commas_may_be_decimal: bool = False
    null_words: bool = True


def _matching(column: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(column, f"^(?:{pattern})$")


def all_match(columns: Sequence[pa.Array], pattern: str) -> bool:
    """Of the cells that are not null. One search through them all is far faster than one each."""
    cells = pa.concat_arrays(columns).view(pa.large_binary())
    cells = cells.drop_null() if cells.null_count else cells
    whole = pa.LargeListArray.from_arrays(np.array([0, len(cells)]), cells)
    joined = pc.binary_join(whole, pa.scalar(b"\xff", pa.large_binary()))  # it is in no UTF-8
    return not len(cells) or bool(
        _matching(joined, rf"(?:{pattern})(?:\xff(?:{pattern}))*")[0].as_py()
    )


def are_plain(columns: Sequence[pa.Array], rules: Rules) -> bool:
    """Whether they hold only numbers as JSON spells them, which is the usual case."""
    return not columns or all_match(
        columns, f"-?{_SHORT}" if rules.decimal == "," else _JSON_NUMBER
    )


def observe(columns: Sequence[pa.Array], known: Sequence[Seen], rules: Rules) -> list[Seen]:
    """Adds what these cells show to what is `known` of their columns."""
    found = [
        seen | Seen.NULL if each.null_count else seen
        for each, seen in zip(columns, known, strict=True)
    ]
    unsure = []
    for at, seen in enumerate(known):
        if Seen.TEXT not in seen:
            if _starts_with_word(columns[at]):
                found[at] |= Seen.TEXT | Seen.UNUSUAL
            else:
                unsure.append(at)
    usual = [at for at in unsure if known[at] in Seen.NULL | Seen.INTEGER | Seen.POINT]
    if are_plain([columns[at] for at in usual], rules):
        plain = set(usual)
    else:
        plain = {at for at in usual if are_plain([columns[at]], rules)}
    for at in unsure:
        column = columns[at]
        if at not in plain:
            found[at] |= (sorts := _sorts(column, rules)) | Seen.UNUSUAL
            if Seen.COMMA in sorts and not rules.commas_may_be_decimal:
                found[at] |= Seen.COMMA_IN_QUOTES
        elif column.null_count < len(column):
            found[at] |= Seen.POINT if b"." in _bytes_of(column) else Seen.INTEGER
    return found


def _starts_with_word(column: pa.Array) -> bool:
    """It spares most columns of text a dozen patterns, which pyarrow compiles at each use."""
    cell = (len(column) and column[0].as_py()) or ""
    return cell[:1].isalpha() and not _KEYWORD.fullmatch(cell.strip())


def _bytes_of(column: pa.Array) -> bytes:
    """Of a column that is no slice."""
    _, offsets, data = column.buffers()
    return bytes(data[: int(np.frombuffer(offsets, np.int64)[len(column)])].to_pybytes())


def _sorts(column: pa.Array, rules: Rules) -> Seen:
    cells, seen = _with_point(_trimmed(column.drop_null()), rules.decimal), Seen.NOTHING
    for sort, pattern in _PATTERNS.items():
        if not len(cells):
            return seen
        if sort == Seen.NULL_WORD and not rules.null_words:
            continue
        if len(rest := cells.filter(pc.invert(_matching(cells, pattern)))) < len(cells):
            cells, seen = rest, seen | sort
    if not len(cells):
        return seen
    if not all_match([cells], _LONG_INTEGER):
        return Seen.TEXT
    least, most = pc.min_max(cells.cast(pa.decimal128(20))).as_py().values()
    return seen | Seen.INTEGER if least >= -(2**63) and most < 2**64 else Seen.TEXT


def _trimmed(cells: pa.Array) -> pa.Array:
    """Typeset text has a minus sign of its own."""
    return pc.replace_substring(pc.utf8_trim(cells, _SPACES), "\u2212", "-")


def _with_point(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Numbers lose their groups, and a decimal comma changes places with the point."""
    if decimal is None:
        return cells
    pattern, group = (_POINT_GROUPS, ".") if decimal == "," else (_COMMA_GROUPS, ",")
    cells = pc.if_else(_matching(cells, pattern), pc.replace_substring(cells, group, ""), cells)
    if pc.any(is_spaced := _matching(cells, _SPACE_GROUPS)).as_py():
        cells = pc.if_else(is_spaced, pc.replace_substring_regex(cells, _GAP, ""), cells)
    # What still has the other mark is no number.
    cells = pc.replace_substring(cells, group, "?")
    return pc.replace_substring(cells, ",", ".") if decimal == "," else cells


def kind_of(seen: Seen) -> Kind | None:
    """None while there is no cell but nulls."""
    seen &= ~(Seen.NULL | Seen.UNUSUAL)
    if not seen:
        return None
    if seen & ~Seen.BLANK == Seen.BOOL:
        return "bool"
    if seen & (Seen.TEXT | Seen.BOOL | Seen.COMMA_GROUPS | Seen.POINT_GROUPS) or not seen & NUMBERS:
        return "text"
    if not seen & (Seen.COMMA | Seen.EITHER):
        return "number"
    is_decimal = Seen.COMMA in seen and not seen & (Seen.POINT | Seen.COMMA_IN_QUOTES)
    return "decimal comma" if is_decimal else "text"


def booleans(column: pa.Array) -> pa.Array:
    """As JSON text."""
    return _without(pc.ascii_lower(pc.utf8_trim(column, _SPACES)), "")


def numbers(column: pa.Array, decimal: str | None, null_words: bool = True) -> pa.Array:
    """As JSON text, with every digit that was written. What is no number stays none."""
    cells = _without(_trimmed(column), f"|{_PATTERNS[Seen.NULL_WORD]}" if null_words else "")
    cells = _with_point(cells, decimal)
    if all_match([cells], _JSON_NUMBER):
        return cells
    for spelling, as_json in (
        (r"^\+", ""),
        (r"^(-?)0+(\d)", r"\1\2"),
        (r"^(-?)\.(\d)", r"\10.\2"),
        (r"(\d)\.($|[eE])", r"\1.0\2"),
        (r"^(?i:nan)$", "NaN"),
        (r"^(-?)(?i:inf(inity)?)$", r"\1Infinity"),
    ):
        cells = pc.replace_substring_regex(cells, spelling, as_json, max_replacements=1)
    return cells


def _without(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(_matching(cells, pattern), pa.scalar(None, cells.type), cells)


def parsed(
    column: pa.Array, dtype: str, decimal: str | None, null_words: bool
) -> tuple[pa.Array, int]:
    """For --cast: JSON text, and how many leading cells are numbers or booleans."""
    cells = numbers(column, decimal, null_words)
    if dtype == "bool":
        cells = pc.ascii_lower(cells)
    is_sound = _matching(cells, rf"-?{_WHOLE}(\.\d+)?{_POWER}?|NaN|-?Infinity|true|false")
    if pc.all(is_sound, min_count=0).as_py():
        return cells, len(cells)
    texts = cells.to_pylist()
    for at in pc.indices_nonzero(pc.invert(is_sound)).to_pylist():
        if not re.fullmatch(r"-?0[xX][0-9a-fA-F]{1,32}", texts[at]):
            return pa.array(texts, cells.type), at
        texts[at] = str(int(texts[at], 16))
    return pa.array(texts, cells.type), len(cells)


def first_word(column: pa.Array, rules: Rules) -> tuple[int, bool] | None:
    """The first cell that is no number, code or null, and whether it stands among numbers."""
    if _starts_with_word(column) and not re.search(rb"\d", _bytes_of(column)):
        return 0, False
    cells = _with_point(_trimmed(column), rules.decimal)
    is_word = pc.invert(_matching(cells, _NO_WORD))
    if not len(words := column.filter(is_word)):
        return None
    plain = pc.sum(_matching(cells, r"[-+]?[\d.,]+")).as_py()
    among_numbers = plain >= len(words) or pc.all(_matching(words, _DRESSED)).as_py()
    return pc.index(is_word, True).as_py(), among_numbers
