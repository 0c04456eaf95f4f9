"""Declaring an option once, in the `Annotated` type of the field or parameter that takes it."""

import json
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dscli.runtime.errors import UsageError


class Option(NamedTuple):
    names: tuple[str, ...]
    """A switch with an opposite is written --on/--off."""
    help: str
    metavar: str | None = None
    """None makes it a switch."""
    parse: Callable[[str, Any], Any] | None = None
    """From its flag and its text to its value. An `int` needs none."""
    repeats: bool = False
    """It may be given several times, and `parse` gets all the texts."""
    names_input: bool = False
    """Its value may be a glob, whose other files must not pass for inputs if a shell expands it."""
    panel: str = "Options"
    rank: int = 0
    """Moves it down its panel in the help."""


def option(usage: str, help: str, **details: Any) -> Option:
    """`usage` is as the help shows it: "--force", or "--output, -o PATH"."""
    names, _, metavar = usage.replace(", ", ",").partition(" ")
    details.setdefault("repeats", details.get("parse") is parse_names)  # names add up
    return Option(tuple(names.split(",")), help, metavar or None, **details)


class RandomSeed(int):
    """A seed that was drawn, and that a run cannot be repeated without."""


def parse_seed(flag: str, text: str) -> int:
    if text == "random":
        return RandomSeed(int.from_bytes(os.urandom(4), "little") % (2**31 - 1))
    try:
        return int(text or 0)
    except ValueError:
        raise UsageError(f"{flag} is an integer or random, not '{text}'") from None


def parse_number(flag: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"{flag} is a number, as in 0.5, not '{text}'") from None


def parse_size(flag: str, text: str) -> int:
    """Reads 64MB as 64 * 10^6, and 64MiB as 64 * 2^20."""
    match = re.fullmatch(r"(\d+)(?:\.(\d+))?\s*(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match:
        raise UsageError(f"'{text}' is not a size; write it as 64MB or 64MiB")
    whole, fraction, prefix, binary = match.groups("")
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return int(int(whole + fraction) * (1024 if binary else 1000) ** power // 10 ** len(fraction))


def parse_worker(flag: str, text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(-?\d+)/(\d+)", text)):
        raise UsageError(f"{flag} is written I/N, as in 0/4, not '{text}'")
    return int(match[1]), int(match[2])


def parse_literal(text: str) -> Any:
    """JSON if it is JSON, else the text itself."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def parse_literal_pairs(flag: str, texts: Sequence[str]) -> dict[str, Any]:
    """Reads repeated F=V, where V is JSON or else text."""
    return {name: parse_literal(text) for name, text in parse_pairs(flag, texts).items()}


def parse_pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    """Reads repeated F=V."""
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name:
            raise UsageError(f"{flag} needs FIELD=..., not '{text}'")
        if name in pairs:
            raise UsageError(f"{flag} names '{name}' twice")
        pairs[name] = value
    return pairs


def parse_names(flag: str, texts: str | Sequence[str]) -> tuple[str, ...]:
    """Reads `a,b`, given once or several times."""
    return field_names(texts if isinstance(texts, str) else ",".join(texts))


def field_names(names: Any) -> tuple[str, ...]:
    """Reads `a,b`, or takes a list of names as it is. None is no names."""
    if names is None:
        return ()
    found = names.split(",") if isinstance(names, str) else list(names)
    if others := [each for each in found if not isinstance(each, str)]:
        raise UsageError(
            f"a field's name is text, not {others[0]!r}; "
            "dataset[start:stop] and dataset.indexed() give records by their positions"
        )
    if not found or "" in found:
        raise UsageError("a field's name is empty")
    return tuple(dict.fromkeys(found))
