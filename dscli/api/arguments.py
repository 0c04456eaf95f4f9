"""The forms in which the Python API takes paths and names."""

import os
from collections.abc import Iterable, Mapping
from typing import TypeAlias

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


def listed(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
