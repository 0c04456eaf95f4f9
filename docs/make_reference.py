"""Writes the references: the commands' from their help, and Python's from its docstrings.

Run `make docs`.
"""

import ast
import dataclasses
import inspect
import textwrap
from pathlib import Path

import dscli
from dscli.cli.options import parameters_of
from dscli.cli.registry import COMMANDS
from dscli.cli.render.help import command_help, topic_help
from dscli.cli.topics import topics
from dscli.formats.damage import Damage
from dscli.formats.registry import option_groups
from dscli.loading.source import IndexedSource
from dscli.reports.check.findings import CheckReport
from dscli.reports.count import Count
from dscli.reports.diff import DiffReport
from dscli.reports.inspect.report import Inspection
from dscli.reports.overlap import OverlapReport

WIDTH = 80
COMMANDS_INTRODUCTION = """\
# Command reference

This page is what `dscli help COMMAND` and `dscli help TOPIC` print. `make docs` generates it.

```text
dscli COMMAND [INPUT]... [OPTIONS] [then COMMAND [INPUT]... [OPTIONS]]...
```

A word that stands alone is always an input. Each command lists its own options, and the
[topics](#topics) list those that the commands share."""
PYTHON_INTRODUCTION = """\
# Python reference

This page has every public name of `dscli`, and the classes of what they return. `make docs`
generates it from the signatures and docstrings.

A keyword means what the [command's option](cli-reference.md) of that name does. `Path` is a `str`
or a path object, and `Names` is a list of fields or a text such as `"a,b"`."""
RETURNED = [IndexedSource, Count, Inspection, CheckReport, DiffReport, OverlapReport, Damage]
SPECIAL_METHODS = ("__iter__", "__len__", "__getitem__", "__getitems__")


def command_reference():
    names = [name for name, entry in COMMANDS.items() if not entry.hidden]
    parts = [COMMANDS_INTRODUCTION, "## Commands", links(names)]
    for name in names:
        lines = list(command_help(name, WIDTH))[:-2]  # the last names the topics
        parts += [f"### {name}", help_block(lines)]
    parts += ["## Topics", links(topics())]
    for name in topics():
        parts += [f"### {name}", help_block(topic_help(name, WIDTH))]
    return "\n\n".join(parts) + "\n"


def links(names):
    return " · ".join(f"[{name}](#{name})" for name in names)


def help_block(lines):
    return "\n".join(["```text", *((marked + rest).rstrip() for marked, rest in lines), "```"])


def python_reference():
    public = [getattr(dscli, name) for name in dscli.__all__]
    functions = sorted(filter(inspect.isfunction, public), key=line_of)
    classes = list(filter(inspect.isclass, public))
    errors = [each for each in classes if issubclass(each, Exception)]
    parts = [PYTHON_INTRODUCTION, "## Functions"]
    for each in functions:
        parts += function_parts(each, f"dscli.{each.__name__}")
    for each in classes:
        if each not in errors:
            parts += class_parts(each, f"dscli.{each.__name__}")
    for each in RETURNED:
        parts += class_parts(each, each.__name__)
    errors.sort(key=line_of)
    rows = [
        (f"`dscli.{each.__name__}`", getattr(each, "exit_code", ""), described(each))
        for each in errors
    ]
    parts += ["## Errors", table(("Class", "Exit code", "Meaning"), rows)]
    return "\n\n".join(parts) + "\n"


def line_of(thing):
    return inspect.getsourcelines(thing)[1]


def syntax_of(thing):
    """Annotations are shown as they were written, which is the same in every version of Python."""
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def described(thing):
    if not (text := ast.get_docstring(syntax_of(thing))):
        raise ValueError(f"{thing.__qualname__} is public, and needs a docstring")
    return text


def function_parts(function, title):
    parts = [f"### {title}", signature(function, title), described(function)]
    if "format_options" in inspect.signature(function).parameters:
        groups = option_groups(writing=function.__name__ == "write")
        options = {each.name: each.option.help for group in groups for each in parameters_of(group)}
        rows = [(f"`{name}`", text) for name, text in options.items()]
        parts.append(table(("Keyword of a format", "Meaning"), rows))
    return parts


def signature(function, name, returns=True):
    node = syntax_of(function)
    given, first = node.args, [each for each in node.args.args if each.arg != "self"]
    defaults = [None] * (len(first) - len(given.defaults)) + given.defaults
    words = list(map(parameter, first, defaults))
    if given.vararg or given.kwonlyargs:
        words.append("*" + (parameter(given.vararg) if given.vararg else ""))
    words += map(parameter, given.kwonlyargs, given.kw_defaults)
    words += [f"**{parameter(given.kwarg)}"] if given.kwarg else []
    result = f" -> {annotation(node.returns)}" if returns else ""
    if len(code := f"{name}({', '.join(words)}){result}") > WIDTH:
        code = "\n".join([f"{name}(", *(f"    {word}," for word in words), f"){result}"])
    return f"```text\n{code}\n```"


def parameter(node, default=None):
    value = f" = {ast.unparse(default)}".replace("'", '"') if default else ""
    return f"{node.arg}: {annotation(node.annotation)}{value}"


def annotation(node):
    if isinstance(node, ast.Subscript) and ast.unparse(node.value) == "Annotated":
        node = node.slice.elts[0]
    is_quoted = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return node.value if is_quoted else ast.unparse(node).replace("'", '"')


def class_parts(kind, title):
    parts = [f"## {title}", described(kind)]
    if kind is dscli.Loader:  # the others are made by functions, or list their fields
        parts.append(signature(kind.__init__, title, returns=False))
    if rows := list(attributes(kind)):
        parts.append(table(("Attribute", "Type", "Meaning"), rows))
    for name, member in vars(kind).items():
        is_public = not name.startswith("_") or name in SPECIAL_METHODS
        if is_public and inspect.isfunction(member) and not is_internal(kind, name):
            parts += function_parts(member, f"{kind.__name__}.{name}")
    return parts


def is_internal(kind, name):
    """What only the engine calls, and what only refuses."""
    if kind is IndexedSource:
        return name not in ("batch", *SPECIAL_METHODS)
    if kind in RETURNED:
        return not getattr(kind, name).__doc__
    return kind in (dscli.Settings, dscli.ReadConfig) or (kind, name) == (
        dscli.Loader,
        "__getitem__",
    )


def attributes(kind):
    """Its fields, by their options' help or the text below them, and its properties."""
    body = syntax_of(kind).body
    is_record = dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    options = {each.name: each for each in parameters_of(kind)} if is_record else {}
    for node, below in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.AnnAssign) and "repr=False" not in ast.unparse(node):
            name = node.target.id
            texts = [as_option(options[name])] if name in options else []
            if isinstance(below, ast.Expr) and isinstance(below.value, ast.Constant):
                texts.append(below.value.value)
            yield f"`{name}`", f"`{annotation(node.annotation)}`", " ".join(texts)
    for name, member in vars(kind).items():
        if isinstance(member, property) and not (name.startswith("_") or is_internal(kind, name)):
            yield (
                f"`{name}`",
                f"`{annotation(syntax_of(member.fget).returns)}`",
                described(member.fget),
            )


def as_option(parameter):
    flag = parameter.flag.partition("/")[0]
    return f"{'False is' if flag.startswith('--no-') else 'As'} `{flag}`. {parameter.option.help}"


def table(header, rows):
    def line(cells):
        texts = (" ".join(str(cell).split()).replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


PAGES = {
    Path(__file__).with_name("cli-reference.md"): command_reference,
    Path(__file__).with_name("python-reference.md"): python_reference,
}

if __name__ == "__main__":
    for page, render in PAGES.items():
        page.write_text(render())
