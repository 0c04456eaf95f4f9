"""The client's side of a run: it hands out passes over the stream, and sees only summaries."""

import os
import pickle
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Any, TypeVar

import dask
from distributed import KilledWorker

from dscli.execution.cluster.connection import LOCAL, connect, result_of
from dscli.execution.cluster.dividing import divide_inputs
from dscli.execution.cluster.phases import Phases
from dscli.execution.cluster.profiles import joined_profile
from dscli.execution.cluster.remarks import Teller
from dscli.execution.cluster.scratch import scratch_folder
from dscli.execution.cluster.shipping import packed
from dscli.execution.cluster.sizing import Files
from dscli.execution.cluster.steps import Step
from dscli.execution.cluster.worker import Order, Outcome, Task, end_run, perform
from dscli.formats.registry import registered
from dscli.nodes.profiling import profile_stream, with_json_closed
from dscli.nodes.shares import shares_of
from dscli.nodes.stream import Epoch, Share
from dscli.operations.read import Read
from dscli.reports.count import Count
from dscli.runtime.errors import DscliError, StorageError, UsageError
from dscli.schema.profile import Profile
from dscli.storage.permissions import OPEN, Permissions

Result = TypeVar("Result")


class Dispatcher:
    """It connects only once there is work, so that wrong usage is told at once."""

    def __init__(self, address: Any, phases: Phases, stack: ExitStack) -> None:
        self.phases = phases
        self.beside: str | None = None
        """The output's folder, which takes the temporary files if there is no --tmp."""
        self._steps = phases.steps
        self._totals: dict[int, dict[int, Any]] = defaultdict(dict)
        self._values: list[Any] = []
        self._sent: set[int] = set()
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
    def slots(self) -> int:
        return int(sum(self._client.nthreads().values())) or 1

    def scratch(self, parent: str, permissions: Permissions = OPEN) -> str:
        permissions = permissions._replace(readers=self.phases.sources.readers)
        return self._folders.enter_context(scratch_folder(parent, permissions))

    def folder(self, stage: str) -> str:
        return self.scratch(self._parent(stage))

    def can_store(self) -> bool:
        return bool(self.phases.settings.tmp) or self._address == LOCAL or self.beside is not None

    def divide(self, read: Read, epoch: int) -> list[Files]:
        return divide_inputs(self.phases.plan, read, epoch, self.slots, self.perform)

    def _parent(self, stage: str) -> str:
        parent = self.phases.settings.tmp or (
            tempfile.gettempdir() if self._address == LOCAL else self.beside
        )
        if parent is None:
            raise UsageError(
                f"with --cluster, {stage} needs --tmp, on storage that all workers share"
            )
        return parent or "."

    def _sent_values(self) -> list[Any]:
        """Futures like the order, so that a worker fetches each value once."""
        values = self._steps.values
        if new := {n: pickle.dumps(values[n]) for n in values.keys() - self._sent}:
            self._sent.update(new)
            key = f"dscli-values-{self._run}{self._passes}"
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                self._values.append(self._client.submit(partial(dict, new), key=key))
        return self._values

    def perform(
        self,
        name: str,
        works: Iterable[Callable[[Task], Result]],
        sizes: Sequence[int],
        *,
        searching: bool = False,
        take: Callable[[Result], Result] = lambda result: result,
    ) -> list[Result]:
        """One pass. If it is `searching`, its tasks together read a whole stream."""
        settings = self.phases.settings
        settings.reporter.expect(sum(sizes))
        self._passes += 1
        outcomes: list[Outcome] = []
        try:
            values = self._sent_values()
            self._pending = [
                self._client.submit(
                    partial(_informed, work),
                    self._order,
                    *values,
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
                outcomes[-1] = outcomes[-1]._replace(result=take(outcomes[-1].result))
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
        work: Callable[[Epoch, Task], Result],
        sizes: Sequence[int],
        take: Callable[[Result], Result] = lambda result: result,
    ) -> list[Result]:
        """A pass with a task for each share. It concludes the totals that it completes.

        `take` sees each result in turn, and gives what is worth keeping of it.
        """
        works = (partial(_on_share, work, number) for number in range(len(sizes)))
        results = self.perform(
            name, works, sizes, searching=True, take=lambda both: (take(both[0]), both[1])
        )
        for (number, share), found in (each for _, totals in results for each in totals.items()):
            self._totals[number][share] = found
        for number, by_share in sorted(self._totals.items()):
            step = self._steps.declared[number]
            if number not in self._steps.values and len(by_share) == len(_sizes(step)):
                self._steps.values[number] = step.conclude([by_share[n] for n in sorted(by_share)])
        return [result for result, _ in results]

    def prepare(self, last: int) -> None:
        steps = self._steps
        for step in steps.declared:
            if step.name == "folder" and not step.conditions:  # a lack is told before any work
                self._parent(step.stage)
        for number, step in enumerate(steps.declared[: last + 1]):
            if number in steps.values or (step.shares and not step.work):
                continue
            if not all(condition() for condition in step.conditions):
                steps.values[number] = None
                continue
            work = partial(_do_step, number)
            found = self.over_shares(step.name, work, _sizes(step)) if step.work else []
            steps.values[number] = value = step.conclude(found)
            if step.then and value is not None:
                step.then(value)

    def last_sizes(self) -> Sequence[int]:
        """Has every step done, after which any share of the last stream can be read."""
        last = self.phases.last
        self.prepare(len(self._steps.declared))
        return shares_of(last).sizes()

    def counts(self) -> Sequence[int]:
        sizes, known = self.last_sizes(), self.phases.last.share_counts
        return (known and known()) or [
            each.total() for each in self.over_shares("count", _count_by_file, sizes)
        ]

    def counts_and_profile(self) -> tuple[Sequence[int], Profile]:
        self.last_sizes()
        profiles = self.over_shares("profile", _profile, shares_of(self.phases.profiled).sizes())
        whole = self.phases.inward.profile(reduce(joined_profile, profiles))
        counts = self.counts() if self.phases.last.parts else [each.count for each in profiles]
        return counts, whole

    def count(self) -> Count:
        by_position: Counter[int] = Counter()
        for counts in self.over_shares("count", _count_by_file, self.last_sizes()):
            by_position.update(counts)
        by_source = self.phases.inward.counts(by_position)
        files = [(file.path, by_source[file.source]) for file in dict.fromkeys(self.phases.files)]
        return Count(by_position.total(), files, [records for _, records in files])


def _sizes(step: Step) -> Sequence[int]:
    assert step.shares
    return step.shares.sizes()


def _require_fields_seen(outcomes: list[Outcome]) -> None:
    """Searches are listed from the last stage to the first, and the first to fail counts."""
    for by_share in reversed(list(zip(*(each.unseen for each in outcomes), strict=False))):
        searched: list[dict[str, DscliError]] = [each for each in by_share if each is not None]
        for path, error in searched[0].items() if searched else ():
            if all(path in unseen for unseen in searched):
                raise error


def _informed(work: Callable[[Task], Any], order: Order, *values: dict[int, bytes]) -> Outcome:
    def informed(task: Task) -> Any:
        task.phases.steps.interrupt = task.stop_if_ended
        task.phases.receive([each for sent in values for each in sent.items()])
        return work(task)

    return perform(informed, order)


def _on_share(
    work: Callable[[Epoch, Task], Result], number: int, task: Task
) -> tuple[Result, dict[tuple[int, int], Any]]:
    share = Share(0, None, task.searches, number, {})
    return work(Epoch(share=share), task), share.totals


def _do_step(number: int, epoch: Epoch, task: Task) -> Any:
    work = task.phases.step(number).work
    assert work
    return work(epoch)


def _count_by_file(epoch: Epoch, task: Task) -> Counter[int]:
    """By position among the inputs, from 1."""
    counts: Counter[int] = Counter()
    with task.phases.last.open(epoch) as batches:
        for rows in batches:
            counts.update(rows.count_by_source())
    return task.phases.outward.counts(counts)


def _profile(epoch: Epoch, task: Task) -> Profile:
    profile = profile_stream(with_json_closed(task.phases.profiled), epoch)
    return task.phases.outward.profile(profile)
