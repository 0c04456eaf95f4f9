"""Keeps the first of equal records, in their order."""

from dataclasses import dataclass, replace
from typing import Annotated

from dscli.nodes.fields import requiring_fields, requiring_keys
from dscli.nodes.stream import Stream
from dscli.operations.base import Input, Operation, Scope
from dscli.operations.dedup.exact import first_of_each_key
from dscli.runtime.errors import UsageError
from dscli.runtime.options import option, parse_names, parse_number


@dataclass(frozen=True)
class Dedup(Operation):
    """Keeps the first of equal records, in their order.

    Records are compared by value, never by a hash alone: 1 equals 1.0, and the order
    of keys is free. A record whose --by field is missing, null or NaN is always kept.

    With --near, texts are linked if their runs of five words have a Jaccard similarity of
    at least --threshold, and the first record of each linked cluster is kept.

    Example:
        dscli dedup pages.jsonl --by text -o unique.jsonl

    Memory: streams while the distinct keys fit in --memory, then spills to --tmp. --near
    reads the input twice, and keeps the texts' words in --tmp.
    """

    by: Annotated[
        tuple[str, ...],
        option(
            "--by F[,G]", "The fields to compare. Default: the whole record.", parse=parse_names
        ),
    ] = ()
    near: Annotated[str | None, option("--near F", "Drop near duplicates of this text field.")] = (
        None
    )
    threshold: Annotated[
        float | None,
        option(
            "--threshold J", "The least similarity for --near. Default: 0.8.", parse=parse_number
        ),
    ] = None
    report: Annotated[
        str | None,
        option("--report FILE", "With --near, list each dropped record beside the kept one."),
    ] = None
    against: bool = False
    """It has a second input, whose records count as earlier ones and are not passed on."""

    scope = Scope.EXCHANGE

    def divided(self, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
        return inputs[:1]

    @property
    def chooses(self) -> bool:
        return self.report is None and not self.against  # a report needs each record's true place

    @property
    def fields(self) -> tuple[str, ...] | None:
        return (self.near,) if self.near else self.by or None

    @property
    def is_costly(self) -> bool:
        return self.near is not None

    def _near(self, path: str, stream: Stream, *old: Stream) -> Stream:
        from dscli.operations.dedup.near import report_at, without_near_duplicates

        threshold = 0.8 if self.threshold is None else self.threshold
        if self.by:
            raise UsageError("--near names the field itself, so it cannot go with --by")
        if not 0.05 <= threshold <= 1:
            raise UsageError(f"--threshold is from 0.05 to 1, as in 0.8, not {threshold:g}")
        stream = requiring_fields(stream, [path])
        stream.require_finite("dedup --near")
        report = None
        if self.report is not None:
            report = report_at(self.report, stream, *old)
            stream = replace(stream, documents=(*stream.documents, report))
        old = tuple(requiring_keys(each, [path]) for each in old)
        return without_near_duplicates(stream, path, threshold, report, *old)

    def _not_in(self, old: Stream, stream: Stream) -> Stream:
        from dscli.operations.join import Join

        if not self.by:
            raise UsageError("--against needs the fields to compare, in --by or --near")
        unseen = Join(tuple((path, path) for path in self.by), "anti").build(stream, old)
        for node in unseen.node.walk({stream.node, old.node}.__contains__):
            node.drops_apart = True
        return unseen

    def build(self, stream: Stream, *old: Stream) -> Stream:
        for each in old:
            each.require_finite("dedup --against")
        if self.near is not None:
            return self._near(self.near, stream, *old)
        if self.threshold is not None or self.report is not None:
            raise UsageError(f"{'--threshold' if self.report is None else '--report'} needs --near")
        stream = self._not_in(old[0], stream) if old else requiring_fields(stream, self.by)
        return first_of_each_key(stream, self.by)
