"""Workers write shards into a hidden folder, and these get their names once all are done."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from dscli.executors.cluster.dispatcher import Dispatcher
from dscli.executors.cluster.exchange import Partition
from dscli.executors.cluster.scratch import new_path, writable_store
from dscli.executors.cluster.sizing import MOST_TASKS, Files, ShardRun, divide_shards
from dscli.executors.cluster.worker import Task
from dscli.layouts.destination import Destination, WrittenFile
from dscli.runtime.errors import DscliError, StorageError, UsageError
from dscli.runtime.signals import uninterrupted
from dscli.runtime.urls import is_url
from dscli.runtime.write_options import WriteOptions
from dscli.schema.profile import EMPTY_PROFILE, Profile
from dscli.schema.settling import needs_profile
from dscli.storage.local import LOCAL
from dscli.storage.store import transaction_at
from dscli.stream.stream import Batches, Epoch, limited, skipping
from dscli.writing.sharding import PartWriter, shard_plan
from dscli.writing.writer import checked_destination, commit, settled_encoding, without_settling


def write(options: WriteOptions, dispatcher: Dispatcher) -> list[WrittenFile]:
    if options.to_stdout:
        raise UsageError("with --cluster, records never reach this machine; name an output with -o")
    if options.shard_size:
        raise UsageError("--shard-size cannot run on a cluster; use --shards or --shard-records")
    destination = checked_destination(dispatcher.phases.last, options)
    if destination.in_place:
        raise UsageError(
            "with --cluster, the output cannot be a device or pipe", file=options.output
        )
    stream, encoding = without_settling(dispatcher.phases.last, destination)
    parent = os.path.dirname(destination.path(0, 0, 1))
    folder = dispatcher.scratch(parent)

    shares = dispatcher.last_shares(beside=parent)
    if not encoding and needs_profile(stream.schema, destination.limits()):
        counts, profile = dispatcher.counts_and_profile(dispatcher.last_phase, shares)
    else:
        counts, profile = dispatcher.counts(dispatcher.last_phase, shares), EMPTY_PROFILE
    encoding = encoding or settled_encoding(stream, profile, destination)

    output = str(options.output)
    for_workers = replace(options, output=output if is_url(output) else os.path.abspath(output))
    work = partial(_write_shards, for_workers, dispatcher.phases.outward.profile(profile), folder)
    runs = list(divide_shards(shard_plan(sum(counts), options), counts))
    works = (partial(work, [shares[number] for number in run.shares], run) for run in runs)
    size, total = sum(share.size for share in shares), sum(counts) or 1
    sizes = [size * sum(run.lengths) // total for run in runs]
    staged = [file for files in dispatcher.perform("write", works, sizes) for file in files]

    publish = partial(_commit_remote, dispatcher, destination) if is_url(folder) else _commit_local
    return commit([staged], publish, destination, encoding, stream.settings)


def _commit_local(
    staged: Mapping[str, str], stale: Sequence[str], last: Mapping[str, bytes]
) -> None:
    transaction = LOCAL.begin()
    try:
        files = {}
        for path, source in staged.items():
            files[path] = placeholder = transaction.create(path)
            placeholder.close()
            shutil.move(source, placeholder.path)
        transaction.commit(files, stale, last)
    finally:
        transaction.abort()


def _commit_remote(
    dispatcher: Dispatcher,
    destination: Destination,
    staged: Mapping[str, str],
    stale: Sequence[str],
    last: Mapping[str, bytes],
) -> None:
    """Workers rename, since a store may have to copy a large object through the caller."""
    moves, existing = list(staged.items()), set(destination.replaced())
    store = writable_store(moves[0][0])
    transaction = store.begin()
    groups = [moves[first::MOST_TASKS] for first in range(min(len(moves), MOST_TASKS))]
    with uninterrupted():
        try:
            dispatcher.perform(
                "rename", (partial(_publish, group) for group in groups), [0] * len(groups)
            )
            transaction.commit({}, stale, last)
        except DscliError:
            dispatcher.end()
            transaction.abort()
            with suppress(DscliError):
                store.remove([path for path in staged if path not in existing])
            raise


def _publish(moves: list[tuple[str, str]], task: Task) -> None:
    for path, staged in moves:
        task.stop_if_ended()
        writable_store(path).publish(staged, path)


def _write_shards(
    options: WriteOptions,
    profile: Profile,
    folder: str,
    shares: Sequence[Files | Partition],
    run: ShardRun,
    task: Task,
) -> list[tuple[WrittenFile, str]]:
    """Each shard, and where it waits."""
    phases = task.phases
    destination = task.once("destination", lambda: checked_destination(phases.last, options))

    def source(epoch: Epoch) -> Batches:
        for share in shares:
            yield from task.stream(phases.last_phase, share).batches(epoch)

    own = phases.last.derive(
        lambda epoch: limited(skipping(source(epoch), run.skip), sum(run.lengths))
    )
    own, encoding = without_settling(own, destination)
    encoding = encoding or settled_encoding(own, phases.inward.profile(profile), destination)
    paths = [new_path(folder) for _ in run.lengths]
    with transaction_at(folder) as transaction, own.map(encoding.convert).open() as batches:
        writer = PartWriter(
            run.lengths,
            lambda number, total: transaction.create(paths[number]),
            destination,
            encoding,
            own.settings,
        )
        for rows in batches:
            writer.write(rows)
        files, outputs = zip(*writer.finish(), strict=True)
        if [file.records for file in files] != run.lengths:
            raise StorageError("the inputs changed while they were being read")
        transaction.commit(dict(zip(paths, outputs, strict=True)), (), {})
    return list(zip(files, paths, strict=True))
