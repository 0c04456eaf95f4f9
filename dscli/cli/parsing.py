"""The small syntaxes inside option values."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

import typer

from dscli.cli.terminal import TerminalReporter
from dscli.core.errors import UsageError


def options_in(panel: str) -> Callable[..., Any]:
    """A maker of options that stand together in the help."""

    def option(*names: str, help: str, metavar: str | None = None, **more: Any) -> Any:
        return typer.Option(
            *names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False, **more
        )

    return option


option = options_in("Options")


def parse_pairs(option: str, texts: Iterable[str] | None) -> dict[str, str]:
    """Reads repeated F=V."""
    pairs = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not equals or not name:
            raise UsageError(f"{option} needs FIELD=..., not '{text}'")
        if name in pairs:
            raise UsageError(f"{option} names '{name}' twice")
        pairs[name] = value
    return pairs


def parse_share(option: str, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(-?\d+)/(\d+)", text)):
        raise UsageError(f"{option} is written I/N, as in 0/4, not '{text}'")
    return int(match[1]), int(match[2])


def parse_seed(option: str, text: str | None, reporter: TerminalReporter) -> int:
    """Seeds default to 0. `random` draws one, and tells it."""
    if text == "random":
        seed = int.from_bytes(os.urandom(4), "little") % (2**31 - 1)
        reporter.tell(f"{option} {seed}")
        return seed
    try:
        return int(text or 0)
    except ValueError:
        raise UsageError(f"{option} is an integer or random, not '{text}'") from None
