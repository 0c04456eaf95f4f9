"""A read as the command line describes it, in one picklable object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dscli.reading.config import ReadConfig
from dscli.reading.locate import options_for
from dscli.reading.reader import first_epoch, read_stream, select_slices
from dscli.reading.slices import FileSlice
from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.schema.paths import choose
from dscli.schema.types import BARE_NAME
from dscli.stream.stream import Stream, strided

if TYPE_CHECKING:
    from dscli.api.dataset import Dataset


@dataclass(frozen=True)
class ReadRequest:
    inputs: Sequence[str]
    config: ReadConfig
    options: ReadOptions
    settings: Settings

    def plan(self) -> Iterator[FileSlice]:
        """The pieces in the order in which they are opened. No record is read."""
        with translate_errors():
            return first_epoch(
                select_slices(self.inputs, self.config, self.options, self.settings), self.config
            )

    def together(self, before: "Dataset | None" = None) -> "Dataset":
        """All the inputs as one list of files, after the records of `before`."""
        return _dataset(self._read(before._stream if before else None))

    def each(self, before: "Dataset | None" = None) -> list["Dataset"]:
        """One dataset for each input, `before` being the first."""
        self._require_one_stdin()
        first = [self._after(self.options).together(before)] if before else []
        return first + [self._only(text).together() for text in self.inputs]

    def zipped(self, before: "Dataset | None", *, shortest: bool, stack: int | None) -> "Dataset":
        """The inputs are paired first; --worker, --repeat and the options on fields come after."""
        from dscli.kernel import keep_fields
        from dscli.operations.zip import zip_streams

        self._require_one_stdin()
        config = replace(self.config, input_context=None, add_tfds_id=False)
        # Stacked values need one dtype, and the same fields, before they meet.
        is_stacked = stack is not None
        early = ReadOptions(
            scalars=self.options.scalars,
            fill=self.options.fill if is_stacked else {},
            fields=self.options.fields if is_stacked else (),
            cast={
                path: text.partition("[")[0]
                for path, text in self.options.cast.items()
                if is_stacked and text != "json" and not self.options.decode
            },
        )
        options = replace(
            self.options,
            repeat=1,
            fields=early.fields,
            cast=early.cast,
            decode={},
            fill=early.fill,
            schema=None,
        )
        streams = [before._stream] if before else []
        if before and early != ReadOptions():
            streams = [ReadRequest([], ReadConfig(), early, self.settings)._read(before._stream)]
        streams += [
            replace(self, config=config, options=options)._only(text)._read(None, paired=True)
            for text in self.inputs
        ]
        if self.options.fields and stack is None:  # so that fields which are left out cannot clash
            wanted = [*self.options.fields, BARE_NAME]
            streams = [
                stream.values(wanted).map(keep_fields(wanted), schema=choose(stream.schema, wanted))
                for stream in streams
            ]
        paired = zip_streams(streams, shortest=shortest, stack=stack)
        if context := self.config.input_context:
            paired = _share(paired, *context)
        return _dataset(self._after(replace(self.options, scalars=False))._read(paired))

    def _only(self, text: str) -> "ReadRequest":
        return replace(self, inputs=[text], options=options_for(text, self.inputs, self.options))

    def _after(self, options: ReadOptions) -> "ReadRequest":
        """The part of this request that applies to records that are already a stream."""
        return ReadRequest(
            [], without_file_fields(self.config), without_file_options(options), self.settings
        )

    def _require_one_stdin(self) -> None:
        if sum(text == "-" or text.endswith("=-") for text in self.inputs) > 1:
            raise UsageError("stdin can be an input only once")

    def _read(self, before: Stream | None, paired: bool = False) -> Stream:
        if not self.inputs and self != self._after(self.options) and before:
            raise UsageError(
                "options for reading files need inputs in their own stage; put them before then"
            )
        with translate_errors():
            return read_stream(
                self.inputs, self.config, self.options, self.settings, before=before, paired=paired
            )


def without_file_fields(config: ReadConfig) -> ReadConfig:
    kept = (
        "enable_ordering_guard",
        "shuffle_reshuffle_each_iteration",
        "num_parallel_calls_for_decode",
        "add_tfds_id",
    )
    return ReadConfig(**{name: getattr(config, name) for name in kept})


def without_file_options(options: ReadOptions) -> ReadOptions:
    return replace(
        options,
        format=None,
        allow_missing=False,
        split=None,
        even_split=None,
        even_split_drop_remainder=False,
    )


def _share(stream: Stream, worker: int, workers: int) -> Stream:
    count = None if stream.count is None else max(0, -((worker - stream.count) // workers))
    return stream.derive(lambda epoch: strided(stream.batches(epoch), worker, workers), count=count)


def _dataset(stream: Stream) -> "Dataset":
    from dscli.api.dataset import Dataset

    return Dataset(stream)
