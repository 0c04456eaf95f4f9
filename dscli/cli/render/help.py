"""A command's help. typer's own tables cut ReadConfig's long option names short in 80 columns."""

import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterator

from typer.core import TyperCommand, TyperOption

_NAME_WIDTH = 26


def help_lines(command: TyperCommand, width: int, shared: bool = True) -> Iterator[tuple[str, str]]:
    """Each line, as a part to highlight and the rest."""
    yield "Usage:", f" dscli {command.name} [INPUT]... [OPTIONS] [then COMMAND ...]"
    for paragraph in (command.help or "").split("\n\n"):
        yield "", ""
        if paragraph.startswith(("Example", " ")):  # a command must stay as it was typed
            yield from (("", line) for line in paragraph.splitlines())
        else:
            yield from (
                ("", line) for line in textwrap.wrap(paragraph, width, break_on_hyphens=False)
            )
    for panel, rows in option_panels(command).items():
        if shared or panel == "Options":
            yield "", ""
            yield from panel_lines(panel, rows, width)


def panel_lines(panel: str, rows: list[tuple[str, str]], width: int) -> Iterator[tuple[str, str]]:
    yield f"{panel}:", ""
    for names, text in rows:
        yield from _row(names, text, width)


def option_panels(command: TyperCommand) -> dict[str, list[tuple[str, str]]]:
    panels: dict[str, list[tuple[str, str]]] = defaultdict(list, Options=[])
    for each in command.params:
        text = getattr(each, "help", None) or ""
        if isinstance(each, TyperOption):
            names = " / ".join(filter(None, (", ".join(each.opts), ", ".join(each.secondary_opts))))
            names += "" if each.is_flag else f" {each.metavar or 'VALUE'}"
            panels[each.rich_help_panel or "Options"].append(
                (names, text + " Required." * each.required)
            )
        else:
            panels["Inputs"].append(("INPUT", text))
    return {panel: rows for panel, rows in panels.items() if rows}


def _row(names: str, text: str, width: int) -> Iterator[tuple[str, str]]:
    lines = textwrap.wrap(text, max(20, width - _NAME_WIDTH - 2), break_on_hyphens=False)
    if len(names) >= _NAME_WIDTH - 1 or not lines:
        yield f"  {names}", ""
    else:
        yield f"  {names:{_NAME_WIDTH}}", lines.pop(0)
    yield from (("", " " * (_NAME_WIDTH + 2) + line) for line in lines)


def print_command_help(command: TyperCommand) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    for marked, rest in help_lines(command, min(100, shutil.get_terminal_size().columns)):
        console.print(Text.assemble((marked, "cyan" if marked.startswith(" ") else "bold"), rest))
    console.print()
