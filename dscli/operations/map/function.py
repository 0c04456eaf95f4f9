"""Finds the function that a user names."""

import inspect
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module, util
from typing import Any, TypeAlias

from dscli.runtime.errors import StorageError, UsageError, suggestion

Function: TypeAlias = Callable[..., Any] | str


def _is_factory(function: Callable[..., Any]) -> bool:
    """A class whose instances are callable."""
    return inspect.isclass(function) and any("__call__" in vars(each) for each in function.__mro__)


def yields(function: Callable[..., Any]) -> bool:
    owner: Any = function if _is_factory(function) else type(function)
    return inspect.isgeneratorfunction(function) or inspect.isgeneratorfunction(owner.__call__)


def instance_of(function: Callable[..., Any]) -> Callable[..., Any]:
    return function() if _is_factory(function) else function


def require_loadable(function: Function) -> None:
    """As far as that can be told without running the user's code."""
    if not isinstance(function, str):
        if not callable(function):
            raise UsageError(f"map needs a function, not a {type(function).__name__}")
        return
    where, _, name = function.rpartition(":")
    if not where or not name:
        raise UsageError(f"--function is FILE.py:NAME or MODULE:NAME, not '{function}'")
    if _is_file(where) and not os.path.isfile(where):
        raise StorageError("no such file", file=where)


def _is_file(where: str) -> bool:
    return where.endswith(".py")


def source_files(text: str) -> tuple[str, ...]:
    """Its file, unless that is installed, and those beside it that it imports. Nothing is run."""
    from modulefinder import ModuleFinder

    where = text.rpartition(":")[0]
    path = where if _is_file(where) else f"{where}.py"
    if not _is_file(where) and ("." in where or not os.path.isfile(path)):
        return ()
    finder = ModuleFinder([os.path.dirname(os.path.abspath(path))])
    with suppress(SyntaxError, ValueError):  # loading it tells
        finder.run_script(os.path.abspath(path))
    files = (getattr(module, "__file__", None) for module in finder.modules.values())
    return (os.path.abspath(path), *(file for file in files if file and _is_file(file)))


def loaded(text: str) -> Callable[..., Any]:
    """It changes this process's modules and path, as running a script would."""
    where, _, name = text.rpartition(":")
    sys.path.insert(0, os.path.dirname(os.path.abspath(where)) if _is_file(where) else "")
    if _is_file(where):
        stem = os.path.basename(where).removesuffix(".py")
        spec = util.spec_from_file_location(f"_{stem}_" if stem in sys.modules else stem, where)
        assert spec and spec.loader
        module = sys.modules[spec.name] = util.module_from_spec(spec)
        spec.loader.exec_module(module)
    else:
        module = import_module(where)
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        known = (key for key, value in vars(module).items() if callable(value) and key[0] != "_")
        raise UsageError(f"{where} has no function '{name}'{suggestion(name, known)}")
    function: Callable[..., Any] = found
    return function
