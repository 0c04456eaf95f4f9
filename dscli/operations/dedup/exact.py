"""Keeps the first record of each key: by a table of the keys, or beyond memory by sorting them."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

from dscli.batch.batches import MixedBatches, until_empty
from dscli.batch.columns import as_rows
from dscli.batch.keyed import keys_in, without_keys
from dscli.batch.spool import RowSpool
from dscli.batch.steps import chosen
from dscli.kernel import Deduplicator, release_freed_memory, rows_without, take_rows
from dscli.nodes.exchange import adaptive, by, exchanged, run_here
from dscli.nodes.key_kinds import unambiguous
from dscli.nodes.keys import whole_key, with_keys
from dscli.nodes.store import rest_of, stored
from dscli.nodes.stream import Paths, Stream, Task
from dscli.nodes.unions import concatenated


def first_of_each_key(stream: Stream, paths: Sequence[str]) -> Stream:
    forms = partial(_by_sorting, paths), partial(_in_memory, paths)
    return adaptive([stream], *forms, Paths(paths or None, passes_on=True))


def _in_memory(paths: Sequence[str], task: Task, stream: Stream) -> MixedBatches:
    first, keyed = Deduplicator(), unambiguous(with_keys(stream, whole_key(paths), paths), paths)
    with closing(keyed.mixed_batches(task)) as batches:
        for batch in batches:
            new = chosen(batch, first.keep_new(keys_in(batch)))
            if task.drop:
                task.drop(rows_without(as_rows(without_keys(batch)), as_rows(new)), _reason(paths))
            # An endless stream may have nothing new to give, and must not be waited for.
            if new or not batch or stream.endless:
                yield new
            if first.held > stream.settings.memory:
                break
        else:
            return
        stream.require_finite("dedup, once its keys outgrow --memory,")
        with closing(RowSpool(stream.settings)) as seen:
            seen.append_run(until_empty(first.take_seen))
            release_freed_memory()
            rest = stored(rest_of(stream, map(without_keys, batches)))
            yield from run_here(_by_sorting(paths, rest, rest_of(stream, seen.read())), task)


def _by_sorting(paths: Sequence[str], stream: Stream, *seen: Stream) -> Stream:
    """Each key's first position leads its run, unless the key was `seen` before."""
    from dscli.nodes.marks import marked, numbered_keys

    keyed = unambiguous(with_keys(stream, whole_key(paths), paths), paths)
    numbered = concatenated([*seen, numbered_keys(keyed, None, 0)])
    by_key = exchanged(numbered, by("hash", numbered), sorts_at_once=2)

    def firsts(task: Task, by_key: Stream) -> MixedBatches:
        yield from filter(None, map(Deduplicator().keep_sorted, by_key.batches(task)))

    marks = by_key.per_partition(firsts)
    return marked(
        stream, None, marks, lambda rows, own, _: take_rows(rows, own.data).copy(), _reason(paths)
    )


def _reason(paths: Sequence[str]) -> str:
    return f"an earlier record has the same {', '.join(paths) or 'values'}"
