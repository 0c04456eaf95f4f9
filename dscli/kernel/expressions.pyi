from collections.abc import Iterable

from dscli.kernel.rows import Converter, Rows

class Term:
    """A node of an expression; `cpp/expression.hpp` lists the operations."""

    def __init__(
        self, operation: str, source: str, operands: Iterable[Term] = (), detail: bytes = b""
    ) -> None: ...

def evaluator(term: Term) -> Converter: ...
def rows_where(rows: Rows, decode: Converter, term: Term, wanted: bool) -> Rows:
    """A view of the rows for which the truth of the term is `wanted`."""
