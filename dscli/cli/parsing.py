"""Declaring options, and the small syntaxes inside their values."""

import os
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from dscli.cli.terminal import TerminalReporter
from dscli.runtime.errors import UsageError


class Option(NamedTuple):
    """Declares a parameter of a command, in its `Annotated` type."""

    names: tuple[str, ...]
    """A switch with an opposite is written --on/--off."""
    help: str
    metavar: str | None
    panel: str

    @property
    def flags(self) -> list[str]:
        return [flag for name in self.names for flag in name.split("/")]


def options_in(panel: str) -> Callable[..., Option]:
    """A maker of options that stand together in the help."""

    def option(*names: str, help: str, metavar: str | None = None) -> Option:
        return Option(names, help, metavar, panel)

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
