"""Builds the stream of a read. This is the one place where ReadConfig is applied."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from dscli.batch.codec import VALUES
from dscli.kernel import add_tfds_id
from dscli.layouts.slices import DataFile, FileSlice
from dscli.nodes.scan import Scan
from dscli.nodes.stream import LOCAL, Runner, Stream
from dscli.nodes.unions import concatenated, repeated
from dscli.reading.config import ReadConfig
from dscli.reading.fetch import Fetcher
from dscli.reading.input_types import InputType, UnifiedInputs, reshapes, stored_names, unify_inputs
from dscli.reading.locate import locate
from dscli.reading.opening import OpenFile, open_file
from dscli.reading.order import check_order, id_prefixes, slices_of_worker, sort_slices
from dscli.reading.together import require_formats, surveyed
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.runtime.threads import ordered_map
from dscli.runtime.urls import is_url
from dscli.schema.types import BARE_NAME, Type
from dscli.storage.base import PARALLEL_REQUESTS
from dscli.storage.compression import split_suffix
from dscli.storage.shard_names import parse_shard


class Selection(NamedTuple):
    """Which slices this worker reads, which needs no record."""

    every: list[FileSlice]
    own: list[FileSlice]
    ordered: bool


def select_slices(
    inputs: Sequence[str],
    config: ReadConfig,
    options: ReadOptions,
    settings: Settings,
    paired: bool = False,
) -> Selection:
    if config.shuffle_seed is not None and not config.shuffle_files:
        settings.warn("--shuffle-seed has no effect without --shuffle-files")
    if options.ordered:  # before stdin is even looked at
        check_order(config, True, paired, settings)
    slices = sort_slices(locate(inputs, options, settings), config)
    ordered = options.ordered or any(
        each.file.declared and each.file.declared.ordered for each in slices
    )
    check_order(config, ordered, paired, settings)
    return Selection(slices, slices_of_worker(slices, config.input_context), ordered)


class OpenedInputs(NamedTuple):
    """All that a read learns from listings and from the start of each file."""

    selected: Selection
    files: dict[DataFile, OpenFile]

    @property
    def ordered(self) -> bool:
        return self.selected.ordered or any(each.header.ordered for each in self.files.values())


def open_inputs(
    inputs: Sequence[str],
    config: ReadConfig,
    options: ReadOptions,
    settings: Settings,
    paired: bool = False,
) -> OpenedInputs:
    selected = select_slices(inputs, config, options, settings, paired)
    if inputs and not selected.every:
        raise UsageError("--split selects no records")
    # With --worker too it looks at every file, so that all workers agree on the types.
    files = _open_all(selected.every, options, settings)
    require_formats(files.values(), options, settings)
    typed = surveyed(list(files.values()), options, settings)
    return OpenedInputs(selected, dict(zip(files, typed, strict=True)))


def read_stream(
    inputs: Sequence[str],
    config: ReadConfig,
    options: ReadOptions,
    settings: Settings,
    *,
    before: Stream | None = None,
    paired: bool = False,
    fetcher_of: Callable[..., Fetcher] = Fetcher,
    ready: OpenedInputs | None = None,
    runner: Runner = LOCAL,
) -> Stream:
    """The records of `before`, then those of the inputs. `paired` guards an input of `zip`."""
    ready = ready or open_inputs(inputs, config, options, settings, paired)
    selected, files = ready.selected, dict(ready.files)
    kinds = {file: opened.input_type() for file, opened in files.items()}
    earlier = [InputType.of_stream(before)] if before else []
    unified = unify_inputs(
        [*earlier, *(kind for kind, _ in groupby(kinds.values()))], options, settings
    )
    ordered = ready.ordered
    keeps_order = check_order(config, ordered, paired, settings)

    streams = [unified.adapt(before)] if before else []
    if inputs:
        if unified.converters:
            files = {file: opened.unified(unified, options) for file, opened in files.items()}
        streams.append(
            _file_stream(files, selected, unified, config, ordered, settings, fetcher_of, runner)
        )
    stream = concatenated(streams)
    stream = replace(
        unified.finish(stream),
        ordered=(ordered or stream.ordered) and keeps_order,
        guarded=stream.guarded and config.enable_ordering_guard,
        reshuffles=stream.reshuffles and config.shuffle_reshuffle_each_iteration,
        decode_threads=config.num_parallel_calls_for_decode or stream.decode_threads,
    )
    if reshapes(options) or options.fill or options.scalars:
        from dscli.reading.shaping import finish_shaping

        def names() -> Iterator[str]:
            yield from stored_names([*earlier, *kinds.values()])
            yield from (name for opened in files.values() for name in opened.header.left_out)

        stream = finish_shaping(stream, options, names)
    if config.add_tfds_id:
        stream = _with_ids(stream)
    return stream if options.repeat == 1 else repeated(stream, options.repeat)


def _open_all(
    slices: list[FileSlice], options: ReadOptions, settings: Settings
) -> dict[DataFile, OpenFile]:
    files = list(dict.fromkeys(each.file for each in slices))
    threads = PARALLEL_REQUESTS if any(is_url(file.entry.path) for file in files) else 1
    opened = ordered_map(
        lambda file: open_file(file, options, settings), files, threads, purpose="open"
    )
    return dict(zip(files, opened, strict=True))


def _file_stream(
    opened: dict[DataFile, OpenFile],
    selected: Selection,
    types: UnifiedInputs,
    config: ReadConfig,
    ordered: bool,
    settings: Settings,
    fetcher_of: Callable[..., Fetcher],
    runner: Runner,
) -> Stream:
    own = [(opened[each.file], each) for each in selected.own]
    capped = any(each.ends_early for each in selected.every)
    cycle = config.cycle_length(ordered)
    fetcher = fetcher_of(own, config, cycle, capped, settings, types.codec == VALUES)
    counts = [file.count_of(wanted, config.assert_cardinality) for file, wanted in own]
    files = [file for file, _ in own]
    has_records = any(
        count != 0 and not file.header.is_empty for file, count in zip(files, counts, strict=True)
    )
    endless = config.repeat_filenames and has_records
    declared = [each.file.declared for each in selected.every if each.file.declared]
    stream = Stream(
        Scan((), fetcher, len(own), cycle, config.interleave_block_length),
        types.codec,
        types.schema,
        settings,
        runner,
        count=None if endless or None in counts else sum(filter(None, counts)),
        endless=endless,
        live=any(file.source.live for file in files),
        files=tuple(dict.fromkeys(file.info for file in files)),
        steady=fetcher.is_steady,
        runs=None if endless else fetcher.runs(),
        label=_label(opened[selected.every[0].file]),
        dataset=next((each.dataset for each in declared if each.dataset), None),
    )
    return runner.placed(stream)


def _label(opened: OpenFile) -> str:
    if opened.header.label or opened.source.live:
        return opened.header.label or BARE_NAME
    path = opened.file.entry.path
    name = os.path.basename(path.partition("?")[0] if is_url(path) else path)
    shard = parse_shard(name)
    stem = os.path.splitext(split_suffix(shard.set_name if shard else name)[0])[0]
    return os.fsencode(stem).decode(errors="replace")


def _with_ids(stream: Stream) -> Stream:
    prefixes = id_prefixes([file.path for file in stream.files])
    record = stream.schema.as_record()
    if "tfds_id" in record.fields:
        raise TypeConflictError(
            "the records already have this field; leave out --add-tfds-id", field="tfds_id"
        )
    schema = record.with_fields({**record.fields, "tfds_id": Type("string")})
    return stream.values().map(
        add_tfds_id({file.source: prefixes[file.path] for file in stream.files}), schema=schema
    )
