"""Tells `parser_code` whether a plan's records are still those of its files."""

from dscli.nodes.stream import Stream
from dscli.plan.plan import Plan
from dscli.reports.inspect.parser_code import Shaping, parser_code


def parser_of(plan: Plan, stream: Stream, whole: bool) -> str:
    while plan.operation.chooses and len(plan.inputs) == 1:
        plan = plan.inputs[0]
    if not (read := plan.read) or plan.inputs or stream.live:
        return parser_code(stream, whole)
    plain = read.with_options(fields=(), cast={}, decode={}, fill={}, scalars=False, schema=None)
    return parser_code(stream, whole, None if plain == read else Shaping(read.options, plain.build))
