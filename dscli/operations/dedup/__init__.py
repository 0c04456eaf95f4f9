"""Keeps the first of equal records, in their order."""

from dataclasses import dataclass, replace

from dscli.nodes.fields import requiring_fields, requiring_keys
from dscli.nodes.stream import Stream
from dscli.operations.base import Input, Operation, Scope
from dscli.operations.dedup.exact import first_of_each_key
from dscli.runtime.errors import UsageError


@dataclass(frozen=True)
class Dedup(Operation):
    by: tuple[str, ...] = ()
    near: str | None = None
    threshold: float | None = None
    report: str | None = None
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
