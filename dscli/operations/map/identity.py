"""What decides the results of a user's function, for keying work that is kept.

A named function runs in a new process, so its source decides. One that is given as an object runs
as it stands in this process, so its code and the values that it refers to count as well.
"""

import hashlib
import importlib.metadata
import inspect
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from dscli.operations.map.function import Function, is_file, require_loadable, search_path
from dscli.operations.map.imports import Imports, is_installed
from dscli.operations.map.objects import Objects, unknowable
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors

_LOAD = """
import json, os, sys
sys.path[:], text, sys.argv = sys.argv[2:], sys.argv[1], ["dscli map"]
from dscli.operations.map.function import loaded
answer, files = os.fdopen(os.dup(1), "w"), []
os.dup2(2, 1)
sys.addaudithook(lambda event, given: event == "exec" and files.append(given[0].co_filename))
loaded(text)
print(json.dumps([sys.path, files]), file=answer, flush=True)
os._exit(0)
"""


def code_identity(function: Function, arguments: Mapping[str, Any]) -> object:
    """Take it before the function runs, since that may change the values that it refers to."""
    require_loadable(function)
    importlib.invalidate_caches()
    if not isinstance(function, str):
        _require_named(function)
    objects = Objects()
    objects.add(function.rpartition(":")[2] if isinstance(function, str) else function)
    objects.add(sorted(arguments.items()))
    with translate_errors():
        imports = _imports_of(function) if isinstance(function, str) else Imports(sys.path)
        for file in objects.files:
            imports.add_file(file)
        for name in objects.installed:
            imports.add_module(name)
        if imports.computed_later:
            raise unknowable(
                f"{imports.computed_later} loads code that only running it can tell",
                "import that by its name, or at the top of the file",
            )
        return (
            "{}.{}".format(*sys.version_info),
            objects.digest.digest(),
            tuple((os.path.basename(file), _digest(text)) for file, text in imports.files.items()),
            tuple(sorted(_versions(imports.installed))),
            tuple(map(_content, _paths_in([value for _, value in sorted(arguments.items())]))),
        )


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _require_named(function: Any) -> None:
    while isinstance(function, partial) or inspect.ismethod(function):
        function = function.func if isinstance(function, partial) else function.__func__
    name = getattr(function, "__qualname__", type(function).__qualname__)
    if "<lambda>" in name:
        raise unknowable("it is a lambda")
    if "<locals>" in name:
        raise unknowable(f"{name.rpartition('.')[2]} is a closure, made inside another function")


def _imports_of(text: str) -> Imports:
    where = text.rpartition(":")[0]

    def followed(path: list[str]) -> Imports:
        imports = Imports(path)
        (imports.add_file if is_file(where) else imports.add_module)(where)
        return imports

    imports = followed(search_path(where))
    if not imports.files and not imports.installed and where not in sys.stdlib_module_names:
        raise unknowable(f"there is no module '{where}' here")
    if imports.computed_later or not imports.computed_on_loading:
        return imports
    command = [sys.executable, "-c", _LOAD, text, *map(str, sys.path)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if not done.stdout:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise UsageError(f"the function cannot be loaded: {last_line}")
    path, files = json.loads(done.stdout)
    imports = followed(path)
    for file in files:
        if os.path.isfile(file) and not is_installed(file):
            imports.add_file(file)
    return imports


def _versions(files: Iterable[str]) -> Iterator[tuple[str, str, bytes]]:
    """Of what installed these modules, with its checksums, since a version may be used twice."""
    tops: dict[Path, set[str]] = {}
    for file in map(Path, files):
        # Python's own modules, and dscli's in a checkout, have no such folder.
        for folder in [each for each in file.parents if each.name.endswith("-packages")][:1]:
            tops.setdefault(folder, set()).add(file.relative_to(folder).parts[0])
            yield str(file.relative_to(folder)), "", _digest(file.read_bytes())
    for folder, names in tops.items():
        starts = tuple(name + end for name in names for end in "/,")
        for each in importlib.metadata.distributions(path=[str(folder)]):
            lines = (each.read_text("RECORD") or "").splitlines()
            if own := sorted(line for line in lines if line.startswith(starts)):
                sums = "".join(line for line in own if ".pyc," not in line)
                yield each.name, each.version, _digest(sums.encode())


def _paths_in(value: Any) -> Iterator[Path]:
    """The files and folders that arguments name. Text such as "/" or "." names none."""
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _paths_in(each)
    elif isinstance(value, str | os.PathLike):
        path = os.path.expanduser(value)
        if os.path.exists(path) and not Path.cwd().is_relative_to(os.path.realpath(path)):
            yield Path(path)


def _content(path: Path) -> bytes:
    """A folder may be large, so its files are known by their sizes and times."""
    digest = hashlib.sha256()
    if path.is_file():
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
    for folder, folders, names in os.walk(path):
        folders.sort()
        for each in filter(Path.is_file, (Path(folder, name) for name in sorted(names))):
            status = each.stat()
            digest.update(b"%a" % [str(each.relative_to(path)), status.st_size, status.st_mtime_ns])
    return digest.digest()
