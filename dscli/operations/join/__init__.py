"""`join`: each record gains the fields of the one in a second input that has its key."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from dscli import kernel
from dscli.batch.codec import VALUES
from dscli.batch.steps import ColumnStep
from dscli.nodes.stream import Stream
from dscli.operations.base import Input, Operation, Scope
from dscli.operations.zip import merged_type
from dscli.runtime.errors import UsageError
from dscli.schema.paths import choose
from dscli.schema.types import BARE_NAME

HOWS = ("strict", "inner", "left", "semi", "anti")
KeyPairs = tuple[tuple[str, str], ...]
"""Each field of the key: its name on the left, and on the right."""


def key_pairs(names: Iterable[str]) -> KeyPairs:
    """Reads `id` and `left=right`."""
    pairs = tuple((name.partition("=")[0], name.rpartition("=")[2]) for name in names)
    if not pairs or not all(map(all, pairs)):
        raise UsageError("--on is written A,B or left=right")
    return pairs


@dataclass(frozen=True)
class Join(Operation):
    on: KeyPairs
    how: str = "strict"
    many: bool = False
    ngrams: int | None = None

    scope = Scope.EXCHANGE

    def divided(self, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
        return inputs[:1]

    def build(self, left: Stream, right: Stream) -> Stream:
        from dscli.operations.join.matching import Terms
        from dscli.operations.join.sides import NgramSides, Sides

        if self.how not in HOWS:
            raise UsageError(f"--how is {', '.join(HOWS[:-1])} or {HOWS[-1]}, not '{self.how}'")
        right.require_finite("the second input of join")
        terms = Terms(self.on, self.how, self.many, self.ngrams)
        if self.many and not terms.merges:
            raise UsageError(
                f"--how {self.how} gives each record at most once, so leave out --many"
            )
        sides = (Sides if self.ngrams is None else NgramSides)(
            terms, left.with_json_opened(), right.with_json_opened()
        )
        is_each_once = self.how in ("strict", "left") and not self.many
        joined = sides.joined(count=left.count if is_each_once else None, ordered=left.ordered)
        if not terms.merges:
            return replace(joined, schema=left.schema)
        added = choose(sides.right.schema, sides.left_out, keep=False)
        if self.how == "left":
            optional = {name: replace(field, optional=True) for name, field in added.children}
            added = added.with_fields(optional)
        both = [replace(sides.left, label=BARE_NAME), replace(right, schema=added)]
        schema = merged_type(both, [sides.left_name, sides.right_name])
        merge = kernel.merge_records([BARE_NAME] * 2)
        step = ColumnStep(merge, lambda both: both)
        return joined.map(step, codec=VALUES, schema=schema, dataset=None)
