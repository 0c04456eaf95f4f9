"""`filter`, by a user's function."""

from collections.abc import Callable
from typing import Any

from dscli.operations.filter import Filter


def Predicate(function: Callable[[Any], Any]) -> Filter:
    return Filter(function=function)
