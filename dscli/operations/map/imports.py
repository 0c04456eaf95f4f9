"""Follows the imports in a user's source, wherever they stand, without running it."""

import ast
import os
import pkgutil
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

_BY_NAME = ("import_module", "__import__")
_LOADERS = ("spec_from_file_location", "SourceFileLoader", "run_path", "run_module", "addsitedir")
_STANDARD = Path(os.__file__).parent


def is_installed(path: str) -> bool:
    file = Path(os.path.abspath(path))
    is_ours = file.is_relative_to(Path(__file__).parents[2])
    is_package = "site-packages" in file.parts or "dist-packages" in file.parts
    return is_package or is_ours or file.is_relative_to(_STANDARD)


class Imports:
    """What some files import, and what that does in turn. It does not enter installed packages."""

    def __init__(self, path: Sequence[str]) -> None:
        self._path = [os.path.abspath(folder) for folder in path]
        self.files: dict[str, bytes] = {}
        """By absolute path, in an order that only their contents decide."""
        self.installed: set[str] = set()
        """The files of the installed modules."""
        self.computed_on_loading = False
        """Some import can be followed only by loading the code."""
        self.computed_later: str | None = None
        """The place of one that cannot be followed even so, since it is inside a function."""
        self._unread: list[str] = []

    def add_file(self, file: str) -> None:
        self._unread.append(os.path.abspath(file))
        self._read_all()

    def add_module(self, name: str) -> None:
        self._follow(name)
        self._read_all()

    def _read_all(self) -> None:
        while self._unread:
            if (file := self._unread.pop(0)) in self.files:
                continue
            source = self.files[file] = Path(file).read_bytes()
            # Loading tells what is wrong with a file, and a compiled one has no source.
            with suppress(SyntaxError, ValueError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._scan(ast.parse(source), file)

    def _scan(self, tree: ast.Module, file: str) -> None:
        functions = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
        upcoming: list[tuple[ast.AST, bool]] = [(tree, False)]
        while upcoming:
            node, is_later = upcoming.pop()
            is_later |= isinstance(node, functions)
            upcoming += ((child, is_later) for child in ast.iter_child_nodes(node))
            match node:
                case ast.Import(names):
                    for each in names:
                        self._follow(each.name)
                case ast.ImportFrom(module, names, level):
                    within = [os.path.normpath(file + "/.." * level)] if level else None
                    self._unread += map(str, Path(within[0]).glob("__init__.py")) if within else ()
                    for each in names:
                        self._follow(f"{module}.{each.name}" if module else each.name, within)
                case ast.Call(called, [ast.Constant(str(name))], []) if (
                    _last_name(called) in _BY_NAME
                ):
                    self._follow(name)
                case ast.expr() if _computes_import(node):
                    if is_later:
                        self.computed_later = f"line {node.lineno} of {file}"
                    self.computed_on_loading = True

    def _follow(self, name: str, within: Sequence[str] | None = None) -> None:
        for spec in self._specs(name, within):
            if spec.has_location and spec.origin:
                (self.installed.add if is_installed(spec.origin) else self._unread.append)(
                    spec.origin
                )

    def _specs(self, name: str, within: Sequence[str] | None = None) -> Iterator[ModuleSpec]:
        """Of each package on the way to the module, and of that."""
        first, _, rest = name.partition(".")
        if first == "*":
            for module in pkgutil.iter_modules(within or ()):
                yield from self._specs(module.name, within)
            return
        spec = PathFinder.find_spec(first, self._path if within is None else within)
        if not spec and within is None and first and first not in sys.stdlib_module_names:
            with suppress(ValueError):
                spec = find_spec(first)  # an editable install may have a finder of its own
        if spec:
            folders = list(spec.submodule_search_locations or ())
            yield spec
            if rest and folders:
                yield from self._specs(rest, folders)


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _computes_import(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name("exec")):
            return True
        case ast.Call(ast.Attribute(ast.Attribute(ast.Name("sys"), "path"))):
            return True
        case ast.Attribute(ast.Name("sys"), "path", ast.Store()):
            return True
        case ast.Subscript(ast.Attribute(ast.Name("sys"), "path"), _, ast.Store()):
            return True
        case ast.Call(called):
            return _last_name(called) in (*_BY_NAME, *_LOADERS)
    return False
