"""Builds typer commands from the registry, and splits a command line at `then`."""

import inspect
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperOption
from typer.main import get_command

from dscli import __version__
from dscli.cli.read_options import read_config, read_options
from dscli.cli.registry import COMMANDS
from dscli.cli.run_options import run_options, write_options
from dscli.core.errors import UsageError, suggestion

THEN = "then"
_HELP = {"help_option_names": ["--help", "-h"]}
_INPUTS_HELP = (
    "Files, quoted globs, folders, shard sets (t.tfrecord@4), URLs, or - for stdin "
    "(the default). NAME=INPUT names one."
)


class Parsed(NamedTuple):
    command: str
    values: dict[str, Any]

    def arguments_of(self, function: Callable[..., Any]) -> dict[str, Any]:
        """The values of the options that `function` declares."""
        return {name: self.values[_qualified(function, name)] for name in _options_of(function)}


def command_function(name: str) -> Callable[..., Any]:
    entry = COMMANDS[name]
    function: Callable[..., Any] = getattr(
        import_module(f"dscli.cli.commands.{entry.module}"), entry.function
    )
    return function


def _inputs(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT]...", help=_INPUTS_HELP, show_default=False),
    ] = None,
) -> list[str]:
    return inputs or []


def inputs_of(parsed: Parsed) -> list[str]:
    return _inputs(**parsed.arguments_of(_inputs))


@cache
def _options_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function).parameters
    return {
        name: each for name, each in parameters.items() if hasattr(each.annotation, "__metadata__")
    }


def _qualified(function: Callable[..., Any], name: str) -> str:
    """Groups may use the same Python name for different flags."""
    return f"{function.__name__}_{name}"


def _register(app: typer.Typer, name: str) -> None:
    """Flattens the command's options and the shared groups into one signature."""
    entry, function = COMMANDS[name], command_function(name)
    groups: list[Callable[..., Any]] = [
        _inputs,
        function,
        read_options,
        *[write_options] * entry.writes,
        read_config,
        run_options,
    ]
    parameters = [
        parameter.replace(name=_qualified(group, key), kind=inspect.Parameter.KEYWORD_ONLY)
        for group in groups
        for key, parameter in _options_of(group).items()
    ]

    def collect(**values: Any) -> Parsed:
        return Parsed(name, values)

    collect.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    collect.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(
        name,
        cls=_Command,
        help=inspect.getdoc(function),
        hidden=entry.hidden,
        rich_help_panel=entry.panel,
        context_settings=_HELP,
    )(collect)


class _Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        from dscli.cli.help import print_command_help

        print_command_help(self)


@cache
def load_command(name: str) -> TyperCommand:
    """Only the named command is loaded, which halves the start-up time."""
    if name not in COMMANDS:
        raise UsageError(f"there is no command '{name}'{suggestion(name, COMMANDS)}")
    app = typer.Typer(add_completion=False)
    _register(app, name)
    command = get_command(app)
    assert isinstance(command, TyperCommand)
    return command


def split_stages(words: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each stage's command and words. As a value, or after `--`, `then` is only a word."""
    remaining = iter(words)
    for name in remaining:
        options = [each for each in load_command(name).params if isinstance(each, TyperOption)]
        takes_value = {flag for each in options if not each.is_flag for flag in each.opts}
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
    command = load_command(name)
    try:
        with command.make_context(f"dscli {name}", list(words)) as context:
            parsed: Parsed = command.invoke(context)
            return parsed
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
        _register(app, name)
    return app
