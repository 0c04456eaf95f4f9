"""Imports point one way, as docs/architecture.md draws them."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "dscli"
BELOW_FORMATS = {"storage", "core", "kernel"}
WORKERS = {"transforms", "reading", "writing", "auditing", "formats", *BELOW_FORMATS}
MAY_IMPORT = {
    "kernel": set(),
    "core": {"kernel"},
    "storage": {"core"},
    "formats": BELOW_FORMATS,
    "transforms": {"core", "kernel"},
    "reading": {"formats", *BELOW_FORMATS},
    "writing": {"formats", *BELOW_FORMATS},
    "auditing": {"reading", "formats", *BELOW_FORMATS},
    "api": WORKERS,
    "cluster": {"api", *WORKERS},
    "cli": {"api", "cluster", *WORKERS},
}


def imports_of(room):
    for path in (PACKAGE / room).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield path, node.module.split(".")
            elif isinstance(node, ast.Import):
                yield from ((path, name.name.split(".")) for name in node.names)


def test_every_room_has_a_rule():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(MAY_IMPORT)


@pytest.mark.parametrize("room", MAY_IMPORT)
def test_imports_point_down(room):
    for path, (top, *rest) in imports_of(room):
        assert top != "dscli" or not rest or rest[0] in {room, *MAY_IMPORT[room]}, (path, rest)
        assert top not in ("rich", "typer") or room == "cli", path
