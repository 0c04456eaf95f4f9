"""The one reading of a command line.

It is ours and not typer's, since it must go on past a mistake to learn where the output goes, and
since importing typer takes longer than counting a small file.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from dscli.cli.options import Group, Parameter, all_parameters
from dscli.cli.registry import COMMANDS
from dscli.runtime.errors import UsageError, require_utf8

HELP_FLAGS = ("--help", "-h")
_MOST_DIGITS = 4000  # Python converts no more than 4300
_PATHS = ("PATH", "FILE", "DIR")
"""The options that name a file may hold any bytes."""


@dataclass
class StageWords:
    """One stage as it was written. Reading it raises nothing; `values` and the caller do."""

    command: str
    inputs: list[str] = field(default_factory=list)
    given: dict[Parameter, list[Any]] = field(default_factory=dict)
    """Each option's texts, or for a switch whether it was turned on."""
    mistakes: list[str] = field(default_factory=list)
    wants_help: bool = False
    overflow: tuple[str, str] | None = None
    """An option that names an input, and a word right after its value, as a bare glob gives."""

    def last(self, group: Group, name: str) -> Any:
        found = (texts for each, texts in self.given.items() if each[:2] == (group, name))
        return next(found, [None])[-1]

    def usage_error(self, mistake: str) -> UsageError:
        return UsageError(f"{self.command}: {mistake}; see dscli {self.command} --help")

    def values(self) -> dict[Parameter, Any]:
        values = {each: self._value(each, texts) for each, texts in self.given.items()}
        for each in all_parameters(COMMANDS[self.command]):
            if each.is_required and each not in values:
                raise self.usage_error(f"Missing option {_quoted(each)}")
        return values

    def _value(self, parameter: Parameter, texts: list[Any]) -> Any:
        option = parameter.option
        if option.metavar and option.metavar not in _PATHS:
            for each in texts:
                require_utf8(f"the value of {parameter.flag}", each)
                if any(len(digits) > _MOST_DIGITS for digits in re.findall(r"\d+", each)):
                    raise UsageError(f"{parameter.flag} has a number of over {_MOST_DIGITS} digits")
        if not option.repeats and len(distinct := list(dict.fromkeys(texts))) > 1:
            if not option.metavar:
                raise self.usage_error(f"{parameter.flag.replace('/', ' and ')} are both given")
            both = " and ".join(map(repr, distinct[:2]))
            raise self.usage_error(f"{parameter.flag} takes one value, but is given {both}")
        text = tuple(texts) if option.repeats else texts[-1]
        if option.parse:
            return option.parse(parameter.flag, text)
        try:
            return int(texts[-1]) if parameter.is_integer else text
        except ValueError:
            mistake = f"Invalid value for {_quoted(parameter)}: {text!r} is not a valid int"
            raise self.usage_error(mistake) from None


def _quoted(parameter: Parameter) -> str:
    return " / ".join(map(repr, parameter.option.names))


def read_argv(words: list[str]) -> list[StageWords]:
    """As a value, or after `--`, `then` is only a word. A last `then` has an empty command."""
    remaining = iter(words)
    stages = [StageWords(next(remaining))]
    while _Scanner(stages[-1], remaining).reaches_then():
        stages.append(StageWords(next(remaining, "")))
    for position, stage in enumerate(stages):
        if stage.overflow and (position or len(stage.inputs) > 1):
            flag, word = stage.overflow
            stage.mistakes.append(
                f"{word!r} may be meant for {flag}, which takes one word; "
                f"quote a glob, repeat {flag}, or put the inputs before it"
            )
    return stages


def require_commands(stages: list[StageWords]) -> None:
    for position, stage in enumerate(stages):
        if position and not stage.command:
            raise UsageError("then needs a command after it")
        if (name := stage.command) not in COMMANDS:
            from dscli.cli.guesses.commands import instead_of_command

            raise UsageError(f"there is no command '{name}'{instead_of_command(name)}")


def _by_flag(parameters: list[Parameter]) -> dict[str, tuple[Parameter, bool]]:
    """With whether the flag is the one that turns a switch on."""
    return {
        flag: (each, not position)
        for each in parameters
        for name in each.option.names
        for position, flag in enumerate(name.split("/"))
    }


class _Scanner:
    def __init__(self, stage: StageWords, words: Iterator[str]) -> None:
        self._stage, self._words = stage, words
        self._allowed = _by_flag(all_parameters(COMMANDS.get(stage.command)))
        self._known = {**_by_flag(all_parameters(None)), **self._allowed}

    def reaches_then(self) -> bool:
        flag = ""
        for word in self._words:
            before, flag = flag, ""
            if word == "then":
                return True
            if word == "--":
                self._stage.inputs += self._words
            elif word.startswith("--"):
                flag, equals, value = word.partition("=")
                self._option(flag, value if equals else None)
            elif word.startswith("-") and word != "-":
                self._letters(word[1:])
            else:
                self._stage.inputs.append(word)
                if before in self._allowed and self._allowed[before][0].option.names_input:
                    self._stage.overflow = before, word
        return False

    def _letters(self, letters: str) -> None:
        """-qn5 is -q -n 5."""
        flag, rest = f"-{letters[0]}", letters[1:]
        takes_value = flag in self._known and self._known[flag][0].option.metavar
        self._option(flag, rest if takes_value and rest else None)
        if rest and not takes_value and (flag in self._known or flag in HELP_FLAGS):
            self._letters(rest)

    def _option(self, flag: str, value: str | None) -> None:
        stage = self._stage
        parameter, is_on = self._known.get(flag, (None, False))
        if flag in HELP_FLAGS:
            stage.wants_help = True
        elif flag not in self._allowed:
            from dscli.cli.guesses.options import instead_of_option

            stage.mistakes.append(f"No such option: {flag}{instead_of_option(flag, stage.command)}")
        if parameter and parameter.option.metavar:
            if (value := next(self._words, None) if value is None else value) is None:
                stage.mistakes.append(f"Option {flag!r} requires an argument")
            else:
                stage.given.setdefault(parameter, []).append(value)
        elif value is not None:
            stage.mistakes.append(f"Option {flag!r} does not take a value")
        elif parameter:
            stage.given.setdefault(parameter, []).append(is_on)
