"""The help of the program, of a command and of a topic. A command's must fit one screen."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dscli.cli.options import Parameter, parameters_in
from dscli.cli.registry import COMMANDS
from dscli.cli.topics import topics

_WIDEST_NAME = 24
_INTRODUCTION = """\
A fast, exact command line from raw files to training batches. Data goes to stdout or -o.
Commands chain with then:"""
_CHAIN = "dscli zip image=x.npy label=y.npy then shuffle --shards 4 -o train.tfrecord"
_SHARED = "For what commands share: dscli help reading, writing, expressions or running."
_WORD = r"""(?:'[^']*'|"[^"]*"|[^\s'"])+"""
_PHRASE = re.compile(rf"(?:then |-[-\w]+ (?!-|then ))?{_WORD}")
"""What stays on one line of an example: a word, or an option with its value."""


class Line(NamedTuple):
    marked: str = ""
    """A heading, or with its indentation a name."""
    rest: str = ""


def main_help(width: int) -> Iterator[Line]:
    yield Line("Usage:", " dscli COMMAND [INPUT]... [OPTIONS] [then COMMAND ...]")
    yield Line()
    yield from _paragraph(_INTRODUCTION, width)
    yield from _example(_CHAIN, width)
    yield Line()
    panels: dict[str, list[tuple[str, str]]] = {}
    for name, command in COMMANDS.items():
        if not command.hidden:
            panels.setdefault(command.panel, []).append((name, command.summary))
    for panel, rows in panels.items():
        yield from _table(panel, rows, width, max(map(len, COMMANDS)))
    yield Line()
    more = "dscli help COMMAND has examples and options. dscli help TOPIC has what they share"
    flags = "Also: --version, --install-completion, --show-completion."
    yield from _paragraph(f"{more}: {', '.join(topics())}. {flags}", width)


def command_help(name: str, width: int) -> Iterator[Line]:
    command = COMMANDS[name]
    chain = " [then COMMAND ...]" * command.writes
    yield Line("Usage:", f" dscli {name} [INPUT]... [OPTIONS]{chain}")
    yield Line()
    yield from _text(command.help, width)
    yield from _options(parameters_in([command.load()]), "Options", width)
    yield Line()
    yield from _paragraph(_SHARED, width)


def topic_help(name: str, width: int) -> Iterator[Line]:
    topic = topics()[name]
    yield from _text(topic.text, width)
    yield from _options(parameters_in(topic.groups), "Other formats", width)


def _text(text: str, width: int) -> Iterator[Line]:
    """A paragraph with indented lines is examples, or a table."""
    for number, paragraph in enumerate(text.strip().split("\n\n")):
        if number:
            yield Line()
        heading, *indented = paragraph.split("\n    ")
        if not indented:
            yield from _paragraph(paragraph, width)
        elif heading.startswith("Example"):
            yield Line(heading)
            for example in indented:
                yield from _example(example, width)
        else:
            rows = [row.partition("  ")[::2] for row in indented]
            yield from _table(heading.removesuffix(":"), rows, width)


def _paragraph(text: str, width: int) -> Iterator[Line]:
    return (Line("", line) for line in textwrap.wrap(text, width, break_on_hyphens=False))


def _example(command: str, width: int) -> Iterator[Line]:
    """A long one is continued as a shell would have it, so that it can still be pasted."""
    line, *phrases = _PHRASE.findall(command)
    line = f"  {line}"
    for left, phrase in zip(reversed(range(len(phrases))), phrases, strict=True):
        if len(f"{line} {phrase}") + (2 if left else 0) > width:
            yield Line("", f"{line} \\")
            line = " " * 5
        line += f" {phrase}"
    yield Line("", line)


def _options(parameters: Iterable[Parameter], untitled: str, width: int) -> Iterator[Line]:
    panels: dict[str, list[tuple[str, str]]] = {}
    for _, _, option, _, is_required in parameters:
        usage = f"{', '.join(option.names).replace('/', ' / ')} {option.metavar or ''}".strip()
        row = usage, option.help + " Required." * is_required
        panels.setdefault(untitled if option.panel == "Options" else option.panel, []).append(row)
    for panel, rows in panels.items():
        yield Line()
        yield from _table(panel, rows, width)


def _table(title: str, rows: list[tuple[str, str]], width: int, least: int = 0) -> Iterator[Line]:
    column = 4 + max([least, *(len(name) for name, _ in rows if len(name) <= _WIDEST_NAME)])
    yield Line(f"{title}:")
    for name, text in rows:
        lines = textwrap.wrap(text, max(20, width - column), break_on_hyphens=False)
        if len(name) > _WIDEST_NAME or not lines:
            yield Line(f"  {name}")
        else:
            yield Line(f"  {name}".ljust(column), lines.pop(0))
        yield from (Line("", " " * column + line) for line in lines)


def print_help(subject: str | None = None) -> None:
    """Of a command, a topic, or the program."""
    from rich.console import Console
    from rich.text import Text

    width = max(40, min(100, shutil.get_terminal_size().columns))
    if subject is None:
        lines = main_help(width)
    else:
        lines = (command_help if subject in COMMANDS else topic_help)(subject, width)
    styled = (
        Text.assemble((marked, "cyan" if marked.startswith(" ") else "bold"), rest)
        for marked, rest in lines
    )
    Console(soft_wrap=True).print(Text("\n").join(styled))
