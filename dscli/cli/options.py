"""Finds the options that a command takes, where its target and the shared groups declare them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from inspect import signature
from typing import Annotated, Any, NamedTuple

from dscli.cli.registry import Command
from dscli.formats.registry import option_groups
from dscli.reading.config import ReadConfig, order_option
from dscli.runtime.options import Option
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings, run_option
from dscli.runtime.write_options import WriteOptions

Group = Callable[..., Any]
"""A dataclass or function whose `Annotated` parameters are options."""


@dataclass(frozen=True)
class ConfigFile:
    path: Annotated[
        str | None,
        order_option(
            "--read-config FILE", "ReadConfig's fields, in JSON or TOML. Implies --order tfds."
        ),
    ] = None


@dataclass(frozen=True)
class RunOptions:
    quiet: Annotated[bool, run_option("--quiet, -q", "No notes, warnings or progress.")] = False
    plan: Annotated[
        bool, run_option("--plan", "Read no record; print the pieces that would be read.", rank=3)
    ] = False
    explain: Annotated[
        bool, run_option("--explain", "Run nothing; print the steps, and the fields read.", rank=3)
    ] = False


class Parameter(NamedTuple):
    group: Group
    name: str
    option: Option
    is_integer: bool
    is_required: bool

    @property
    def flag(self) -> str:
        return self.option.names[0]


@cache
def parameters_of(group: Group) -> list[Parameter]:
    found = []
    for name, each in signature(group).parameters.items():
        if hasattr(each.annotation, "__metadata__"):
            option, is_required = each.annotation.__metadata__[0], each.default is each.empty
            is_integer = each.annotation.__origin__ in (int, int | None)
            found.append(Parameter(group, name, option, is_integer, is_required))
    return sorted(found, key=lambda each: each.option.rank)


def all_parameters(command: Command | None) -> list[Parameter]:
    """The command's own, and then the shared groups'."""
    groups: list[Group] = [command.load()] if command else []
    groups += [ReadOptions, *option_groups(writing=False)]
    if not command or command.writes:
        groups += [WriteOptions, *option_groups(writing=True)]
    return parameters_in([*groups, ReadConfig, ConfigFile, Settings, RunOptions])


def parameters_in(groups: Iterable[Group]) -> list[Parameter]:
    found = [each for group in groups for each in parameters_of(group)]
    # Formats may share an option. It is known by its name, which reaches them all.
    return list({(each.name, each.option): each for each in found}.values())
