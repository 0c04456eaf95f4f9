"""The tree of an expression, between Python's syntax and the kernel's terms."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dscli import kernel
from dscli.expressions.prefilter import required_literals
from dscli.kernel import Reading, Term, rows_from_list
from dscli.schema.conversions import kernel_type
from dscli.schema.logical import Logical
from dscli.schema.types import LOOSE, Type


@dataclass(frozen=True)
class Node:
    operation: str
    """`kernel/expressions/term.hpp` lists them."""
    source: str
    operands: tuple["Node", ...] = ()
    name: str = ""
    """A path, or a function's name."""
    value: Any = None
    """A constant, as JSON takes it."""
    slot: int = 0
    """A variable's number."""
    type: Type = LOOSE
    reading: Reading | None = None
    meanings: tuple[tuple[str, Logical], ...] = ()

    @property
    def action(self) -> str:
        """The operation, or the function that it calls."""
        return self.name if self.operation == "call" else self.operation

    @property
    def is_constant(self) -> bool:
        combines = self.operation in ("constant", "call", "list")
        return combines and all(operand.is_constant for operand in self.operands)

    def walk(self) -> Iterator["Node"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def term(self) -> Term:
        detail = self.name.encode()
        if self.operation == "constant":
            text = json.dumps(self.value, ensure_ascii=False).encode()
            detail = kernel.parse_json()(rows_from_list([text])).to_list()[0]
        operands = [operand.term() for operand in self.operands]
        meanings = [(path, made) for path, each in self.meanings if (made := kernel_type(each))]
        term = Term(
            self.operation,
            self.source,
            operands,
            detail,
            self.slot,
            self.reading,
            meanings,
            self._literals(),
        )
        return Term("once", self.source, [term]) if operands and self.is_constant else term

    def _literals(self) -> list[bytes]:
        """Only constants are known to be valid, and a mistake must show on any text."""
        given = [each.value for each in self.operands[:-1]]
        if self.operation not in ("search", "ask") or not all(isinstance(v, str) for v in given):
            return []
        return [literal.encode() for literal in required_literals(given[0])]


NONE = Node("constant", "")
