"""What keys the kept work of a user's function: every change shows, and nothing else does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dscli
from dscli.operations.map import Map

PROJECT = {
    "clean.py": """
import importlib, json, near, installed
from pack import *
from spaced.inner import deep

def fix(record):
    import lazy
    importlib.import_module("by_name")
    return record

def other(record):
    return record
""",
    "near.py": "import far, clean",
    "far.py": "import on_path",
    "lazy.py": "class A:\n    def f(self):\n        from lazier import x",
    "lazier.py": "x = 1",
    "by_name.py": "",
    "pack/__init__.py": "from . import relative\n__all__ = ['starred']",
    "pack/relative.py": "from .sub.leaf import *",
    "pack/starred.py": "",
    "pack/sub/__init__.py": "",
    "pack/sub/leaf.py": "",
    "spaced/inner/deep.py": "",
    "../lib/on_path.py": "",
    "../site-packages/installed/__init__.py": "",
    "../site-packages/installed-1.dist-info/RECORD": "installed/part.py,sha256=a,1",
    "../site-packages/installed-1.dist-info/METADATA": "Name: installed\nVersion: 1",
}


def write(files, folder="code"):
    for name, text in files.items():
        path = Path(os.path.normpath(f"{folder}/{name}"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def identity(function="code/clean.py:fix", **options):
    return Map(function, **options).code_identity()


def is_plain(value):
    return all(map(is_plain, value)) if type(value) is tuple else type(value) in (str, bytes)


def test_a_change_to_any_file_that_it_may_load_shows(monkeypatch):
    write(PROJECT)
    monkeypatch.syspath_prepend("lib")
    monkeypatch.syspath_prepend("site-packages")
    seen = [identity(), identity("code/clean.py:other")]
    for name, text in PROJECT.items():
        write({name: text + ("0" if "dist-info" in name else "\n# changed")})
        seen.append(identity())
    assert len(set(seen)) == len(seen)
    assert is_plain(seen[-1])

    write({"unused.py": "", "../site-packages/other-1.dist-info/RECORD": "other.py,sha256=b,1"})
    shutil.copytree("code", "moved/elsewhere")
    assert identity("moved/elsewhere/clean.py:fix", processes=3) == seen[-1]


def test_a_module_is_followed_as_a_file_is():
    write(
        {"pack/__init__.py": "", "pack/steps.py": "from . import rules", "pack/rules.py": ""}, "."
    )
    before = identity("pack.steps:fix")
    write({"pack/rules.py": "x = 1"}, ".")
    assert identity("pack.steps:fix") != before
    assert identity("json:dumps") != identity("json:loads")
    assert identity("builtins:dict") == identity("builtins:dict")
    with pytest.raises(dscli.UsageError, match="no module 'absent' here"):
        identity("absent:fix")


@pytest.mark.slow
def test_imports_that_are_computed_on_loading_are_followed():
    clean = """
import importlib, os, runpy, sys
here = os.path.dirname(__file__)
sys.path.insert(0, os.path.join(here, "..", "lib"))
print("loading")
importlib.import_module("plug" + "in")
runpy.run_path(os.path.join(here, "settings.py"))
def fix(record):
    import lazy
"""
    files = {"clean.py": clean, "plugin.py": "", "settings.py": "", "../lib/lazy.py": ""}
    write(files)
    seen = [identity()]
    assert identity() == seen[0]
    for name, text in files.items():
        write({name: text + "\n# changed"})
        seen.append(identity())
    assert len(set(seen)) == len(seen)
    write({"plugin.py": "1 / 0"})
    with pytest.raises(dscli.UsageError, match="cannot be loaded: ZeroDivisionError"):
        identity()


@pytest.mark.parametrize(
    "line", ["__import__(name)", "importlib.import_module(name)", "sys.path.append(name)"]
)
def test_an_import_that_is_computed_in_a_function_is_refused(line):
    write({"clean.py": "import near", "near.py": f"def load(name):\n    {line}"})
    with pytest.raises(dscli.UsageError, match=r"line 2 of \S+near.py loads code"):
        identity()


def test_a_lambda_and_a_closure_are_refused():
    def inner(record):
        return record

    with pytest.raises(dscli.UsageError, match="it is a lambda"):
        identity(lambda record: record)
    with pytest.raises(dscli.UsageError, match="inner is a closure"):
        identity(inner)
    with pytest.raises(dscli.UsageError, match="it is a lambda"):
        dscli.from_records([1]).filter(lambda record: True).plan.operation.code_identity()


SCRIPT = """
import dataclasses, enum, functools, logging, re, sys, typing
import numpy as np
import rules
from dscli.operations.map import Map

LEAST, WORDS, PATTERN, WEIGHTS = 1, {"a", "b", "c", ("d", 1)}, re.compile("a"), np.ones(3)
log = logging.getLogger("clean")

class Kind(enum.Enum):
    A = 1

class Pair(typing.NamedTuple):
    x: int

@functools.lru_cache
def cached():
    return LEAST, Kind.A, Pair(1)

def fix(record, by=1):
    log.info([word for word in WORDS if PATTERN.match(word)])
    return cached(), WEIGHTS, rules.LIMIT, rules.rule(record), record in {"x", "y", "z"}

@dataclasses.dataclass
class Model:
    size: int = 1
    def __call__(self, record):
        return fix(record)
    @functools.cached_property
    def loaded(self):
        return 1

def show(function=fix):
    print(Map(function).code_identity())

show()
LEAST = 2; show()
WORDS.add("e"); show()
PATTERN = re.compile("b"); show()
WEIGHTS[1] = 2; show()
rules.LIMIT = 2; show()
rules.rule.__code__ = (lambda record: 2).__code__; show()
show(functools.partial(fix, by=2)); show(functools.partial(fix, by=3))
show(Model); show(Model(1)); show(Model(2)); show(Model(2).__call__)
"""


def python(*words, seed="0"):
    env = {**os.environ, "PYTHONHASHSEED": seed}
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, env=env)


@pytest.mark.slow
def test_a_function_given_as_an_object_counts_with_the_values_that_it_uses():
    write({"run.py": SCRIPT, "rules.py": "LIMIT = 1\ndef rule(record):\n    return 1"})
    first = python("code/run.py")
    assert len(set(first.stdout.splitlines())) == 13, first.stderr
    shutil.copytree("code", "moved")
    assert python("moved/run.py", seed="1").stdout == first.stdout

    typed = "from dscli.operations.map import Map\ndef f(x): pass\nMap(f).code_identity()"
    assert "f is defined in a notebook or by -c" in python("-c", typed).stderr


@pytest.mark.slow
def test_an_edit_that_keeps_the_size_and_time_of_a_file_is_run(inline, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    inline.jsonl("a.jsonl", [0])
    for n in (1, 2):
        files = {"clean.py": f"import near\nfix = lambda x: [{n}, near.N]", "near.py": f"N = {n}"}
        write(files)
        for name in files:
            os.utime(f"code/{name}", (1, 1))
        assert inline("map a.jsonl --function code/clean.py:fix").records == [[n, n]]
