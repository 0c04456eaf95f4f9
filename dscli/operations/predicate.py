"""`filter`, by a user's function."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dscli import kernel
from dscli.batch.batches import Batches, rows_before_error
from dscli.batch.python_values import records_in
from dscli.nodes.stream import Stream
from dscli.operations.base import Operation, Scope
from dscli.operations.map.calls import in_growing_portions
from dscli.runtime.origins import pass_untranslated


@dataclass(frozen=True)
class Predicate(Operation):
    """Keeps the records for which the function is true, byte for byte."""

    function: Callable[[Any], Any]

    name = "filter"
    scope = Scope.PER_RECORD
    is_costly = chooses = True

    def code_identity(self) -> object:
        from dscli.operations.map.identity import code_identity

        return code_identity(self.function, {})

    def build(self, stream: Stream) -> Stream:
        decoder = stream.codec.decoder()

        def passing(rows: kernel.Rows) -> Batches:
            for values in rows_before_error(decoder, rows):
                with pass_untranslated():
                    kept = [at for at, each in enumerate(records_in(values)) if self.function(each)]
                # An endless stream may have nothing more to give, and must not be waited for.
                if kept or stream.endless:
                    yield kernel.take_rows(rows, array("q", kept)).copy()

        return stream.per_partition(in_growing_portions(passing))
