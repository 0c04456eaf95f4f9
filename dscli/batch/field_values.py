"""One field's values as Python objects, for stages whose work on a record is heavy anyway."""

from functools import lru_cache
from typing import Any

from dscli import kernel
from dscli.kernel import Rows


@lru_cache(maxsize=64)
def field_reader(path: str) -> kernel.Converter:
    """From a record to the value of its field."""
    return kernel.evaluator(kernel.Term("field", path, detail=path.encode()))


def only(value: Any) -> Any:
    """An Example holds a single value as a list of one."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def values_at(values: Rows, path: str) -> list[Any]:
    return list(map(only, kernel.to_python(field_reader(path)(values))))


def file_content(value: Any) -> bytes | None:
    """Of bytes, of text, or of Hugging Face's `{bytes, path}`. None for any other value."""
    value = value.get("bytes") if isinstance(value, dict) else value
    if isinstance(value, str):
        return value.encode()
    return value if isinstance(value, bytes) else None
