"""A digest of functions and other objects, by what they hold in this process."""

import copyreg
import hashlib
import inspect
import os
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from dscli.operations.map.imports import is_installed
from dscli.runtime.errors import UsageError

_ADVICE = "define the function at the top level of a file, and name it as FILE.py:NAME"


def unknowable(reason: str, advice: str = _ADVICE) -> UsageError:
    return UsageError(f"a change to the function could go unnoticed, since {reason}; {advice}")


class Objects:
    """It takes them apart as pickle does, whose own bytes differ between processes."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.files: dict[str, None] = {}
        """Of the user's modules that they come from."""
        self.installed: set[str] = set()
        """The names of the others."""
        self._seen: dict[int, tuple[int, Any]] = {}

    def add(self, root: Any) -> None:
        upcoming = [root]
        while upcoming:
            value = upcoming.pop()
            if value is None or value is ... or type(value) in (bool, int, float, complex, str):
                self.digest.update(b"%a," % value)
            elif type(value) in (bytes, bytearray):
                self.digest.update(b"b" + hashlib.sha256(value).digest())
            elif type(value) in (set, frozenset):
                self.digest.update(b"{%b}" % b"".join(sorted(map(self._apart, value))))
            elif id(value) in self._seen:
                self.digest.update(b"@%d," % self._seen[id(value)][0])
            else:
                if type(value) is not tuple:  # whether equal ones are one object is chance
                    self._seen[id(value)] = len(self._seen), value
                parts = self._parts(value)
                self.digest.update(b"%a%d(" % (type(value).__name__, len(parts)))
                upcoming += reversed(parts)

    def _apart(self, value: Any) -> bytes:
        """A set's order differs between processes, so no item may depend on another."""
        if type(value) is str:
            return b"%a" % value
        (other := Objects()).add(value)
        self.files = dict.fromkeys(sorted({*self.files, *other.files}))
        self.installed |= other.installed
        return other.digest.digest()

    def _is_users(self, module: str | None, name: str) -> bool:
        found = sys.modules.get(module or "")
        file = getattr(found, "__file__", None)
        if module != "__main__" and found and (not file or is_installed(file)):
            self.installed.add(found.__name__)
            return False
        if not file or not os.path.isfile(file) or is_installed(file):
            raise unknowable(f"{name} is defined in a notebook or by -c, and not in a file")
        self.files[file] = None
        return True

    def _parts(self, value: Any) -> list[Any]:
        match value:
            case tuple() | list() if type(value) in (tuple, list):
                return list(value)
            case dict() | MappingProxyType() if type(value) in (dict, MappingProxyType):
                return list(value.items())
            case ModuleType():
                self._is_users(value.__name__, value.__name__)
                return [value.__name__]
            case CodeType():
                return [value.co_code, value.co_names, value.co_varnames, value.co_consts]
            case FunctionType():
                return self._function_parts(value)
            case type() if self._is_users(value.__module__, value.__name__):
                own = [each for each in vars(value).items() if _is_behaviour(*each)]
                return [value.__qualname__, value.__bases__, own]
            case type():
                return [value.__module__, value.__qualname__]
            case property():
                return [value.fget, value.fset]
            case staticmethod() | classmethod():
                return [value.__func__]
        if inspect.ismethoddescriptor(value) and hasattr(value, "func"):  # as cached_property is
            return [value.func]
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            state = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            raise unknowable(f"it uses a {type(value).__name__}, whose state is hidden") from None
        if isinstance(state, str):  # it goes by its name, as a cached function does
            return [state, type(value), getattr(value, "__wrapped__", None)]
        return [list(each) if isinstance(each, Iterator) else each for each in state]

    def _function_parts(self, function: FunctionType) -> list[Any]:
        cells = [each for cell in function.__closure__ or () for each in _filled(cell)]
        module = function.__globals__.get("__name__")
        if function.__code__.co_filename == "<string>" and module != "__main__":
            return [function.__code__]  # a dataclass or a named tuple wrote it
        if not self._is_users(module, function.__name__):
            # An installed decorator's function holds the user's.
            return [module, function.__qualname__, [each for each in cells if callable(each)]]
        names = dict.fromkeys(_names_in(function.__code__))
        used, scopes = [], [function.__globals__]
        for scope in scopes:  # it may reach into the user's other modules, as in rules.LIMIT
            own = [(name, scope[name]) for name in names if name in scope and name[:2] != "__"]
            used += own
            for name, each in own:
                is_users = isinstance(each, ModuleType) and self._is_users(each.__name__, name)
                if is_users and all(vars(each) is not known for known in scopes):
                    scopes.append(vars(each))
        defaults = function.__defaults__, function.__kwdefaults__
        return [function.__code__, *defaults, cells, used, vars(function)]


def _filled(cell: Any) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return []


def _is_behaviour(name: str, value: Any) -> bool:
    """Of a class's members: not what Python and its library keep there."""
    is_internal = name.startswith(("__", "_abc_")) or inspect.ismemberdescriptor(value)
    return isinstance(value, FunctionType | staticmethod | classmethod) or not is_internal


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _names_in(each)
