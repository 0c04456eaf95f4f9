"""A stable sort of any size."""

from dataclasses import dataclass, replace
from typing import Annotated

from dscli.batch.batches import Batches
from dscli.batch.sorting import sorted_rows
from dscli.kernel import strip_keys
from dscli.nodes.fields import requiring_fields
from dscli.nodes.key_kinds import may_vary, unambiguous
from dscli.nodes.keys import key_adder
from dscli.nodes.reordering import key_order, reordered
from dscli.nodes.stream import Epoch, Stream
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
        checked = requiring_fields(stream, self.by)
        add_keys = key_adder(checked, self.by, reverse=self.reverse, before=by_value)
        with_keys = unambiguous(checked.map(add_keys), self.by, reverse=self.reverse)
        if stream.shares:
            from dscli.nodes.exchanges import by_range

            return replace(by_range(with_keys, together=False).map(strip_keys), count=stream.count)

        # The columns of one format have one kind each.
        is_mixed = len({file.format for file in stream.files}) > 1 and any(
            may_vary(stream.schema, path) for path in self.by
        )
        if self.by and checked.has_columns and not is_mixed:
            return reordered(
                checked,
                lambda epoch, rows, position: add_keys(rows),
                lambda epoch, held: key_order(held, add_keys, self.by, stream.settings),
            )

        def source(epoch: Epoch) -> Batches:
            with with_keys.open(epoch) as batches:
                yield from sorted_rows(batches, stream.settings)

        return stream.derive(source, count=stream.count)
