"""What `map` and `filter` share: a user's function, its options, and where it runs."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from dscli.kernel import Rows
from dscli.nodes.stream import Stream, Task
from dscli.operations.base import Operation
from dscli.operations.map.function import (
    Args,
    require_arguments,
    require_loadable,
    source_files,
)
from dscli.runtime.errors import UsageError, require_positive
from dscli.runtime.options import option, parse_literal_pairs

if TYPE_CHECKING:
    from dscli.operations.map.calls import Caller, Portion

Own = TypeVar("Own", bound="Calling")
_MOST_PROCESSES = 1024


def _parse_args(flag: str, texts: Sequence[str]) -> Args:
    for text in texts:
        if text.find("=") < 1:
            raise UsageError(f"{flag} is written NAME=VALUE, not '{text}'")
    return tuple(parse_literal_pairs(flag, texts).items())


FUNCTION = option("--function WHERE", "FILE.py:NAME or MODULE:NAME.")
Processes = Annotated[int | None, option("--processes N", "Run N copies of it. Default: 1.")]
Arguments = Annotated[
    Args,
    option(
        "--arg NAME=VALUE",
        "Give it, or its class, this keyword: JSON, or else text.",
        parse=_parse_args,
        repeats=True,
    ),
]
SkipBad = Annotated[bool, option("--skip-bad", "Leave out a record on which it raises, and warn.")]


class Calling(Operation):
    """A subclass declares these fields."""

    function: Any
    processes: int | None
    batch_size: int | None
    args: Args
    skip_bad: bool

    def in_this_process(self: Own) -> Own:
        return self._with(processes=None)

    def identity(self: Own) -> Own:
        if self.function is None:
            return self
        # A name tells no more of what a function does than the function itself.
        args = tuple(sorted(self.args))
        return self._with(function=lambda record: record, processes=None, args=args)

    def code_identity(self) -> object:
        if self.function is None:
            return None
        from dscli.operations.map.identity import code_identity

        return code_identity(self.function, dict(self.args))

    def side_files(self) -> tuple[str, ...]:
        return source_files(self.function) if isinstance(self.function, str) else ()

    def with_side_file(self: Own, path: str) -> Own:
        return self._with(function=f"{path}:{self.function.rpartition(':')[2]}")

    def _with(self: Own, **changes: Any) -> Own:
        return replace(self, **changes)

    def called(
        self,
        stream: Stream,
        caller: "Caller",
        made: Callable[[Task, "Portion", Any], Iterable[Rows]],
        **changes: Any,
    ) -> Stream:
        """The stream of what is `made` of each of the caller's outcomes."""
        from dscli.nodes.positions import Positions
        from dscli.operations.map.calls import Failure, in_this_process
        from dscli.operations.map.processes import in_processes
        from dscli.operations.skipping import Bad, Sifted, skipping_bad

        self._check(caller.random)
        if self.processes is None and not isinstance(self.function, str):
            calls = in_this_process(caller)
        else:
            # A named function has a process of its own, where it can neither print to nor end ours.
            calls = in_processes(caller, self.processes or 1)
        decoder = stream.codec.decoder()
        if self.batch_size:
            stream = Positions.of(stream).in_runs(stream, self.batch_size)

        def work(task: Task, stream: Stream) -> Sifted:
            with stream.open(task) as batches, closing(calls(task, batches, decoder)) as outcomes:
                for portion, each in outcomes:
                    if isinstance(each, Failure):
                        record = portion.values[each.position : each.position + 1]
                        yield Bad(caller.records(record), each.reason)
                    else:
                        yield from made(task, portion, each) if portion.rows else [portion.rows]

        if self.skip_bad:
            return skipping_bad(stream, work, self.name, "bad record", **changes)
        return stream.per_partition(work, **changes)  # type: ignore[arg-type]

    def _check(self, random: bool) -> None:
        require_positive("--batch-size", self.batch_size)
        if self.processes is not None and not 0 < self.processes <= _MOST_PROCESSES:
            raise UsageError(
                f"--processes must be from 1 to {_MOST_PROCESSES}, not {self.processes}"
            )
        require_loadable(self.function)
        if not isinstance(self.function, str):
            require_arguments(self.function, self.args, random)
