"""Workers write shards into a hidden folder, and these get their names once all are done."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from dscli.executors.cluster.dispatcher import Dispatcher
from dscli.executors.cluster.exchange import Partition
from dscli.executors.cluster.scratch import new_file, writable_store
from dscli.executors.cluster.sizing import MOST_TASKS, Files, ShardRun, divide_shards
from dscli.executors.cluster.worker import Task
from dscli.formats.base import Encoding
from dscli.runtime.errors import DscliError, StorageError, UsageError
from dscli.runtime.signals import uninterrupted
from dscli.runtime.urls import is_url
from dscli.runtime.write_options import WriteOptions
from dscli.schema.profile import Profile
from dscli.schema.settling import needs_profile
from dscli.storage.local import LOCAL
from dscli.storage.store import Output
from dscli.stream.stream import Batches, Epoch, limited, skipping
from dscli.writing.destination import Destination, WrittenFile
from dscli.writing.sharding import ShardFile, shard_lengths
from dscli.writing.writer import checked_destination, settled_encoding, without_settling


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
    stream, encoding = without_settling(dispatcher.phases.last, destination, options)
    parent = os.path.dirname(destination.path(0, 0, 1))
    folder = dispatcher.scratch(parent)

    shares = dispatcher.last_shares(beside=parent)
    profiled = not encoding and needs_profile(stream.schema, destination.target())
    counts, profile = dispatcher.survey(dispatcher.last_phase, shares, profiled=profiled)
    encoding = encoding or settled_encoding(stream, profile, destination, options)

    output = str(options.output)
    for_workers = replace(options, output=output if is_url(output) else os.path.abspath(output))
    work = partial(_write_shards, for_workers, dispatcher.phases.outward.profile(profile), folder)
    runs = list(divide_shards(_lengths(sum(counts), options), counts))
    works = (partial(work, [shares[number] for number in run.shares], run) for run in runs)
    size, total = sum(share.size for share in shares), sum(counts) or 1
    sizes = [size * sum(run.lengths) // total for run in runs]
    staged = [file for files in dispatcher.perform("write", works, sizes) for file in files]

    written = [
        file._replace(path=destination.path(0, number, len(staged)))
        for number, file in enumerate(staged)
    ]
    moves = [(old.path, new.path) for old, new in zip(staged, written, strict=True)]
    metadata = dict(destination.metadata(encoding, [written]))
    replaced = destination.replaced()
    kept = {*metadata, *(file.path for file in written)}
    stale = [path for path in replaced if path not in kept]
    if is_url(folder):
        _commit_remote(moves, set(replaced), stale, metadata, dispatcher)
    else:
        _commit_local(moves, stale, metadata)
    for note in encoding.notes:
        stream.settings.note(note)
    return written


def _lengths(count: int, options: WriteOptions) -> list[int]:
    if most := options.shard_records:
        return [min(most, count - at) for at in range(0, count or 1, most)]
    return shard_lengths(count, options.shards or 1)


def _commit_local(
    moves: list[tuple[str, str]], stale: list[str], metadata: dict[str, bytes]
) -> None:
    transaction = LOCAL.begin()
    try:
        files: dict[str, Output] = {}
        for staged, path in moves:
            files[path] = placeholder = transaction.create(path)
            placeholder.close()
            shutil.move(staged, placeholder.path)
        transaction.commit(files, stale, metadata)
    finally:
        transaction.abort()


def _commit_remote(
    moves: list[tuple[str, str]],
    existing: set[str],
    stale: list[str],
    metadata: dict[str, bytes],
    dispatcher: Dispatcher,
) -> None:
    """Workers rename, since a store may have to copy a large object through the caller."""
    store = writable_store(moves[0][1])
    transaction = store.begin()
    groups = [moves[first::MOST_TASKS] for first in range(min(len(moves), MOST_TASKS))]
    with uninterrupted():
        try:
            dispatcher.perform(
                "rename", (partial(_publish, group) for group in groups), [0] * len(groups)
            )
            transaction.commit({}, stale, metadata)
        except DscliError:
            dispatcher.end()
            transaction.abort()
            with suppress(DscliError):
                store.remove([path for _, path in moves if path not in existing])
            raise


def _publish(moves: list[tuple[str, str]], task: Task) -> None:
    for staged, path in moves:
        task.stop_if_ended()
        writable_store(path).publish(staged, path)


def _write_shards(
    options: WriteOptions,
    profile: Profile,
    folder: str,
    shares: Sequence[Files | Partition],
    run: ShardRun,
    task: Task,
) -> list[WrittenFile]:
    phases = task.phases
    destination = task.once("destination", lambda: checked_destination(phases.last, options))

    def source(epoch: Epoch) -> Batches:
        for share in shares:
            yield from task.stream(phases.last_phase, share).batches(epoch)

    own = phases.last.derive(
        lambda epoch: limited(skipping(source(epoch), run.skip), sum(run.lengths))
    )
    own, encoding = without_settling(own, destination, options)
    encoding = encoding or settled_encoding(
        own, phases.inward.profile(profile), destination, options
    )
    with own.map(encoding.convert).open() as batches:
        return _deal(batches, run.lengths, folder, destination, encoding)


def _deal(
    batches: Batches, lengths: list[int], folder: str, destination: Destination, encoding: Encoding
) -> list[WrittenFile]:
    written, rows = [], None
    for length in lengths:
        with new_file(folder) as (name, output):
            file = ShardFile(output, destination, encoding, length)
            while room := length - file.records:
                if not (rows := rows or next(filter(None, batches), None)):
                    raise StorageError("the inputs changed while they were being read")
                file.write(rows[:room])
                rows = rows[room:]
            file.close()
        written.append(file.written(os.path.join(folder, name)))
    return written
