"""Workers write shards into a hidden folder, and these get their names once all are done."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from dscli.batch.batches import Batches, limited, skipping
from dscli.execution.cluster.dispatcher import Dispatcher
from dscli.execution.cluster.scratch import new_path, writable_store
from dscli.execution.cluster.shard_sizes import lengths_by_size
from dscli.execution.cluster.sizing import MOST_TASKS, ShardRun, divide_shards
from dscli.execution.cluster.worker import Task
from dscli.execution.local import build
from dscli.formats.base import Encoding
from dscli.layouts.destination import Destination, Shard, WrittenFile
from dscli.nodes.shares import of_share
from dscli.nodes.stream import Epoch, Stream
from dscli.plan.plan import Plan
from dscli.runtime.errors import DscliError, StorageError, UsageError
from dscli.runtime.urls import is_url
from dscli.runtime.write_options import WriteOptions
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.schema.settling import needs_profile
from dscli.storage.base import Move
from dscli.storage.commit import Commit
from dscli.storage.permissions import OPEN
from dscli.storage.store import transaction_at
from dscli.writing.publishing import publish, staged_shards
from dscli.writing.sharding import PartWriter, shard_plan
from dscli.writing.writer import (
    checked_destination,
    prepared_destination,
    settled_encoding,
    without_settling,
)


def check_ahead(options: WriteOptions, plan: Plan) -> str | None:
    """A `map` may store all its results while it is built. Gives the folder for those."""
    if options.to_stdout:
        raise UsageError("with --cluster, records never reach this machine; name an output with -o")
    if options.append:
        raise UsageError("--append cannot run on a cluster; write new files, and append those")
    if all(node.operation.name != "map" for node in plan.walk()):
        return None
    stream = build(plan)
    destination = prepared_destination(stream, options, Commit(stream.settings.note))
    return None if destination.in_place else os.path.dirname(destination.path(0, 0, 1))


def write(options: WriteOptions, dispatcher: Dispatcher) -> list[WrittenFile]:
    phases = dispatcher.phases
    commit = Commit(phases.settings.note)
    destination = prepared_destination(phases.last, options, commit)
    if destination.in_place:
        raise UsageError(
            "with --cluster, the output cannot be a device or pipe", file=options.output
        )
    stream, encoding = without_settling(phases.last, destination)
    parents = [os.path.dirname(destination.path(n, 0, 1)) for n in range(len(stream.parts) or 1)]
    each_part = map(destination.permissions, range(len(parents)))
    allowed = next((each for each in each_part if each.model and not each.is_open), OPEN)
    folders = {parent: dispatcher.scratch(parent, allowed) for parent in dict.fromkeys(parents)}
    dispatcher.beside = parents[0]
    phases.rereads = True
    # The few tasks that write few files must not be left to do the last stages' work as well.
    phases.stores_last = lambda: (
        not (options.shard_records or options.shard_size)
        and 2 * (options.shards or 1) <= dispatcher.slots
    )

    if not encoding and needs_profile(stream.schema, destination.limits()):
        counts, profile = dispatcher.counts_and_profile()
    else:
        counts, profile = dispatcher.counts(), EMPTY_PROFILE
    encoding = encoding or settled_encoding(stream, profile, destination)

    output = str(options.output)
    for_workers = replace(options, output=output if is_url(output) else os.path.abspath(output))
    work = partial(_write_shards, for_workers, phases.outward.profile(profile))
    width = len(counts) // len(parents)
    if options.shard_size:
        encoder = partial(_encoded, for_workers, phases.outward.profile(profile))
        own = [folders[parent] for parent in parents]
        plans = lengths_by_size(options.shard_size, counts, own, encoder, dispatcher)
    else:
        totals = (sum(counts[first : first + width]) for first in range(0, len(counts), width))
        plans = [shard_plan(total, options) for total in totals]
    runs = list(_runs_by_part(counts, plans))
    works = (partial(work, folders[parents[part]], run) for part, run in runs)
    size, total = sum(dispatcher.last_sizes()), sum(counts) or 1
    sizes = [size * sum(run.lengths) // total for _, run in runs]
    staged: list[list[Shard]] = [[] for _ in parents]
    for (part, _), shards in zip(runs, dispatcher.perform("write", works, sizes), strict=True):
        staged[part] += shards

    with transaction_at(folders[parents[0]]) as transaction:
        mover = partial(_move, dispatcher)
        written = publish(
            staged, destination, encoding, transaction, commit, mover, stream.documents
        )
    for note in encoding.notes:
        stream.settings.note(note)
    return written


def _runs_by_part(
    counts: Sequence[int], plans: Sequence[Sequence[int]]
) -> Iterator[tuple[int, ShardRun]]:
    """Each part has equally many of the shares, one part after another."""
    width = len(counts) // len(plans)
    for part, first in enumerate(range(0, len(counts), width)):
        own = counts[first : first + width]
        for run in divide_shards(plans[part], own):
            yield (
                part,
                run._replace(shares=range(first + run.shares.start, first + run.shares.stop)),
            )


def _move(dispatcher: Dispatcher, moves: Sequence[Move]) -> None:
    """Workers rename, since a store may have to copy a large object through the caller."""
    groups = [moves[first::MOST_TASKS] for first in range(min(len(moves), MOST_TASKS))]
    try:
        dispatcher.perform(
            "rename", (partial(_publish, each) for each in groups), [0] * len(groups)
        )
    except DscliError:
        dispatcher.end()
        raise


def _publish(moves: Sequence[Move], task: Task) -> None:
    for move in moves:
        task.stop_if_ended()
        writable_store(move.target).publish(move.source, move.target)


def _destination(options: WriteOptions, task: Task) -> Destination:
    return task.once("destination", lambda: checked_destination(task.phases.last, options))


def _encoded(
    options: WriteOptions, profile: Profile, task: Task, stream: Stream
) -> tuple[Stream, Encoding]:
    destination, seen = _destination(options, task), task.phases.inward.profile(profile)
    stream, encoding = without_settling(stream, destination)
    return stream, encoding or settled_encoding(stream, seen, destination)


def _write_shards(
    options: WriteOptions,
    profile: Profile,
    folder: str,
    run: ShardRun,
    task: Task,
) -> list[Shard]:
    """Each shard, and where it waits."""
    phases = task.phases
    destination = _destination(options, task)

    def source(epoch: Epoch) -> Batches:
        for number in run.shares:
            yield from phases.last.batches(of_share(epoch, number))

    own = phases.last.derive(
        lambda epoch: limited(skipping(source(epoch), run.skip), sum(run.lengths))
    )
    own, encoding = _encoded(options, profile, task, own)
    with transaction_at(folder) as transaction, own.map(encoding.convert).open() as batches:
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
