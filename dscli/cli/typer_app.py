"""The commands as typer knows them, for shell completion. No other run imports typer."""

import inspect
import os
from itertools import starmap
from typing import Annotated, Any

import typer

from dscli.cli.argv import HELP_FLAGS
from dscli.cli.options import Parameter, all_parameters
from dscli.cli.registry import COMMANDS

_HELP = {"help_option_names": list(HELP_FLAGS)}
_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def _declared(number: int, parameter: Parameter) -> inspect.Parameter:
    option = parameter.option
    declared = typer.Option(*option.names, help=option.help, metavar=option.metavar)
    kind = bool if option.metavar is None else list[str] if option.repeats else str
    return inspect.Parameter(
        f"option_{number}", _KEYWORD, default=None, annotation=Annotated[kind, declared]
    )


def _register(app: typer.Typer, name: str, parameters: list[Parameter]) -> None:
    inputs = Annotated[list[str] | None, typer.Argument()]
    flat = [
        inspect.Parameter("inputs", _KEYWORD, default=None, annotation=inputs),
        *starmap(_declared, enumerate(parameters)),
    ]

    def describe(**values: Any) -> None:
        """Only its signature is used."""

    describe.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    describe.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    command = COMMANDS[name]
    app.command(name, help=command.summary, hidden=command.hidden, context_settings=_HELP)(describe)


def _subjects(incomplete: str) -> list[str]:
    from dscli.cli.topics import topics

    commands = (name for name, command in COMMANDS.items() if not command.hidden)
    return [name for name in (*topics(), *commands) if name.startswith(incomplete)]


def _keep_last_stage() -> list[str]:
    """The words that the shell asks about. typer knows no chains, so it gets their last stage."""
    if "COMP_WORDS" in os.environ:  # bash, which puts each word on a line
        words = os.environ["COMP_WORDS"].split()
        done = words[: int(os.environ.get("COMP_CWORD", 0))]
        if "then" in done:
            last = len(done) - 1 - done[::-1].index("then")
            words = [words[0], *os.environ["COMP_WORDS"].split()[last + 1 :]]
            os.environ.update(COMP_WORDS=" ".join(words), COMP_CWORD=str(len(done) - last))
        return words
    _, then, line = os.environ.get("_TYPER_COMPLETE_ARGS", "").rpartition(" then ")
    if then:
        os.environ["_TYPER_COMPLETE_ARGS"] = f"dscli {line}"
    return line.split()


def whole_app() -> typer.Typer:
    """Every command. Only those that were typed get their options, which are slow to declare."""
    app = typer.Typer(context_settings=_HELP, pretty_exceptions_enable=False)

    @app.callback()
    def dscli(
        version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    ) -> None:
        """Only its signature is used."""

    @app.command("help")
    def help_about(subject: Annotated[str, typer.Argument(autocompletion=_subjects)]) -> None:
        """Shows a command's help, or what commands share."""

    typed = _keep_last_stage()
    for name, command in COMMANDS.items():
        _register(app, name, all_parameters(command) if name in typed else [])
    return app
