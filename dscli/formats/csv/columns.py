"""Gives one column of text its type: the one that its cells show, or the one that is `wanted`."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dscli.formats.csv.cells import COMMAS, Rules, Seen, booleans, kind_of, numbers, parsed
from dscli.schema.types import CELLS, INTEGERS, LOOSE, NUMERIC, TEXT, Type

STRING, JSON = Type("string"), Type("json")


class Column(NamedTuple):
    cells: pa.Array
    holds: Type
    """STRING, or JSON text, in which a number keeps its digits."""
    first_misfit: int | None = None


def is_text(wanted: Type) -> bool:
    """Such a cast takes the cell's text."""
    return wanted.kind in TEXT or bool(wanted.logical)


@lru_cache(1024)
def column_type(seen: Seen, wanted: Type | None) -> Type:
    """Before any cast. Numbers are loose, as JSON's are."""
    if wanted:
        absent = Seen.NULL | Seen.BLANK | Seen.NULL_WORD if wanted.logical else Seen.NULL
        return Type("string", optional=bool(seen & absent)) if is_text(wanted) else LOOSE
    kind = {"text": "string", "bool": "bool"}.get(kind_of(seen) or "")
    absent = Seen.NULL if kind == "string" else Seen.NULL | Seen.BLANK | Seen.NULL_WORD
    hints = ((CELLS, "yes"),) if kind == "string" else ()
    return Type(kind, optional=bool(seen & absent), hints=hints) if kind else LOOSE


def typed(cells: pa.Array, seen: Seen, rules: Rules, wanted: Type | None) -> Column:
    if not wanted:
        return _as_seen(cells, seen, rules)
    if wanted.logical and wanted.kind == "string":
        return Column(numbers(cells, _decimal(seen, rules, wanted), rules.null_words), STRING)
    if is_text(wanted):
        return Column(cells, STRING)
    if wanted.kind not in NUMERIC:
        return Column(cells, JSON)
    cells, sound = parsed(cells, wanted.kind, _decimal(seen, rules, wanted), rules.null_words)
    return Column(cells, JSON, sound if sound < len(cells) else None)


def _as_seen(cells: pa.Array, seen: Seen, rules: Rules) -> Column:
    if (kind := kind_of(seen)) == "text":
        return Column(cells, STRING)
    if Seen.UNUSUAL not in seen and kind != "decimal comma":
        return Column(cells, JSON)
    if kind == "bool":
        return Column(booleans(cells), JSON)
    return Column(numbers(cells, _decimal(seen, rules, LOOSE), rules.null_words), JSON)


def _decimal(seen: Seen, rules: Rules, wanted: Type) -> str | None:
    """The mark of a column that is known to hold numbers."""
    if rules.decimal:
        return rules.decimal
    if seen & COMMAS:
        return ","
    is_grouped = seen & (Seen.COMMA_GROUPS | Seen.SPACE_GROUPS) or Seen.EITHER | Seen.POINT in seen
    return "." if is_grouped or wanted.kind in INTEGERS else None


def buffers_of(array: pa.Array | None) -> tuple[Any, Any, Any]:
    """Validity, offsets and data. A struct is given by its validity alone, as booleans."""
    if array is None:
        return b"", b"", b""
    if pa.types.is_boolean(array.type):
        return array.to_numpy(zero_copy_only=False).view(np.uint8), b"", b""
    valid = buffers_of(array.is_valid())[0] if array.null_count else b""
    _, offsets, data = array.buffers()
    return valid, offsets[8 * array.offset :], data or b""
