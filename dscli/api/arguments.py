"""The forms in which the Python API takes paths and names."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from numbers import Integral
from typing import Any, TypeAlias

from dscli.formats.registry import option_groups
from dscli.runtime.errors import UsageError

Path: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Iterable[str]
"""Field names: "a,b", or a list."""


def path_text(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)


def input_texts(inputs: Path | Iterable[Path] | Mapping[str, Path]) -> tuple[str, ...]:
    if isinstance(inputs, Mapping):
        inputs = [f"{name}={os.fspath(path)}" for name, path in inputs.items()]
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    texts = tuple(os.fspath(path) for path in paths)
    if not texts:
        raise UsageError("there is no input")
    return texts


def known_format_options(given: dict[str, Any], writing: bool) -> dict[str, Any]:
    """A misspelt keyword is Python's usual error."""
    known = {each.name for group in option_groups(writing) for each in fields(group)}
    if unknown := [name for name in given if name not in known]:
        from dscli.api.guesses import instead_of_keyword

        function = "write" if writing else "read"
        hint = instead_of_keyword(function, unknown[0])
        raise TypeError(f"{function}() got an unexpected keyword argument '{unknown[0]}'{hint}")
    return given


def listed(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def with_plain_integers(operation: Any) -> Any:
    """NumPy's integers, which records hold, overflow where Python's do not."""
    changes = {
        name: int(value)
        for name, value in vars(operation).items()
        if isinstance(value, Integral) and not isinstance(value, int)
    }
    return replace(operation, **changes) if changes else operation
