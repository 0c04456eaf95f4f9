"""The operation at the leaves of every plan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from dscli.layouts.slices import FileSlice
from dscli.nodes.stream import LOCAL, Runner, Stream
from dscli.nodes.unions import concatenated
from dscli.operations.base import Operation, Scope
from dscli.reading.config import ReadConfig
from dscli.reading.fetch import Fetcher
from dscli.reading.input_types import of_one_type
from dscli.reading.order import reading_order
from dscli.reading.reader import OpenedInputs, open_inputs, read_stream, select_slices
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import reading_input
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.storage.revisions import Commits, holding
from dscli.storage.store import read_named

_KEPT = "_opened"


@dataclass(frozen=True)
class Read(Operation):
    """The records of its inputs, and then those of its files."""

    paths: tuple[str, ...]
    """As users write them: globs, folders, NAME=INPUT and the rest."""
    config: ReadConfig
    options: ReadOptions
    settings: Settings
    commits: Commits = field(default_factory=dict, compare=False, repr=False, kw_only=True)
    """Those that its revisions stood for when it was first opened. Its copies keep to them."""
    paired: bool = False
    """Its records will be matched by position, so the ordering guard holds."""

    is_step: bool = field(default=False, compare=False, repr=False, kw_only=True)
    """A user asked for it by the name concat."""

    reads_pieces = True

    def build(
        self, *before: Stream, runner: Runner = LOCAL, fetcher_of: Callable[..., Fetcher] = Fetcher
    ) -> Stream:
        if not self.paths and self != self.without_files():
            raise UsageError(
                "options for reading files need inputs in their own stage; put them before then"
            )
        if len(before) > 1:
            before = (concatenated(of_one_type(before, self.options.union)),)
        ready = self.opened()
        if any(file.source.live for file in ready.files.values()):  # it cannot be opened again
            self.keep_opened(ready)
        return read_stream(
            self.paths,
            self.config,
            self.options,
            self.settings,
            before=next(iter(before), None),
            paired=self.paired,
            ready=ready,
            fetcher_of=fetcher_of,
            runner=runner,
        )

    def identity(self) -> "Read":
        """What its paths, splits and sort find shows in its files."""
        orders = "interleave_cycle_length", "interleave_block_length", "order", "shuffle_files"
        more = "shuffle_seed", "shuffle_reshuffle_each_iteration", "repeat_filenames", "add_tfds_id"
        config = ReadConfig(**{name: getattr(self.config, name) for name in (*orders, *more)})
        schema = self.options.schema and read_named(self.options.schema).decode(errors="replace")
        options = replace(self.options, schema=schema, beside=(), streamed=False)
        return Read((), config, options, self.settings)

    def opened(self) -> OpenedInputs:
        """Anew each time, unless they have been kept."""
        kept: OpenedInputs | None = vars(self).get(_KEPT)
        with holding(self.commits), reading_input():
            return kept or open_inputs(
                self.paths, self.config, self.options, self.settings, self.paired
            )

    def keep_opened(self, inputs: OpenedInputs) -> None:
        vars(self)[_KEPT] = inputs

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != _KEPT}

    def side_files(self) -> tuple[str, ...]:
        return (self.options.schema,) if self.options.schema else ()

    def with_side_file(self, path: str) -> "Read":
        return self.with_options(schema=path)

    def slices(self) -> Iterator[FileSlice]:
        """In the order in which they are opened. No record is read."""
        with holding(self.commits):
            own = select_slices(self.paths, self.config, self.options, self.settings).own
        once = replace(self.config, repeat_filenames=False)
        return (own[position] for position in reading_order(len(own), once, 0))

    @property
    def scope(self) -> Scope:
        return Scope.ONE_TO_ONE if self.options.repeat == 1 else Scope.STREAM

    @property
    def obstacle(self) -> str | None:
        obstacles = {
            "stdin, which only this machine can read": self.stdin_count,
            "a repeat of None, which never ends": self.options.repeat is None,
            "--repeat-filenames, which never ends": self.config.repeat_filenames,
            "--no-deterministic, since all passes need one order": not self.config.deterministic,
        }
        return next((name for name, is_given in obstacles.items() if is_given), None)

    @property
    def varies(self) -> bool:
        return self.config.shuffle_files

    @property
    def epochs(self) -> int | None:
        return self.options.repeat

    @property
    def stdin_count(self) -> int:
        return sum(path == "-" or path.endswith("=-") for path in self.paths)

    def with_options(self, **changes: Any) -> "Read":
        return replace(self, options=replace(self.options, **changes))

    def with_config(self, **changes: Any) -> "Read":
        return replace(self, config=replace(self.config, **changes))

    def without_files(self) -> "Read":
        """The part of it that applies to records that are already a stream."""
        return Read((), self.config.without_files(), self.options.without_files(), self.settings)

    def whole(self) -> "Read":
        """For a second input, all of which each worker and each order of the first meets."""
        undivided = self.with_options(
            even_split=None, even_split_drop_remainder=False, ordered=False
        )
        config = ReadConfig(assert_cardinality=self.config.assert_cardinality)
        return replace(undivided, config=config)

    def require_plain(self, command: str) -> None:
        config = replace(self.config, assert_cardinality=True)
        if config != config.without_files() or self.options.even_split:
            raise UsageError(
                f"{command} reads whole files in their stored order, so it takes no options "
                "that order, divide or fetch them"
            )
