"""Finds the function that a user names."""

import inspect
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module, util
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    SourceFileLoader,
)
from inspect import Parameter
from typing import Any, NoReturn, TypeAlias

from dscli.runtime.errors import StorageError, UsageError, suggestion

Function: TypeAlias = Callable[..., Any] | str
Args: TypeAlias = tuple[tuple[str, Any], ...]
_SECOND = [Parameter.POSITIONAL_ONLY], [Parameter.POSITIONAL_OR_KEYWORD]


def _is_factory(function: Callable[..., Any]) -> bool:
    """A class whose instances are callable."""
    return inspect.isclass(function) and any("__call__" in vars(each) for each in function.__mro__)


def yields(function: Callable[..., Any]) -> bool:
    owner: Any = function if _is_factory(function) else type(function)
    return inspect.isgeneratorfunction(function) or inspect.isgeneratorfunction(owner.__call__)


def name_of(function: Function) -> str:
    """Without its file, of which a cluster's workers have a copy elsewhere."""
    if isinstance(function, str):
        return function.rpartition(":")[2]
    return getattr(function, "__name__", "the function")


def with_arguments(function: Callable[..., Any], args: Args, random: bool) -> Callable[..., Any]:
    """A class gets them as it is made, and a function on each call."""
    require_arguments(function, args, random)
    made: Callable[..., Any] = partial(function, **dict(args))
    return made() if _is_factory(function) else made if args else function


def require_arguments(function: Callable[..., Any], args: Args, random: bool) -> None:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # a built-in one may not tell
        return
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    passed = 0 if _is_factory(function) else 1 + random
    kinds = [each.kind for each in parameters[:passed]]
    if random and passed and Parameter.VAR_POSITIONAL not in kinds and kinds[1:] not in _SECOND:
        raise UsageError(f"--random calls {name_of(function)}(record, rng), but it takes no rng")
    named = {
        each.name: each.default is each.empty
        for each in parameters[passed:]
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }
    own, given = name_of(function), dict(args)
    for name in given:
        if name not in named and not takes_any:
            raise UsageError(f"--arg: {own} takes no argument '{name}'{suggestion(name, named)}")
    for name, is_required in named.items():
        # A decorator may supply it.
        if is_required and name not in given and not hasattr(function, "__wrapped__"):
            other = ", or map's --random" * (name == "rng")
            raise UsageError(f"{own} needs --arg {name}=VALUE{other}")


def require_loadable(function: Function) -> None:
    """As far as that can be told without running the user's code."""
    if not isinstance(function, str):
        if not callable(function):
            raise UsageError(f"a function is needed, not {function!r:.40}")
        return
    where, _, name = function.rpartition(":")
    if not where or not name:
        raise UsageError(f"--function is FILE.py:NAME or MODULE:NAME, not '{function}'")
    if is_file(where) and not os.path.isfile(where):
        raise StorageError("no such file", file=where)


def is_file(where: str) -> bool:
    return where.endswith(".py")


def search_path(where: str) -> list[str]:
    """For the imports of a file or module, as if that were run."""
    return [os.path.dirname(os.path.abspath(where)) if is_file(where) else os.getcwd(), *sys.path]


def source_files(text: str) -> tuple[str, ...]:
    """Its file, unless that is installed, and those beside it that it imports. Nothing is run."""
    from dscli.operations.map.imports import Imports

    where = text.rpartition(":")[0]
    path = where if is_file(where) else f"{where}.py"
    if not is_file(where) and ("." in where or not os.path.isfile(path)):
        return ()
    folder = search_path(path)[0]
    (imports := Imports([folder])).add_file(path)
    return tuple(f for f in imports.files if is_file(f) and f.startswith(os.path.join(folder, "")))


class _SourceAlone(SourceFileLoader):
    """Python would run its cached bytecode after an edit that keeps a file's size and second."""

    def path_stats(self, path: str) -> NoReturn:
        raise OSError


def _finder_within(folder: str, path: str) -> FileFinder:
    from dscli.operations.map.imports import is_installed

    if not (path + os.sep).startswith(folder + os.sep) or is_installed(path):
        raise ImportError
    hook = FileFinder.path_hook((ExtensionFileLoader, EXTENSION_SUFFIXES), (_SourceAlone, [".py"]))
    return hook(path)  # type: ignore[return-value]


def loaded(text: str) -> Callable[..., Any]:
    """It changes this process's modules and path, as running a script would."""
    where, _, name = text.rpartition(":")
    sys.path[:] = search_path(where)
    sys.path_hooks.insert(0, partial(_finder_within, sys.path[0]))
    sys.path_importer_cache.pop(sys.path[0], None)
    if is_file(where):
        stem = os.path.basename(where).removesuffix(".py")
        loader = _SourceAlone(f"_{stem}_" if stem in sys.modules else stem, os.path.abspath(where))
        spec = util.spec_from_file_location(loader.name, where, loader=loader)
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
