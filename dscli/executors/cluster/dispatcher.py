"""The client's side of a run: it hands out passes over the stream, and sees only summaries."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import accumulate
from typing import Any, TypeVar

from distributed import KilledWorker

from dscli.executors.cluster.connection import LOCAL, connect, result_of
from dscli.executors.cluster.dividing import divide_inputs
from dscli.executors.cluster.exchange import Partition, Scattered, partition_of, scatter
from dscli.executors.cluster.phases import Phases
from dscli.executors.cluster.profiles import joined_profile
from dscli.executors.cluster.remarks import Teller
from dscli.executors.cluster.scratch import scratch_folder
from dscli.executors.cluster.shipping import packed
from dscli.executors.cluster.sizing import Files, partition_count
from dscli.executors.cluster.worker import Order, Outcome, Task, end_run, perform
from dscli.formats.registry import registered
from dscli.reports.count import Count
from dscli.runtime.errors import DscliError, StorageError, UsageError
from dscli.schema.profile import Profile
from dscli.stream.profiling import profile_stream
from dscli.stream.sorting import map_positioned
from dscli.stream.stream import Epoch

Result = TypeVar("Result")
Shares = Sequence[Files | Partition]


class Dispatcher:
    """It connects only once there is work, so that wrong usage is told at once."""

    def __init__(self, address: Any, phases: Phases, stack: ExitStack) -> None:
        self.phases = phases
        self.last_phase = phases.last_phase
        self._address = address
        self._stack = stack
        self._run = os.urandom(8).hex()
        self._passes = 0
        self._folders = stack.enter_context(ExitStack())
        self._pending: list[Any] = []
        self._teller = Teller(phases.settings)

    @cached_property
    def _client(self) -> Any:
        client = self._stack.enter_context(connect(self._address, self.phases.settings))
        self._stack.callback(self.end)
        return client

    def end(self) -> None:
        """Stops all tasks. It comes before files are removed, so that none are written again."""
        client = self._client
        with suppress(Exception):
            if client.status == "running":
                client.cancel(self._pending)
                client.run(end_run, self._run, on_error="ignore")

    @cached_property
    def _order(self) -> Any:
        """A future, so that it is sent once, and can be made again if its worker dies."""
        settings = self.phases.settings
        if self._address == LOCAL:  # the workers share this machine
            settings = replace(
                settings, threads=1, memory=max(1, settings.memory // settings.threads)
            )
        order = partial(
            Order,
            self._run,
            packed(self.phases.plan),
            settings,
            self.phases.fingerprint,
            registered(),
        )
        return self._client.submit(order, key=f"dscli-order-{self._run}")

    @cached_property
    def _slots(self) -> int:
        return int(sum(self._client.nthreads().values())) or 1

    def scratch(self, parent: str) -> str:
        return self._folders.enter_context(scratch_folder(parent))

    def perform(
        self,
        name: str,
        works: Iterable[Callable[[Task], Result]],
        sizes: Sequence[int],
        *,
        searching: bool = False,
    ) -> list[Result]:
        """One pass. If it is `searching`, its tasks together read a whole phase."""
        settings = self.phases.settings
        settings.reporter.expect(sum(sizes))
        self._passes += 1
        outcomes: list[Outcome] = []
        try:
            self._pending = [
                self._client.submit(
                    partial(perform, work),
                    self._order,
                    key=(f"dscli-{name}-{self._run}{self._passes}", number),
                    priority=-number,
                )
                for number, work in enumerate(works)
            ]
            for future, size in zip(self._pending, sizes, strict=True):
                outcomes.append(result_of(future, settings))
                future.release()
                if outcomes[-1].error:
                    break
                settings.reporter.advance(size)
        except KilledWorker:
            raise StorageError(
                "several workers died on one task; give them more memory, or lower --memory"
            ) from None
        except (CancelledError, OSError):
            raise StorageError("the connection to the cluster was lost") from None
        except (ImportError, RuntimeError):  # Dask's own, since a task's errors come as values
            raise UsageError(
                "the scheduler and every worker need this version of dscli installed"
            ) from None
        if outcomes and outcomes[-1].error:
            raise outcomes[-1].error
        self._pending = []
        self._teller.tell([outcome.remarks for outcome in outcomes])
        if searching:
            _require_fields_seen(outcomes)
        return [outcome.result for outcome in outcomes]

    def over_shares(
        self,
        name: str,
        work: Callable[[int, Files | Partition, Task], Result],
        phase: int,
        shares: Shares,
    ) -> list[Result]:
        works = (partial(work, phase, share) for share in shares)
        return self.perform(name, works, [share.size for share in shares], searching=True)

    def counts(self, phase: int, shares: Shares) -> list[int]:
        if phase and len(self.phases.operations[phase]) == 1:
            return [share.records for share in shares if isinstance(share, Partition)]
        return [each.total() for each in self.over_shares("count", count_by_file, phase, shares)]

    def counts_and_profile(self, phase: int, shares: Shares) -> tuple[list[int], Profile]:
        profiles = self.over_shares("profile", _profile, phase, shares)
        whole = self.phases.inward.profile(reduce(joined_profile, profiles))
        return [profile.count for profile in profiles], whole

    def count(self) -> Count:
        by_position: Counter[int] = Counter()
        for counts in self.over_shares("count", count_by_file, self.last_phase, self.last_shares()):
            by_position.update(counts)
        files = [(file.path, by_position[at]) for at, file in enumerate(self.phases.files, 1)]
        return Count(by_position.total(), files, [records for _, records in files])

    def last_shares(self, beside: str | None = None) -> Shares:
        """Carries out the exchanges, with their files in --tmp or else in the folder `beside`."""
        parent = self.phases.settings.tmp or (
            tempfile.gettempdir() if self._address == LOCAL else beside
        )
        if self.last_phase and parent is None:
            raise UsageError(
                f"with --cluster, {self.phases.operations[1][0].name} needs --tmp, "
                "on storage that all workers share"
            )
        shares: Shares = divide_inputs(self.phases, self._slots, self.perform)
        for phase in range(self.last_phase):
            shares = self._exchanged(phase, shares, self.scratch(parent or "."))
        return shares

    def _exchanged(self, phase: int, shares: Shares, folder: str) -> Shares:
        sizes = [share.size for share in shares]
        partitions = partition_count(sum(sizes), len(shares), self._slots)
        positions = accumulate(self.counts(phase, shares), initial=0)
        works = (
            partial(_scatter, phase, share, position, partitions, folder)
            for share, position in zip(shares, positions, strict=False)
        )
        files = self.perform("scatter", works, sizes)
        return [partition_of(number, folder, files) for number in range(partitions)]


def _require_fields_seen(outcomes: list[Outcome]) -> None:
    """Searches are listed from the last stage to the first, and the first to fail counts."""
    for by_share in reversed(list(zip(*(each.unseen for each in outcomes), strict=False))):
        searched: list[dict[str, DscliError]] = [each for each in by_share if each is not None]
        for path, error in searched[0].items() if searched else ():
            if all(path in unseen for unseen in searched):
                raise error


def count_by_file(phase: int, share: Files | Partition, task: Task) -> Counter[int]:
    """By position among the inputs, from 1."""
    counts: Counter[int] = Counter()
    with task.stream(phase, share).open() as batches:
        for rows in batches:
            counts.update(rows.count_by_source())
    return task.phases.outward.counts(counts)


def _profile(phase: int, share: Files | Partition, task: Task) -> Profile:
    return task.phases.outward.profile(profile_stream(task.stream(phase, share), Epoch()))


def _scatter(
    phase: int, share: Files | Partition, position: int, partitions: int, folder: str, task: Task
) -> Scattered:
    phases, batches = task.phases, task.stream(phase, share).batches(Epoch())
    exchange = phases.operations[phase + 1][0]
    keyed = map_positioned(
        lambda rows, at: exchange.add_keys(rows, 0, position + at), batches, phases.settings
    )
    with closing(batches):
        return scatter(keyed, partitions, folder, phases.outward, phases.settings)
