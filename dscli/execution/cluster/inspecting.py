"""`inspect`: one pass counts and profiles, and a second fetches the records that were drawn."""

from bisect import bisect_right
from collections import Counter
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from dscli.execution.cluster.dispatcher import Dispatcher
from dscli.execution.cluster.profiles import joined_profile
from dscli.execution.cluster.worker import Task
from dscli.kernel import unpack_rows
from dscli.nodes.shares import of_share
from dscli.nodes.stream import Epoch
from dscli.reports.inspect.sampling import (
    SHOWN_RECORDS,
    DrawnRecord,
    Sample,
    drawn_positions,
    take_sample,
)
from dscli.reports.statistics.gathering import Gatherer
from dscli.runtime.errors import StorageError
from dscli.schema.profile import EMPTY_PROFILE, Profile


class _Found(NamedTuple):
    profile: Profile
    row_bytes: int
    by_source: Counter[int]
    statistics: bytes


def sample(gatherer: Gatherer | None, dispatcher: Dispatcher) -> Sample:
    phases, profile, row_bytes, by_source = dispatcher.phases, EMPTY_PROFILE, 0, Counter[int]()
    phases.rereads = True
    sizes, counts = dispatcher.last_sizes(), list[int]()

    def add(found: _Found) -> _Found:
        nonlocal profile, row_bytes
        profile, row_bytes = joined_profile(profile, found.profile), row_bytes + found.row_bytes
        by_source.update(found.by_source)
        counts.append(found.profile.count)
        if gatherer:
            gatherer.merge(found.statistics)
        return found._replace(profile=EMPTY_PROFILE, statistics=b"")

    dispatcher.over_shares("inspect", partial(_survey, gatherer is not None), sizes, take=add)
    drawn, first = drawn_positions(profile.count, row_bytes), range(SHOWN_RECORDS)[: profile.count]
    positions, starts = sorted({*first, *drawn}), [0, *accumulate(counts)]
    wanted: dict[int, list[int]] = {}
    for position in positions:
        share = bisect_right(starts, position) - 1
        wanted.setdefault(share, []).append(position - starts[share])
    works = [partial(_fetch, share, own) for share, own in wanted.items()]
    fetched = dispatcher.perform("draw", works, [sizes[share] for share in wanted])
    inward = phases.inward
    rows = (unpack_rows(inward.packed_rows(memoryview(each))) for own in fetched for each in own)
    records = dict(zip(positions, rows, strict=True))
    return Sample(
        inward.profile(profile),
        None,
        row_bytes,
        inward.counts(by_source),
        [records[position] for position in first],
        [DrawnRecord(position, records[position]) for position in drawn],
    )


def _survey(gathers: bool, epoch: Epoch, task: Task) -> _Found:
    stream, outward = task.phases.last, task.phases.outward
    gatherer = Gatherer(stream) if gathers else None
    own = take_sample(stream, True, gatherer.observe if gatherer else None, epoch)
    saved = gatherer.saved() if gatherer else b""
    return _Found(outward.profile(own.profile), own.row_bytes, outward.counts(own.by_source), saved)


def _fetch(share: int, positions: list[int], task: Task) -> list[bytearray]:
    found: list[bytearray] = []
    with task.phases.last.open(of_share(Epoch(), share)) as batches:
        start = 0
        for rows in batches:
            while (at := positions[len(found)] - start) < len(rows):
                found.append(task.phases.outward.packed_rows(rows[at : at + 1].packed()))
                if len(found) == len(positions):
                    return found
            start += len(rows)
    raise StorageError("the inputs changed while they were being read")
