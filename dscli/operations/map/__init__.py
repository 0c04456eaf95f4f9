"""`map`: a user's function, called on each record or batch."""

from dataclasses import dataclass
from typing import Annotated

from dscli.nodes.stream import Stream
from dscli.operations.base import SEED, Scope
from dscli.operations.map.calling import FUNCTION, Arguments, Calling, Processes, SkipBad
from dscli.operations.map.function import Function, yields
from dscli.runtime.errors import UsageError
from dscli.runtime.options import option, parse_names
from dscli.schema.types import Type


@dataclass(frozen=True)
class Map(Calling):
    """Calls a Python function once on each record, and keeps the order.

    It gets a record of numpy values and returns one; a generator yields any number. A
    class is made once in each process, and then called. What it prints goes to stderr.
    A field that it does not change keeps its type, such as a time or class names.

    It gets a time as its count, a decimal as text, a class as its id and an image as bytes. Once it
    changes such a field, that is plain values, unless --keep-types names it. --skip-bad tries a
    batch again in halves, so only its bad records go.

    Example:
        dscli map in.jsonl --function clean.py:fix --processes 8 -o out.tfrecord

    Memory: streams. Results wait in --tmp while their types are settled.
    """

    function: Annotated[Function, FUNCTION]
    processes: Processes = None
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
    args: Arguments = ()
    skip_bad: SkipBad = False
    random: Annotated[
        bool,
        option(
            "--random", "Call f(record, rng), with a numpy Generator for that record and epoch."
        ),
    ] = False
    seed: Annotated[int, SEED] = 0

    is_costly = True
    varies = True
    made = None

    @property
    def scope(self) -> Scope:
        if self.batch_size is not None:
            return Scope.EXCHANGE
        may_yield = isinstance(self.function, str) or yields(self.function)
        return Scope.PER_RECORD if may_yield or self.skip_bad else Scope.ONE_TO_ONE

    @property
    def random_fields(self) -> tuple[str, ...] | None:
        return None if self.random else ()

    def build(self, stream: Stream) -> Stream:
        from dscli.nodes.randomness import seeded
        from dscli.operations.lists.layout import with_one_layout
        from dscli.operations.map.changes import watched_fields
        from dscli.operations.map.mapper import Mapper
        from dscli.operations.map.types import Results

        if self.seed and not self.random:
            raise UsageError("--seed is for --random")
        watched = watched_fields(stream.schema, but=self.keep_types)
        given = with_one_layout(stream.with_json_opened(), ()) if self.batch_size else stream
        noted = self.called(
            seeded(given.values(), self.name, self.seed) if self.random else given.values(),
            Mapper(
                self.function,
                self.args,
                self.batch_size,
                self.skip_bad,
                watched,
                random=self.random,
            ),
            lambda task, portion, rows: [rows] if rows else [],
            count=stream.count if self.scope is Scope.ONE_TO_ONE else None,
            schema=Type("loose"),
            from_python=True,
        )
        return Results(noted, watched, stream.schema, self.keep_types).stream()
