"""A user's function, called on each record."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dscli.operations.base import Operation, Scope
from dscli.stream.python_values import mapped
from dscli.stream.stream import Stream


@dataclass(frozen=True)
class Map(Operation):
    function: Callable[[Any], Any]

    scope = Scope.ONE_TO_ONE

    def build(self, stream: Stream) -> Stream:
        return mapped(stream, self.function)
