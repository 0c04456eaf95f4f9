"""A command's help. typer's own tables cut ReadConfig's long option names short in 80 columns."""

import shutil
import textwrap
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from dscli.cli.options import all_parameters
from dscli.cli.registry import COMMANDS

INPUTS_HELP = (
    "Files, quoted globs, folders, shard sets (t.tfrecord@4), URLs, or - for stdin "
    "(the default). NAME=INPUT names one."
)
_NAME_WIDTH = 26


def help_lines(name: str, width: int, shared: bool = True) -> Iterator[tuple[str, str]]:
    """Each line, as a part to highlight and the rest."""
    yield "Usage:", f" dscli {name} [INPUT]... [OPTIONS] [then COMMAND ...]"
    for paragraph in COMMANDS[name].help.split("\n\n"):
        yield "", ""
        if paragraph.startswith(("Example", " ")):  # a command must stay as it was typed
            yield from (("", line) for line in paragraph.splitlines())
        else:
            yield from (
                ("", line) for line in textwrap.wrap(paragraph, width, break_on_hyphens=False)
            )
    for panel, rows in option_panels(name).items():
        if shared or panel == "Options":
            yield "", ""
            yield from panel_lines(panel, rows, width)


def panel_lines(panel: str, rows: list[tuple[str, str]], width: int) -> Iterator[tuple[str, str]]:
    yield f"{panel}:", ""
    for names, text in rows:
        yield from _row(names, text, width)


def option_panels(name: str) -> dict[str, list[tuple[str, str]]]:
    panels: dict[str, list[tuple[str, str]]] = {"Options": [], "Inputs": [("INPUT", INPUTS_HELP)]}
    for _, _, option, _, is_required in all_parameters(COMMANDS[name]):
        usage = f"{', '.join(option.names).replace('/', ' / ')} {option.metavar or ''}".strip()
        row = usage, option.help + " Required." * is_required
        panels.setdefault(option.panel, []).append(row)
    return {panel: rows for panel, rows in panels.items() if rows}


def _row(names: str, text: str, width: int) -> Iterator[tuple[str, str]]:
    lines = textwrap.wrap(text, max(20, width - _NAME_WIDTH - 2), break_on_hyphens=False)
    if len(names) >= _NAME_WIDTH - 1 or not lines:
        yield f"  {names}", ""
    else:
        yield f"  {names:{_NAME_WIDTH}}", lines.pop(0)
    yield from (("", " " * (_NAME_WIDTH + 2) + line) for line in lines)


def print_command_help(name: str) -> None:
    console = Console(soft_wrap=True)
    for marked, rest in help_lines(name, min(100, shutil.get_terminal_size().columns)):
        console.print(Text.assemble((marked, "cyan" if marked.startswith(" ") else "bold"), rest))
    console.print()
