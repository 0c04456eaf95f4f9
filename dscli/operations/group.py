"""`group`: records with equal keys become one."""

from dataclasses import dataclass
from typing import Annotated

from dscli.nodes.fields import requiring_fields
from dscli.nodes.keys import keyed
from dscli.nodes.stream import Stream
from dscli.operations.base import Scope
from dscli.operations.lists.padded import Padded
from dscli.operations.lists.transpose import transposed, transposed_groups
from dscli.operations.lists.windows import Windows, collect
from dscli.runtime.errors import UsageError, require_positive
from dscli.runtime.options import option, parse_names
from dscli.schema.types import UNSETTLED


@dataclass(frozen=True)
class Group(Padded):
    """Records with equal keys become one, whose other fields are lists.

    What is left at the end comes in ascending order if the key is an integer, else
    first seen first. The records that lack the key are one group, null, as in SQL.

    With --step, a window comes as soon as it is full, and the short ones come last, key by key.

    Example:
        dscli group events.jsonl --by user --window 100
        dscli group readings.csv --by sensor --window 24 --step 6 --drop-remainder

    Memory: holds open groups up to --memory, then spills to --tmp.
    """

    by: Annotated[tuple[str, ...], option("--by F[,G]", "The key's fields.", parse=parse_names)]
    window: Annotated[
        int | None, option("--window N", "Emit a group as soon as it has N records.")
    ] = None
    drop_remainder: Annotated[bool, option("--drop-remainder", "Drop windows that never fill.")] = (
        False
    )
    step: Annotated[
        int | None, option("--step S", "Start a window every S records of a key. Default: N.")
    ] = None

    scope = Scope.EXCHANGE

    def build(self, stream: Stream) -> Stream:
        return self.padded(stream, self._grouped, self.by)

    def _grouped(self, stream: Stream) -> Stream:
        by, window, drop_remainder = self.by, self.window, self.drop_remainder
        require_positive("--window", window)
        require_positive("--step", self.step)
        if window is None:
            if drop_remainder or self.step:
                raise UsageError(f"{'--step' if self.step else '--drop-remainder'} needs --window")
            stream.require_finite("group without --window")
        step = None if self.step == window else self.step
        windows = Windows(
            window, drop_remainder, ascending=len(by) == 1, unless_not_integer=by[0], step=step
        )
        bundles = collect(keyed(requiring_fields(stream, by).values(), by), windows)
        if window is None:
            return transposed_groups(bundles, by)
        return transposed(
            bundles, window if drop_remainder and window < 2**32 - 1 else UNSETTLED, by
        )
