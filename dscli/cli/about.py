"""Command lines that ask about dscli itself: for its help, its version, or to complete a word."""

import os

from dscli import __version__
from dscli.cli.registry import COMMANDS
from dscli.cli.terminal import print_line
from dscli.runtime.errors import UsageError

_COMPLETION_FLAGS = ("--install-completion", "--show-completion")


def answer(words: list[str]) -> None:
    if "_DSCLI_COMPLETE" in os.environ or (words and words[0] in _COMPLETION_FLAGS):
        from dscli.cli.typer_app import whole_app

        whole_app()(words, prog_name="dscli")  # it always exits
    elif words[:1] == ["--version"]:
        print_line(f"dscli {__version__}")
    else:
        _help(words)


def _help(words: list[str]) -> None:
    from dscli.cli.argv import HELP_FLAGS
    from dscli.cli.render.help import print_help
    from dscli.cli.topics import topics

    if not words:
        print_help()
        raise SystemExit(2)
    asking = ("help", *HELP_FLAGS)
    if words[0] not in asking:
        from dscli.cli.guesses.options import before_a_command

        raise UsageError(
            f"No such option: {words[0].partition('=')[0]}{before_a_command(words[0])}"
        )
    subject = next((word for word in words if word not in asking), None)
    if not (subject is None or subject in COMMANDS or subject in topics()):
        from dscli.cli.guesses.commands import instead_of_subject

        raise UsageError(f"there is no command or topic '{subject}'{instead_of_subject(subject)}")
    print_help(subject)
