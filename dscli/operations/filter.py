"""`filter`: keeps the records for which expressions are true, byte for byte."""

from collections.abc import Sequence
from functools import partial

from dscli.stream.expressions import compile_expression, passing, requiring_names
from dscli.stream.stream import Stream


def filter_records(stream: Stream, tests: Sequence[str]) -> Stream:
    expressions = [compile_expression(text) for text in tests]
    stream = requiring_names(stream, [path for each in expressions for path in each.paths])
    for expression in expressions:
        decoder = stream.codec.decoder(expression.paths)
        stream = stream.map(partial(passing, decoder=decoder, expression=expression), count=None)
    return stream
