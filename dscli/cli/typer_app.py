"""Builds typer commands from the registry."""

import inspect
from typing import Annotated, Any

import typer
from typer.core import TyperCommand
from typer.main import get_command

from dscli import __version__
from dscli.cli.app import INPUTS, all_parameters, command_function, option_of
from dscli.cli.registry import COMMANDS
from dscli.runtime.errors import UsageError

_HELP = {"help_option_names": ["--help", "-h"]}
_INPUTS = typer.Argument(
    metavar="[INPUT]...",
    show_default=False,
    help="Files, quoted globs, folders, shard sets (t.tfrecord@4), URLs, or - for stdin "
    "(the default). NAME=INPUT names one.",
)


def _annotation(parameter: inspect.Parameter) -> Any:
    option = option_of(parameter)
    declared = typer.Option(
        *option.names,
        help=option.help,
        metavar=option.metavar,
        rich_help_panel=option.panel,
        show_default=False,
    )
    return Annotated[parameter.annotation.__origin__, declared]


def _register(app: typer.Typer, name: str, parameters: dict[str, inspect.Parameter]) -> None:
    """Registers a function that takes these options, and only returns their values."""
    keyword = inspect.Parameter.KEYWORD_ONLY
    flat = [
        inspect.Parameter(
            INPUTS, keyword, default=None, annotation=Annotated[list[str] | None, _INPUTS]
        ),
        *(
            each.replace(name=key, kind=keyword, annotation=_annotation(each))
            for key, each in parameters.items()
        ),
    ]

    def collect(**values: Any) -> dict[str, Any]:
        return values

    collect.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    collect.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    app.command(
        name,
        cls=_Command,
        help=inspect.getdoc(command_function(name)),
        hidden=COMMANDS[name].hidden,
        rich_help_panel=COMMANDS[name].panel,
        context_settings=_HELP,
    )(collect)


class _Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        from dscli.cli.render.help import print_command_help

        print_command_help(self)


def load_command(name: str, parameters: dict[str, inspect.Parameter] | None = None) -> TyperCommand:
    app = typer.Typer(add_completion=False)
    _register(app, name, all_parameters(name) if parameters is None else parameters)
    command = get_command(app)
    assert isinstance(command, TyperCommand)
    return command


def parse(name: str, parameters: dict[str, inspect.Parameter], words: list[str]) -> dict[str, Any]:
    command = load_command(name, parameters)
    try:
        with command.make_context(f"dscli {name}", list(words)) as context:
            values: dict[str, Any] = command.invoke(context)
            return values
    except typer.Exit as end:  # after --help
        raise SystemExit(end.exit_code) from None
    except typer.TyperException as error:
        message = error.format_message() if hasattr(error, "format_message") else str(error)
        raise UsageError(f"{name}: {message.rstrip('.')}; see dscli {name} --help") from None


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"dscli {__version__}")
        raise typer.Exit


def whole_app() -> typer.Typer:
    """Every command, for the main help and shell completion."""
    app = typer.Typer(no_args_is_help=True, context_settings=_HELP, pretty_exceptions_enable=False)

    @app.callback(subcommand_metavar="COMMAND [INPUT]... [OPTIONS] [then COMMAND ...]")
    def dscli(
        version: Annotated[
            bool,
            typer.Option(
                "--version",
                callback=_show_version,
                is_eager=True,
                help="Show the version and exit.",
            ),
        ] = False,
    ) -> None:
        """A fast, exact command line over TFRecord, NPY and JSONL.

        Data goes to stdout or -o. Chain commands with then:

        dscli zip image=x.npy label=y.npy then shuffle --shards 4 -o train.tfrecord
        """

    for name in COMMANDS:
        _register(app, name, all_parameters(name))
    return app
