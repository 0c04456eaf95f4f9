"""Adds to the error of a run what its command line likely meant."""

import re

from dscli.cli.argv import StageWords
from dscli.cli.guesses.inputs import instead_of_input
from dscli.cli.guesses.values import instead_of_value
from dscli.cli.registry import COMMANDS
from dscli.runtime.errors import DscliError

_LIKE_A_NAME = re.compile(r"; did you mean '[^']*'\?$|; there are: .*")


def add_hint(error: DscliError, stages: list[StageWords]) -> None:
    if any(stage.mistakes or stage.command not in COMMANDS for stage in stages):
        return  # those have their own hints, and leave words astray
    for stage in stages:
        if hint := instead_of_value(error.cause, stage) or instead_of_input(error, stage, stages):
            cause = error.cause.removesuffix(f"; see dscli {stage.command} --help")
            if cause.endswith("?") and hint.startswith("to write"):  # it may be a misspelt input
                error.cause = f"{cause} Or, {hint}"
            else:
                error.cause = f"{_LIKE_A_NAME.sub('', cause)}; {hint}"
            return
