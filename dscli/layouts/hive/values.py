"""The type and the values of a column that folders name."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from dscli import kernel
from dscli.kernel import Fault
from dscli.runtime.errors import TypeConflictError
from dscli.schema.types import CELLS, LOOSE, Type


class Column(NamedTuple):
    key: str
    type: Type
    texts: frozenset[str | None]
    """In all partitions."""

    def typed(self, text: str | None, wanted: Type | None) -> tuple[Type, bytes]:
        """The column's type before any cast, and one folder's packed value."""
        if wanted:
            return _for_cast(self, text, wanted)
        if text is None or self.type.kind == "string":
            return self.type, kernel.from_python([text]).to_list()[0]
        return self.type, packed_json(text.lower())


def column_of(key: str, texts: Collection[str | None]) -> Column:
    """It is text unless nothing of any name is lost, so folders that differ never become one."""
    present, optional = {text for text in texts if text is not None}, None in texts
    kind = Type("string", optional=optional).with_hints(**{CELLS: "yes"})
    if None not in (numbers := set(map(_number, present))) and len(numbers) == len(present):
        kind = LOOSE
    elif len(words := {text.lower() for text in present}) == len(present):
        kind = Type("bool", optional=optional) if words <= {"true", "false"} else kind
    return Column(key, kind, frozenset(texts))


def _number(text: str) -> float | None:
    """If that is how the number is printed."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,19}", text):
        return int(text) if -(2**63) <= int(text) < 2**64 else None
    is_float = re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?", text)
    return float(text) if is_float and repr(float(text)) == text else None


def packed_json(text: str) -> bytes:
    return kernel.parse_json()(kernel.rows_from_list([text.encode()])).to_list()[0]


@lru_cache(1024)
def _for_cast(own: Column, text: str | None, wanted: Type) -> tuple[Type, bytes]:
    """A cast reads a name as it reads a CSV's cell."""
    import pyarrow as pa

    from dscli.formats.csv.cells import Rules, Seen, observe
    from dscli.formats.csv.columns import STRING, column_type, typed

    seen = observe([pa.array(own.texts, pa.large_string())], [Seen.NOTHING], Rules())[0]
    column = typed(pa.array([text], pa.large_string()), seen, Rules(), wanted)
    kind, cell = column_type(seen, wanted), column.cells[0].as_py()
    if cell is None or column.holds == STRING:
        return kind, kernel.from_python([cell]).to_list()[0]
    try:
        if column.first_misfit is None:
            return kind, packed_json(cell)
    except Fault:
        pass
    raise TypeConflictError(f"the folder {own.key}={text} holds no {wanted}", field=own.key)
