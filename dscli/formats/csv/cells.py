"""What columns of text hold: numbers, booleans or text. Each function takes whole columns."""

import re
from collections.abc import Sequence
from decimal import Decimal
from enum import Flag, auto
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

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
    EITHER_POINT = auto()
    """1.500, where commas do not separate the cells."""
    COMMA_GROUPS = auto()
    """1,500,000 or 1,500.5"""
    POINT_GROUPS = auto()
    """1.500.000 or 1.500,5"""
    SPACE_GROUPS = auto()
    """1 500"""
    COMMA_IN_QUOTES = auto()
    """1,5 or 1.500.000 where commas separate the cells."""
    OTHER_MARK = auto()
    """A number with the decimal mark that --decimal does not name."""
    STAND_IN = auto()
    """What takes the place of a number: ?, #DIV/0!, $5, (5) or about 5."""
    WORD = auto()
    """Any other cell without a digit."""
    TEXT = auto()
    """Any other with one, such as A17, 007 or a date. No further cell can change the column."""
    UNUSUAL = auto()
    """Not every cell is a number as JSON spells it."""


POINTS = Seen.POINT | Seen.COMMA_GROUPS
"""They show that the point is the decimal mark."""
COMMAS = Seen.COMMA | Seen.POINT_GROUPS
GROUPED = Seen.EITHER | Seen.EITHER_POINT | Seen.SPACE_GROUPS
NUMBERS = Seen.INTEGER | POINTS | COMMAS | GROUPED
TEXTS = Seen.OTHER_MARK | Seen.STAND_IN | Seen.WORD | Seen.TEXT
NULL_WORD = "(?i:NA|N/A|#N/A|null|None)"
STAND_IN = (
    r"[-?.*_\x{2013}\x{2014}\x{2026}]+|#[A-Z/0]{3,}[!?]|#{2,}|Err:\d+|\\N"
    r"|(?i:n\.a\.?|n\.d\.?|nil|missing|<NA>)"
)

_WHOLE = r"(0|[1-9]\d*)"
_SHORT = r"(0|[1-9]\d{0,17})"
_POWER = r"([eE][-+]?\d+)"
_FLOAT_POWER = r"([eE]([-+]?0*([12]?\d?\d|30[0-7])|-3[0-2]\d|\+308))"
_GROUP = r"[1-9]\d{0,2}"
_GAP = "[ '\u00a0\u2009\u2019\u202f]"
_LONG_INTEGER = r"-?[1-9]\d{18,19}"
_POINT_GROUPS = rf"-?{_GROUP}(\.\d{{3}})+(,\d*)?"
_COMMA_GROUPS = rf"-?{_GROUP}(,\d{{3}})+(\.\d*)?"
_SPACED = rf"-?{_GROUP}({_GAP}\d{{3}})+"
_SPACE_GROUPS = rf"{_SPACED}([.,]\d*)?"
_OCTET = r"(25[0-5]|2[0-4]\d|[01]\d\d)"
_AMOUNT = rf"(({_WHOLE}|{_GROUP}(({_GAP}|[.,])\d{{3}})+)([.,]\d+)?)"
_UNIT = rf"{_GAP}?[$€£¥₹%]"
# As a spreadsheet or an instrument shows a number.
_DRESSED = (
    rf"[-(]?{_UNIT} ?-?{_AMOUNT}[-)]?|[-(]?{_AMOUNT}{_UNIT}\)?|\({_AMOUNT}\)|{_AMOUNT}-"
    rf"|([<>≤≥~]=?|(?i:about|approx\.?|ca\.?|over|under) ) ?-?{_AMOUNT}|-?{_AMOUNT}( ?[*?†]+"
    r"| (?i:[km]?g|lbs?|[kcm]?m|m?l|m?s|min|h|EUR|USD|GBP))"
    r"|\pL+\.? -?\d+\.\d+|-?\d+\.\d+ ?\pL{1,3}"
)
# The first that matches a cell counts.
_PATTERNS = (
    (Seen.INTEGER, rf"-?{_SHORT}"),
    (Seen.EITHER_POINT, rf"-?{_GROUP}\.\d{{3}}"),
    (Seen.POINT, rf"[-+]?({_WHOLE}\.\d*|\.\d+){_FLOAT_POWER}?"),
    (Seen.NULL_WORD, NULL_WORD),
    (Seen.EITHER, rf"-?{_GROUP},\d{{3}}"),
    (Seen.COMMA, rf"-?{_WHOLE},\d+{_FLOAT_POWER}?"),
    (Seen.BOOL, "(?i:true|false)"),
    (Seen.BLANK, ""),
    (Seen.NOT_FINITE, "(?i:nan|[-+]?inf(inity)?)"),
    (Seen.TEXT, rf"\d{{2,}}[eE]\d{{2,}}|{_GROUP}(\.{_OCTET}){{3}}"),  # an id; an IP address
    (Seen.INTEGER, rf"-?{_WHOLE}{_FLOAT_POWER}"),
    (Seen.COMMA_GROUPS, _COMMA_GROUPS),
    (Seen.POINT_GROUPS, _POINT_GROUPS),
    (Seen.SPACE_GROUPS, _SPACED),
    (Seen.SPACE_GROUPS | Seen.POINT, rf"{_SPACED}\.\d*"),
    (Seen.SPACE_GROUPS | Seen.COMMA, rf"{_SPACED},\d*"),
    (Seen.OTHER_MARK, r"-?\d+\x00\d+"),
    (Seen.STAND_IN, f"{STAND_IN}|{_DRESSED}"),
    (Seen.WORD, r"\D*"),
)
_JSON_NUMBER = rf"-?({_SHORT}|{_WHOLE}(\.\d+{_POWER}?|{_POWER}))"
_SPACES = " \t\u00a0"


class Rules(NamedTuple):
    """How one file spells its cells."""

    decimal: str | None = None
    """As the user gave it."""
    commas_may_be_decimal: bool = False
    null_words: bool = True

    @property
    def three_decimals(self) -> Seen:
        """The sort of 1.500."""
        return Seen.EITHER_POINT if self.commas_may_be_decimal and not self.decimal else Seen.POINT


def matching(column: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(column, f"^(?:{pattern})$")


def all_match(cells: pa.Array, pattern: str) -> bool:
    """Of the cells that are not null. One search through them all is far faster than one each."""
    cells = (cells.drop_null() if cells.null_count else cells).view(pa.large_binary())
    whole = pa.LargeListArray.from_arrays(np.array([0, len(cells)]), cells)
    joined = pc.binary_join(whole, pa.scalar(b"\xff", pa.large_binary()))  # it is in no UTF-8
    return not len(cells) or bool(
        matching(joined, rf"(?:{pattern})(?:\xff(?:{pattern}))*")[0].as_py()
    )


def observe(columns: Sequence[pa.Array], known: Sequence[Seen], rules: Rules) -> list[Seen]:
    """Adds what these cells show to what is `known` of their columns, which are of one length."""
    if not columns:
        return []
    # pyarrow compiles a pattern at each use, so all the columns go through it at once.
    sorts = sorts_of(pa.concat_arrays(columns), rules).reshape(len(columns), len(columns[0]))
    found = np.bitwise_or.reduce(sorts, axis=1).tolist()
    return [seen | Seen(each) for seen, each in zip(known, found, strict=True)]


def sorts_of(column: pa.Array, rules: Rules) -> NDArray[np.int64]:
    """The value of each cell's `Seen`."""
    sorts = np.full(len(column), Seen.NULL.value)
    left = np.flatnonzero(_flags(column.is_valid()))
    cells = column.drop_null()
    plain = f"-?{_SHORT}" if rules.decimal == "," else _JSON_NUMBER
    sorts[left] = ~_flags(matching(cells, plain)) * Seen.UNUSUAL.value
    cells = _with_point(_trimmed(cells), rules.decimal)
    for sort, pattern in _PATTERNS:
        if not len(cells):
            return sorts
        if sort == Seen.NULL_WORD and not rules.null_words:
            continue
        if (is_so := _flags(matching(cells, pattern))).any():
            if sort == Seen.EITHER_POINT:
                sort = rules.three_decimals
            elif sort & COMMAS and not rules.commas_may_be_decimal:
                sort |= Seen.COMMA_IN_QUOTES
            sorts[left[is_so]] |= sort.value
            cells, left = cells.filter(~is_so), left[~is_so]
    sorts[left] |= np.where(_fit_64_bits(cells), Seen.INTEGER.value, Seen.TEXT.value)
    return sorts


def _fit_64_bits(cells: pa.Array) -> NDArray[np.bool_]:
    wide = pa.decimal128(20)
    long = pc.if_else(matching(cells, _LONG_INTEGER), cells, None).cast(wide)
    least, most = (pa.scalar(Decimal(each), wide) for each in (-(2**63), 2**64 - 1))
    fits = pc.and_(pc.greater_equal(long, least), pc.less_equal(long, most))
    return _flags(fits.fill_null(False))


def _flags(array: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(array.to_numpy(zero_copy_only=False))


def _trimmed(cells: pa.Array) -> pa.Array:
    """Typeset text has a minus sign of its own."""
    return pc.replace_substring(pc.utf8_trim(cells, _SPACES), "\u2212", "-")


def _with_point(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Numbers lose their groups, and a decimal comma changes places with the point."""
    if decimal is None:
        return cells
    pattern, group = (_POINT_GROUPS, ".") if decimal == "," else (_COMMA_GROUPS, ",")
    cells = pc.if_else(matching(cells, pattern), pc.replace_substring(cells, group, ""), cells)
    if pc.any(is_spaced := matching(cells, _SPACE_GROUPS)).as_py():
        cells = pc.if_else(is_spaced, pc.replace_substring_regex(cells, _GAP, ""), cells)
    # What still has the other mark is no number.
    cells = pc.replace_substring(cells, group, "\0")
    return pc.replace_substring(cells, ",", ".") if decimal == "," else cells


@cache
def kind_of(seen: Seen) -> Kind | None:
    """None while there is no cell but nulls."""
    seen &= ~(Seen.NULL | Seen.UNUSUAL)
    if not seen:
        return None
    if seen & ~(Seen.BLANK | Seen.NULL_WORD) == Seen.BOOL:
        return "bool"
    if seen & (TEXTS | Seen.BOOL) or not seen & NUMBERS or has_unclear_marks(seen):
        return "text"
    return "decimal comma" if seen & COMMAS else "number"


def has_unclear_marks(seen: Seen) -> bool:
    """Whether its cells leave open what their points, commas and spaces mean."""
    if seen & COMMAS:
        return bool(seen & (POINTS | Seen.COMMA_IN_QUOTES))
    return (Seen.EITHER in seen and not seen & POINTS) or seen & NUMBERS == Seen.SPACE_GROUPS


def booleans(column: pa.Array) -> pa.Array:
    """As JSON text."""
    return _without(pc.ascii_lower(pc.utf8_trim(column, _SPACES)), f"|{NULL_WORD}")


def numbers(column: pa.Array, decimal: str | None, null_words: bool = True) -> pa.Array:
    """As JSON text, with every digit that was written. What is no number stays none."""
    cells = _without(_trimmed(column), f"|{NULL_WORD}" if null_words else "")
    cells = _with_point(cells, decimal)
    if all_match(cells, _JSON_NUMBER):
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
    return pc.if_else(matching(cells, pattern), pa.scalar(None, cells.type), cells)


def parsed(
    column: pa.Array, dtype: str, decimal: str | None, null_words: bool
) -> tuple[pa.Array, int]:
    """For --cast: JSON text, and how many leading cells are numbers or booleans."""
    cells = numbers(column, decimal, null_words)
    if dtype == "bool":
        cells = pc.ascii_lower(cells)
    is_sound = matching(cells, rf"-?{_WHOLE}(\.\d+)?{_POWER}?|NaN|-?Infinity|true|false")
    if pc.all(is_sound, min_count=0).as_py():
        return cells, len(cells)
    texts = cells.to_pylist()
    for at in pc.indices_nonzero(pc.invert(is_sound)).to_pylist():
        if not re.fullmatch(r"-?0[xX][0-9a-fA-F]{1,32}", texts[at]):
            return pa.array(texts, cells.type), at
        texts[at] = str(int(texts[at], 16))
    return pa.array(texts, cells.type), len(cells)
