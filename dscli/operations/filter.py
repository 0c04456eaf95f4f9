"""`filter`: keeps the records for which expressions are true, byte for byte."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from dscli.operations.base import Operation, Scope
from dscli.runtime.options import option
from dscli.stream.expressions import compile_expression, passing
from dscli.stream.fields import requiring_fields
from dscli.stream.stream import Stream


@dataclass(frozen=True)
class Filter(Operation):
    """Keep the records that pass a test, byte for byte.

    Expressions have Python's syntax and meaning: comparisons, and, or, not, in,
    arithmetic, is None, indexing, a.b, field("a/b"), len, min, max, sum, abs, any,
    all and isnan. A missing field is None.

    Example:
        dscli filter train.tfrecord --where 'label in (3, 5) and len(tokens) <= 512'

    Memory: streams, a few batches at a time.
    """

    where: Annotated[
        tuple[str, ...],
        option("--where EXPR", "The test to pass. If repeated, all of them.", repeats=True),
    ]

    scope = Scope.PER_RECORD

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(path for text in self.where for path in compile_expression(text).paths)

    def build(self, stream: Stream) -> Stream:
        stream = requiring_fields(stream, self.fields)
        for expression in map(compile_expression, self.where):
            decoder = stream.codec.decoder(expression.paths)
            stream = stream.map(
                partial(passing, decoder=decoder, expression=expression), count=None
            )
        return stream
