"""A stable sort of any size."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from dscli.nodes.fields import requiring_fields
from dscli.nodes.keys import keyed
from dscli.nodes.reordering import reordered
from dscli.nodes.stream import Stream
from dscli.operations.base import Operation, Scope
from dscli.runtime.options import option, parse_names
from dscli.schema.conversions import in_value_order


@dataclass(frozen=True)
class Sort(Operation):
    """Sorts the records. Equal ones keep their order.

    Booleans come before numbers, then text (by its bytes), lists and objects. Missing
    values come last, with --reverse too. A key that holds both numbers and digits as
    text is exit 4.

    Example:
        dscli sort scores.jsonl --by score --reverse then head

    Memory: holds records up to --memory, then spills to --tmp.
    """

    by: Annotated[
        tuple[str, ...],
        option("--by F[,G]", "The key's fields. Default: the whole record.", parse=parse_names),
    ] = ()
    reverse: Annotated[bool, option("--reverse", "The largest first.")] = False

    reorders = chooses = True
    scope = Scope.EXCHANGE

    @property
    def fields(self) -> tuple[str, ...] | None:
        return self.by or None

    def build(self, stream: Stream) -> Stream:
        stream.require_finite("sort")
        by_value = in_value_order(stream.schema)
        with_keys = partial(keyed, paths=self.by, before=by_value, reverse=self.reverse)
        return reordered(requiring_fields(stream, self.by), with_keys, self.fields, "range")
