"""The commands as typer knows them, for help and shell completion."""

import inspect
from itertools import starmap
from typing import Annotated, Any

import typer

from dscli import __version__
from dscli.cli.argv import HELP_FLAGS
from dscli.cli.options import Parameter, all_parameters
from dscli.cli.registry import COMMANDS
from dscli.cli.render.help import INPUTS_HELP

_HELP = {"help_option_names": list(HELP_FLAGS)}
_KEYWORD = inspect.Parameter.KEYWORD_ONLY
_INPUTS = typer.Argument(metavar="[INPUT]...", show_default=False, help=INPUTS_HELP)


def _declared(number: int, parameter: Parameter) -> inspect.Parameter:
    option = parameter.option
    declared = typer.Option(
        *option.names,
        help=option.help,
        metavar=option.metavar,
        rich_help_panel=option.panel,
        show_default=False,
    )
    kind = bool if option.metavar is None else list[str] if option.repeats else str
    default = inspect.Parameter.empty if parameter.is_required else None
    return inspect.Parameter(
        f"option_{number}", _KEYWORD, default=default, annotation=Annotated[kind, declared]
    )


def _register(app: typer.Typer, name: str) -> None:
    command = COMMANDS[name]
    inputs = Annotated[list[str] | None, _INPUTS]
    flat = [
        inspect.Parameter("inputs", _KEYWORD, default=None, annotation=inputs),
        *starmap(_declared, enumerate(all_parameters(command))),
    ]

    def describe(**values: Any) -> None:
        """Only its signature is used."""

    describe.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    describe.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    app.command(
        name,
        help=command.help,
        hidden=command.hidden,
        rich_help_panel=command.panel,
        context_settings=_HELP,
    )(describe)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"dscli {__version__}")
        raise typer.Exit


_VERSION = typer.Option(
    "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
)


def whole_app() -> typer.Typer:
    """Every command, for the main help and shell completion."""
    app = typer.Typer(no_args_is_help=True, context_settings=_HELP, pretty_exceptions_enable=False)

    @app.callback(subcommand_metavar="COMMAND [INPUT]... [OPTIONS] [then COMMAND ...]")
    def dscli(version: Annotated[bool, _VERSION] = False) -> None:
        """A fast, exact command line from raw files to training batches.

        Data goes to stdout or -o. Chain commands with then:

        dscli zip image=x.npy label=y.npy then shuffle --shards 4 -o train.tfrecord
        """

    for name in COMMANDS:
        _register(app, name)
    return app
