"""Names of files that are made from records, such as out/{label}/{index}.jpg."""

import json
import os
import re
from collections.abc import Iterator
from itertools import takewhile
from string import Formatter
from typing import Any

from dscli.batch.field_values import values_at
from dscli.kernel import Rows, from_python, to_python
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.origins import error_at
from dscli.runtime.text import shortened
from dscli.schema.conversions import as_iso_text, leaf_at
from dscli.schema.features import class_names
from dscli.schema.paths import type_at
from dscli.schema.types import LOOSE, Type

_INDEX = "index"


class Template:
    def __init__(self, text: str, schema: Type) -> None:
        try:
            parsed = list(Formatter().parse(text))
        except ValueError:
            raise UsageError(f"-o '{text}' has a lone brace; write one as {{{{ or }}}}") from None
        self._parts: list[str | tuple[str, str]] = []
        for literal, path, spec, conversion in parsed:
            self._parts += [literal] if path is None else [literal, (path, spec or "")]
            if path == "" or conversion or not re.fullmatch(r"name|0\d{1,2}d?|", spec or ""):
                raise UsageError(f"-o '{text}': write {{FIELD}}, {{index:05}} or {{label:name}}")
        slots = [part for part in self._parts if isinstance(part, tuple)]
        self.is_fixed = not slots
        self.fields = list(dict.fromkeys(path for path, _ in slots if path != _INDEX))
        self._classes = {path: _classes(schema, path) for path, spec in slots if spec == "name"}
        times = {path: leaf for path in self.fields if (leaf := leaf_at(schema, path)).is_time}
        self._times = {path: as_iso_text(leaf) for path, leaf in times.items()}
        start = "".join(map(str, takewhile(lambda part: isinstance(part, str), self._parts)))
        self.folder = start[: start.rfind("/") + 1]
        """What all names start with. No name may leave it."""
        if not os.path.basename(text):
            raise UsageError(f"-o needs a name for the files, as in '{text}{{index}}.jpg'")

    def names(self, values: Rows, first: int) -> Iterator[str]:
        """Within the `folder`, for records of which the first has this position."""
        columns: dict[str, Any] = {path: values_at(values, path) for path in self.fields}
        for path, to_text in self._times.items():
            columns[path] = to_python(to_text(from_python(columns[path])))
        columns[_INDEX] = range(first, first + len(values))
        for at in range(len(values)):
            try:
                whole = "".join(
                    part if isinstance(part, str) else self._text(columns[part[0]][at], *part)
                    for part in self._parts
                )
                yield _within(whole[len(self.folder) :], self.folder)
            except TypeConflictError as error:
                origin = values.origin(at)
                raise error_at(TypeConflictError, origin, error.cause, error.field) from None

    def _text(self, value: Any, path: str, spec: str) -> str:
        if spec == "name" and type(value) is int and 0 <= value < len(self._classes[path]):
            return self._classes[path][value]
        if spec != "name" and isinstance(value, str | int | float):
            text = value if isinstance(value, str) else json.dumps(value)
            return text.zfill(int(spec.rstrip("d") or 0))
        problem = "has no class name" if spec == "name" else "is neither a number nor text"
        cause = f"it {'is missing' if value is None else problem}, so it cannot name a file"
        raise TypeConflictError(cause, field=path)


def _classes(schema: Type, path: str) -> list[str]:
    if not (names := class_names(type_at(schema, path) or LOOSE)):
        raise UsageError(f"-o asks for {{{path}:name}}, but this field has no class names")
    return list(map(str, names))


def _within(name: str, folder: str) -> str:
    parts = name.split("/")
    if (not parts[0] and len(parts) > 1) or ".." in parts:
        problem = f"would leave the folder {folder or '.'}"
    elif parts[-1] in ("", ".") or "\0" in name:
        problem = "is no file's name"
    else:
        return os.path.normpath(name)
    raise TypeConflictError(f"'{shortened(folder + name, 200)}' {problem}")
