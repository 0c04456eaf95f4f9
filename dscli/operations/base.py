"""What an operation is: its arguments, its traits, and the nodes to which it lowers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

from dscli.batch.batches import Batches
from dscli.kernel import Rows
from dscli.nodes.stream import Stream, Task
from dscli.runtime.options import option, parse_seed

Input = TypeVar("Input")
SEED = option("--seed N", "An integer, or random. Default: 0.", parse=parse_seed)


class Scope(Enum):
    """How much of its input an operation needs, to know what becomes of one record."""

    ONE_TO_ONE = auto()
    """The record alone, which gives exactly one."""
    PER_RECORD = auto()
    """The record alone, which may give none or several."""
    EXCHANGE = auto()
    """Other records too, which it reaches through positions, exchanges and aggregates."""
    STREAM = auto()
    """The records before it, one after another."""


@dataclass(frozen=True)
class Operation:
    """A subclass's fields are its arguments, and those with an `option` are its command's too.

    Its docstring is the command's help. It overrides a trait by an attribute or a property.
    """

    def build(self, *inputs: Any, **unused: Any) -> Stream:
        """Checks the arguments, and lowers to nodes above each input's stream. No record flows."""
        raise NotImplementedError

    def side_files(self) -> tuple[str, ...]:
        """A small file that its arguments name, and any that this needs. Workers get copies."""
        return ()

    def with_side_file(self, path: str) -> "Operation":
        """The same, with the first of its `side_files` at `path`."""
        raise NotImplementedError

    def divided(self, inputs: tuple[Input, ...]) -> tuple[Input, ...]:
        """The first inputs, which workers share out. Each of them needs the whole of any others."""
        return inputs

    def made_alike(self, *inputs: Stream) -> Sequence[Stream]:
        """If it `chooses` among several inputs: those, in the one type that it gives them."""
        return inputs

    def in_this_process(self) -> "Operation":
        """The same, for a few records at a time, where starting processes would not pay."""
        return self

    def identity(self) -> "Operation":
        """Only what decides its results, with a file's content in place of its path."""
        return self

    def code_identity(self) -> object:
        """What decides its results beside its `identity`: the user's code that it runs."""
        return None

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def scope(self) -> Scope:
        return Scope.STREAM

    @property
    def obstacle(self) -> str | None:
        """What keeps it from running on parts of its input at once and why, in a user's words."""
        return self.name if self.scope is Scope.STREAM else None

    @property
    def fields(self) -> tuple[str, ...] | None:
        """The only fields that it looks at; it passes records on untouched. None is all of them."""
        return None

    @property
    def chooses(self) -> bool:
        """It only chooses and orders records, so random access needs just their positions."""
        return self.fields is not None

    @property
    def made(self) -> tuple[str, ...] | None:
        """The fields that it names anew, which options for its input cannot reach. None is all."""
        return ()

    @property
    def reorders(self) -> bool:
        """It passes records on in another order, which the ordering guard may refuse."""
        return False

    @property
    def varies(self) -> bool:
        """The same input may give other results in another epoch."""
        return False

    @property
    def random_fields(self) -> tuple[str, ...] | None:
        """Those that it makes of a record's random numbers (`nodes/randomness.py`). None is all."""
        return ()

    @property
    def shortens(self) -> tuple[str, ...]:
        """The lists from which it may leave items out, however alike the first results are."""
        return ()

    @property
    def epochs(self) -> int | None:
        """How many of its input's make one of its own. None is any number."""
        return 1

    @property
    def stops_early(self) -> bool:
        """It may leave the rest of its input unread."""
        return False

    @property
    def pairs(self) -> bool:
        """It matches its inputs by position, so workers share out its results and not files."""
        return False

    @property
    def numbers(self) -> bool:
        """It would be one to one, but that it needs each record's position too."""
        return False

    @property
    def is_costly(self) -> bool:
        """It is slow, or runs a user's code, so a second pass must not run it again."""
        return False

    @property
    def is_last(self) -> bool:
        """It makes several outputs, so it can only be written."""
        return False


def flat_mapped(stream: Stream, step: Callable[[Rows], Iterable[Rows]], **changes: Any) -> Stream:
    """Each batch gives any number of others. Unlike `stream.map`, it does not read ahead."""

    def work(task: Task, stream: Stream) -> Batches:
        with stream.open(task) as batches:
            for rows in batches:
                yield from step(rows) if rows else [rows]

    return stream.per_partition(work, **changes)
