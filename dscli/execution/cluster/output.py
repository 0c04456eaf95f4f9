"""Workers write shards into a hidden folder, and these get their names once all are done."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

from dscli.batch.batches import MixedBatches, limited, skipping
from dscli.execution.cluster.passes import Passes, offering
from dscli.execution.cluster.runner import ClusterRunner
from dscli.execution.cluster.scratch import new_path
from dscli.execution.cluster.shard_sizes import lengths_by_size
from dscli.execution.cluster.sizing import MOST_TASKS, ShardRun, divide_shards
from dscli.formats.base import Encoding
from dscli.kernel import Rows, count_parts, join_rows, key_by_numbers
from dscli.layouts.destination import Destination, Shard, WrittenFile
from dscli.nodes.aggregate import aggregate
from dscli.nodes.exchange import broadcast, by, exchanged
from dscli.nodes.positions import Positions
from dscli.nodes.profiling import profile_stream, with_json_closed
from dscli.nodes.stream import Node, Stream, Task
from dscli.plan.optimizer import Write
from dscli.runtime.errors import DscliError, StorageError, UsageError
from dscli.runtime.urls import is_url
from dscli.runtime.write_options import WriteOptions
from dscli.schema.joining import joined_profile
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.schema.settling import needs_profile
from dscli.storage.base import Move
from dscli.storage.commit import Commit
from dscli.storage.permissions import OPEN
from dscli.storage.remote_commit import writable_store
from dscli.storage.store import transaction_at
from dscli.writing.publishing import publish, staged_shards
from dscli.writing.sharding import PartWriter, shard_plan
from dscli.writing.writer import (
    checked_destination,
    encoded,
    prepared_destination,
    settled_encoding,
    without_settling,
)


def checked_ahead(options: WriteOptions) -> str:
    """Gives the folder for what is stored while the plan is lowered."""
    if options.to_stdout:
        raise UsageError("with --cluster, records never reach this machine; name an output with -o")
    if options.append:
        raise UsageError("--append cannot run on a cluster; write new files, and append those")
    return os.path.dirname(str(options.output).partition("{split}")[0])


def _to_write(is_stored: bool, stream: Stream) -> Write:
    """It `needs` the positions of what is written, and the stream's profile in its own order."""

    def by_part(rows: Rows) -> Rows:
        return join_rows(
            key_by_numbers(rows.of_part(part), part.to_bytes(8, "little") * count)
            for part, count in count_parts(rows).items()
        )

    if stream.parts:  # each part gets as many partitions as the stream has
        written = exchanged(stream.map(by_part), by("part", stream), strips=True)
    else:
        stream = written = broadcast(stream) if is_stored else stream
    profiles = aggregate([with_json_closed(stream)], _profile, list, on_demand=True)
    return Write((written,), needs=(replace(Positions.of(written), on_demand=True), profiles))


def _profile(task: Task, stream: Stream) -> Profile:
    return profile_stream(stream, task)


def write(built: Stream, options: WriteOptions, runner: ClusterRunner) -> list[WrittenFile]:
    client, commit = runner.client, Commit(built.settings.note)
    if (destination := prepared_destination(built, options, commit)).in_place:
        cause = "with --cluster, the output cannot be a device or pipe"
        raise UsageError(cause, file=options.output)
    stream, encoding = without_settling(built, destination)
    parents = [os.path.dirname(destination.path(n, 0, 1)) for n in range(len(stream.parts) or 1)]
    each_part = map(destination.permissions, range(len(parents)))
    allowed = next((each for each in each_part if each.model and not each.is_open), OPEN)
    folders = {parent: client.scratch(parent, allowed) for parent in dict.fromkeys(parents)}
    client.beside = parents[0]
    # The few tasks that write few files must not be left to do the last stages' work as well.
    is_stored = (
        bool(runner.plans[0].inputs)
        and not (options.shard_records or options.shard_size)
        and 2 * (options.shards or 1) <= client.slots
    )
    root = runner.lower_goal("write", partial(_to_write, is_stored))
    positions, profiles = list[Any](root.needs)
    (division := runner.division(root)).prepare(0)

    profile, counts = EMPTY_PROFILE, []
    if not encoding and needs_profile(stream.schema, destination.limits()):
        profile = reduce(joined_profile, profiles.value())
        counts = [] if stream.parts else [each.count for each in profiles.value()]
    counts = counts or [stop - start for start, stop in pairwise(positions.value())]
    encoding = encoding or settled_encoding(stream, profile, destination)

    output = str(options.output)
    for_workers = replace(options, output=output if is_url(output) else os.path.abspath(output))
    encoder, width = partial(_encoded, for_workers, profile), len(counts) // len(parents)
    if options.shard_size:
        own = [folders[parent] for parent in parents]
        plans = lengths_by_size(options.shard_size, counts, own, encoder, runner, root)
    else:
        totals = (sum(counts[first : first + width]) for first in range(0, len(counts), width))
        plans = [shard_plan(total, options) for total in totals]
    runs = list(_runs_by_part(counts, plans))
    job = partial(_write_shards, for_workers, profile)
    jobs = ((partial(job, folders[parents[part]], run), offering()) for part, run in runs)
    size, total = sum(division.sizes(0)), sum(counts) or 1
    sizes = [size * sum(run.lengths) // total for _, run in runs]
    staged: list[list[Shard]] = [[] for _ in parents]
    for (part, _), shards in zip(runs, runner.perform("write", root, jobs, sizes), strict=True):
        staged[part] += shards

    with transaction_at(folders[parents[0]]) as transaction:
        mover = partial(_move, runner, root)
        written = publish(
            staged, destination, encoding, transaction, commit, mover, stream.documents
        )
    for note in encoding.notes:
        stream.settings.note(note)
    return written


def _runs_by_part(
    counts: Sequence[int], plans: Sequence[Sequence[int]]
) -> Iterator[tuple[int, ShardRun]]:
    """Each part has equally many of the partitions, one part after another."""
    width = len(counts) // len(plans)
    for part, first in enumerate(range(0, len(counts), width)):
        own = counts[first : first + width]
        for run in divide_shards(plans[part], own):
            partitions = range(first + run.partitions.start, first + run.partitions.stop)
            yield part, run._replace(partitions=partitions)


def _move(runner: Passes, root: Node, moves: Sequence[Move]) -> None:
    """Workers rename, since a store may have to copy a large object through the caller."""
    groups = [moves[first::MOST_TASKS] for first in range(min(len(moves), MOST_TASKS))]
    try:
        jobs = ((partial(_publish, each), Task()) for each in groups)
        runner.perform("rename", root, jobs, [0] * len(groups))
    except DscliError:
        runner.client.end()
        raise


def _publish(moves: Sequence[Move], runner: ClusterRunner, root: Node, task: Task) -> None:
    for move in moves:
        runner.interrupt()
        writable_store(move.target).publish(move.source, move.target)


def _destination(options: WriteOptions, runner: Passes, root: Node) -> Destination:
    return runner.once("destination", lambda: checked_destination(root.inputs[0], options))


def _encoded(
    options: WriteOptions, profile: Profile, runner: Passes, root: Node, stream: Stream
) -> tuple[Stream, Encoding]:
    destination = _destination(options, runner, root)
    stream, encoding = without_settling(stream, destination)
    encoding = encoding or settled_encoding(stream, profile, destination)
    return encoded(stream, encoding), encoding


def _write_shards(
    options: WriteOptions,
    profile: Profile,
    folder: str,
    run: ShardRun,
    runner: Passes,
    root: Node,
    task: Task,
) -> list[Shard]:
    """Each shard, and where it waits."""
    stream, destination = root.inputs[0], _destination(options, runner, root)

    def partitions() -> MixedBatches:
        for number in run.partitions:
            yield from stream.mixed_batches(task._replace(partition=number))

    own = stream.with_source(lambda _: limited(skipping(partitions(), run.skip), sum(run.lengths)))
    own, encoding = _encoded(options, profile, runner, root, own)
    with transaction_at(folder) as transaction, closing(own.mixed_batches(Task())) as batches:
        writer = PartWriter(
            run.lengths,
            lambda number, total: transaction.create(new_path(folder)),
            destination,
            encoding,
            own.settings,
            run.first_record,
        )
        for rows in batches:
            writer.write(rows)
        staged = staged_shards(writer.finish(), transaction)
        if sum(file.records for file, _ in staged) != sum(run.lengths):
            raise StorageError("the inputs changed while they were being read")
        transaction.keep()
    return staged
