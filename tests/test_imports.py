"""Imports point one way, as docs/architecture.md draws them. Lazy and typing ones count too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = [
    "kernel",
    "runtime",
    "schema",
    "batch",
    "nodes",
    "expressions",
    "storage",
    "formats",
    "layouts",
    "reading",
    "writing",
    "reports",
    "operations",
    "plan",
    "execution",
    "loading",
    "api",
    "cli",
]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "dscli").rglob("*.py")
}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            full = (f"{node.module}.{name.name}" for name in node.names)
            yield from (name if name in MODULES else node.module for name in full)


IMPORTS = {module: set(imports_of(path)) for module, path in MODULES.items()}


def package_of(module):
    top, package, *_ = [*module.split("."), ""]
    return package if top == "dscli" and package in PACKAGES else None


def test_every_package_has_a_place():
    assert {path.parent.name for path in ROOT.glob("dscli/*/__init__.py")} == set(PACKAGES)


def test_imports_point_down():
    upward = [
        (module, name)
        for module, names in IMPORTS.items()
        for name in names
        if package_of(module)
        and package_of(name)
        and PACKAGES.index(package_of(name)) > PACKAGES.index(package_of(module))
    ]
    assert upward == []


def test_there_is_no_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) >= set(MODULES)


def test_only_the_command_line_and_one_report_draw():
    drawing = [
        module
        for module, names in IMPORTS.items()
        if any(name.startswith(("rich", "typer")) for name in names)
    ]
    assert [each for each in drawing if package_of(each) != "cli"] == [
        "dscli.reports.inspect.drawing"
    ]
