"""The leaf of a plan whose records come from Python, and not from files."""

import hashlib
from dataclasses import dataclass, field, replace

from dscli.batch.batches import Batches
from dscli.batch.codec import VALUES
from dscli.kernel import unpack_rows
from dscli.nodes.store import Recording
from dscli.nodes.stream import Source, Stream, Task
from dscli.operations.base import Operation
from dscli.runtime.settings import Settings
from dscli.schema.types import Type


@dataclass(frozen=True)
class Records(Operation):
    schema: Type
    settings: Settings
    packed: tuple[bytes, ...] = field(default=(), repr=False)
    """Batches of values, if they were all at hand."""
    count: int | None = None
    recording: Recording | None = None
    """Else they are drawn when they are needed, and kept in --tmp for further passes."""

    name = "from_records"

    def identity(self) -> "Records":
        """Packed batches also hold their origins, whose numbers differ between processes."""
        values = hashlib.sha256()
        for packed in self.packed:
            values.update(unpack_rows(packed).joined())
        return replace(self, packed=(values.digest(),))

    def build(self) -> Stream:
        def source(task: Task) -> Batches:
            yield from (
                self.recording.read(keep=True) if self.recording else map(unpack_rows, self.packed)
            )

        is_live = self.recording is not None
        return Stream(
            Source((), source), VALUES, self.schema, self.settings, count=self.count, live=is_live
        )
