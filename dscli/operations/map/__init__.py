"""`map`: a user's function, called on each record or batch."""

from dataclasses import dataclass, replace
from typing import Annotated

from dscli.nodes.stream import Stream
from dscli.operations.base import Operation, Scope
from dscli.operations.batch import Batch
from dscli.operations.map.function import Function, require_loadable, source_files, yields
from dscli.runtime.errors import UsageError, require_positive
from dscli.runtime.options import option, parse_names
from dscli.schema.types import Type

_MOST_PROCESSES = 1024


@dataclass(frozen=True)
class Map(Operation):
    """Calls a Python function once on each record, and keeps the order.

    It gets a record of numpy values and returns one; a generator yields any number. A
    class is made once in each process, and then called. What it prints goes to stderr.
    A field that it does not change keeps its type, such as a time or class names.

    Example:
        dscli map in.jsonl --function clean.py:fix --processes 8 -o out.tfrecord

    Memory: streams. Results wait in --tmp while their types are settled.
    """

    function: Annotated[Function, option("--function WHERE", "FILE.py:NAME or MODULE:NAME.")]
    processes: Annotated[int | None, option("--processes N", "Run N copies of it. Default: 1.")] = (
        None
    )
    batch_size: Annotated[
        int | None,
        option(
            "--batch-size N", "Give it a dict of arrays of N records. It returns one of any length."
        ),
    ] = None
    keep_types: Annotated[
        tuple[str, ...],
        option(
            "--keep-types A,B",
            "These fields keep the input's types even where the function changes them.",
            parse=parse_names,
        ),
    ] = ()

    is_costly = True
    varies = True
    made = None

    @property
    def scope(self) -> Scope:
        if self.batch_size is not None:
            return Scope.EXCHANGE
        may_yield = isinstance(self.function, str) or yields(self.function)
        return Scope.PER_RECORD if may_yield else Scope.ONE_TO_ONE

    def in_this_process(self) -> "Map":
        return replace(self, processes=None)

    def identity(self) -> "Map":
        # A name tells no more of what a function does than the function itself.
        return replace(self, function=lambda record: record, processes=None)

    def code_identity(self) -> object:
        from dscli.operations.map.identity import code_identity

        return code_identity(self.function, {})

    def side_files(self) -> tuple[str, ...]:
        return source_files(self.function) if isinstance(self.function, str) else ()

    def with_side_file(self, path: str) -> "Map":
        return replace(self, function=f"{path}:{str(self.function).rpartition(':')[2]}")

    def build(self, stream: Stream) -> Stream:
        from dscli.operations.map.calls import in_this_process
        from dscli.operations.map.changes import watched_fields
        from dscli.operations.map.processes import in_processes
        from dscli.operations.map.types import Results

        require_positive("--batch-size", self.batch_size)
        if self.processes is not None and not 0 < self.processes <= _MOST_PROCESSES:
            raise UsageError(
                f"--processes must be from 1 to {_MOST_PROCESSES}, not {self.processes}"
            )
        require_loadable(self.function)
        is_batched = self.batch_size is not None
        watched = watched_fields(stream.schema, but=self.keep_types)
        values = (Batch((self.batch_size,)).build(stream) if self.batch_size else stream).values()
        if self.processes is None and not isinstance(self.function, str):
            work = in_this_process(self.function, is_batched, watched)
        else:
            # A named function has a process of its own, where it can neither print to nor end ours.
            work = in_processes(self.function, is_batched, watched, self.processes or 1)
        count = stream.count if self.scope is Scope.ONE_TO_ONE else None
        noted = values.per_partition(work, count=count, schema=Type("loose"), from_python=True)
        return Results(noted, watched, stream.schema, self.keep_types).stream()
