"""An operation from outside the package. docs/contributing/extending.md shows it as its example."""

from dataclasses import dataclass
from typing import Annotated

from dscli import kernel
from dscli.nodes.stream import Stream
from dscli.operations.base import Operation, Scope
from dscli.runtime.options import option
from dscli.schema.types import struct


@dataclass(frozen=True)
class Wrap(Operation):
    """Puts each record inside one field.

    Example:
        dscli wrap a.jsonl --under meta

    Memory: streams.
    """

    under: Annotated[str, option("--under F", "The field's name.")]

    scope = Scope.ONE_TO_ONE

    def build(self, stream: Stream) -> Stream:
        schema = struct({self.under: stream.schema})
        return stream.values().map(kernel.nest_under(self.under), schema=schema)
