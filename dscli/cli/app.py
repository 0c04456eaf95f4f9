"""Splits a command line at `then`, and parses each stage.

Importing typer and building some fifty options takes longer than counting a small file. So typer
is given only the options that a stage names, and is not loaded for one that names none.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from dscli.cli.parsing import Option
from dscli.cli.read_options import read_config, read_options
from dscli.cli.registry import COMMANDS
from dscli.cli.run_options import run_options, write_options
from dscli.runtime.errors import UsageError, suggestion

THEN = "then"
INPUTS = "inputs"


class Parsed(NamedTuple):
    command: str
    values: dict[str, Any]

    def arguments_of(self, function: Callable[..., Any]) -> dict[str, Any]:
        """The values of the options that `function` declares."""
        return {
            parameter.name: self.values.get(key, parameter.default)
            for key, parameter in _parameters_of(function).items()
        }


def command_function(name: str) -> Callable[..., Any]:
    if name not in COMMANDS:
        raise UsageError(f"there is no command '{name}'{suggestion(name, COMMANDS)}")
    entry = COMMANDS[name]
    module = import_module(f"dscli.cli.commands.{entry.module}")
    function: Callable[..., Any] = getattr(module, entry.function)
    return function


def inputs_of(parsed: Parsed) -> list[str]:
    return list(parsed.values[INPUTS] or ())


@cache
def _parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The keys name the function too, since two may use one Python name for different flags."""
    return {
        f"{function.__name__}_{name}": parameter
        for name, parameter in inspect.signature(function).parameters.items()
        if hasattr(parameter.annotation, "__metadata__")
    }


def option_of(parameter: inspect.Parameter) -> Option:
    option: Option = parameter.annotation.__metadata__[0]
    return option


def all_parameters(name: str) -> dict[str, inspect.Parameter]:
    """The command's own options, and then the shared groups'."""
    groups: list[Callable[..., Any]] = [command_function(name), read_options]
    groups += [write_options] * COMMANDS[name].writes
    groups += [read_config, run_options]
    return {key: each for group in groups for key, each in _parameters_of(group).items()}


def split_stages(words: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each stage's command and words. As a value, or after `--`, `then` is only a word."""
    remaining = iter(words)
    for name in remaining:
        takes_value = {
            flag
            for parameter in all_parameters(name).values()
            if parameter.annotation.__origin__ not in (bool, bool | None)
            for flag in option_of(parameter).flags
        }
        stage: list[str] = []
        for word in remaining:
            if word == THEN:
                break
            stage.append(word)
            if word == "--":
                stage += remaining
            elif word in takes_value and (value := next(remaining, None)) is not None:
                stage.append(value)
        else:
            yield name, stage
            return
        yield name, stage
    raise UsageError("then needs a command after it")


def parse_stage(name: str, words: list[str]) -> Parsed:
    parameters = all_parameters(name)
    named = {word.partition("=")[0] for word in words if word.startswith("-") and word != "-"}
    needed = {
        key: parameter
        for key, parameter in parameters.items()
        if parameter.default is parameter.empty or named.intersection(option_of(parameter).flags)
    }
    if not named and not needed:
        return Parsed(name, {INPUTS: words})
    from dscli.cli.typer_app import parse

    known = {flag for parameter in needed.values() for flag in option_of(parameter).flags}
    # Help, and the suggestion for a misspelt option, need them all.
    return Parsed(name, parse(name, needed if named <= known else parameters, words))
