"""What runs in a worker process, around every task."""

import asyncio
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from distributed import get_worker

from dscli.executors.cluster.exchange import Partition
from dscli.executors.cluster.phases import Phases
from dscli.executors.cluster.sizing import Files
from dscli.formats.registry import register
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.runtime.errors import DscliError, StorageError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import Reporter, Settings, usable_cores
from dscli.stream.fields import FieldSearch
from dscli.stream.stream import Batches, Epoch, Share, Stream

Result = TypeVar("Result")
_SHARED_ADVICE = "every worker needs the same dscli, and the inputs under the same absolute names"


class Order(NamedTuple):
    """All that the tasks of one run share."""

    run: str
    plan: Plan
    settings: Settings
    fingerprint: str
    formats: tuple[Any, ...]
    """Those that the client registered at run time."""


class Outcome(NamedTuple):
    result: Any
    error: Exception | None
    warnings: list[str]
    unseen: list[dict[str, DscliError] | None]
    """For each search for fields, those that were not found; None if it saw no record."""


class _Warnings(Reporter):
    def __init__(self) -> None:
        self.messages: list[str] = []

    def warn(self, message: str) -> None:
        self.messages.append(message)

    def note(self, message: str) -> None:
        """The client builds the same stream, and makes the same notes."""


class _Run:
    def __init__(self) -> None:
        self.warnings = _Warnings()
        self.kept: dict[str, Any] = {}
        self.lock = threading.RLock()


_runs: dict[str, _Run] = {}
_active: Counter[str] = Counter()
_ended: set[str] = set()
_lock = threading.Lock()


class Task:
    """A task's view of its run."""

    def __init__(self, order: Order, run: _Run) -> None:
        self._order = order
        self._run = run
        self.searches: list[FieldSearch] = []

    def once(self, name: str, make: Callable[[], Result]) -> Result:
        """Made by the first of the run's tasks on this worker."""
        with self._run.lock:
            if name not in self._run.kept:
                self._run.kept[name] = make()
            kept: Result = self._run.kept[name]
            return kept

    @property
    def phases(self) -> Phases:
        return self.once("phases", self._build)

    def _build(self) -> Phases:
        for added in self._order.formats:
            register(added)
        given = self._order.settings
        threads = min(given.threads, usable_cores())
        settings = replace(
            given, threads=threads, tmp=get_worker().local_directory, reporter=self._run.warnings
        )

        def with_settings(plan: Plan) -> Plan:
            if isinstance(plan.operation, Read):
                return replace(plan, operation=replace(plan.operation, settings=settings))
            return plan

        try:
            phases = Phases(self._order.plan.rewritten(with_settings))
        except DscliError as error:
            error.cause += f" (on a worker: {_SHARED_ADVICE})"
            raise
        if phases.fingerprint != self._order.fingerprint:
            raise StorageError(f"a worker sees other inputs than the client; {_SHARED_ADVICE}")
        self._run.warnings.messages.clear()  # the client has given these
        return phases

    def stream(self, phase: int, share: Files | Partition) -> Stream:
        """One share of the stream at the end of a phase."""
        whole = self.phases.stream(phase, None if isinstance(share, Files) else share)
        start, stop = (share.start, share.stop) if isinstance(share, Files) else (0, None)

        def source(epoch: Epoch) -> Batches:
            with closing(whole.batches(Epoch(share=Share(start, stop, self.searches)))) as batches:
                for rows in batches:
                    self.stop_if_ended()
                    yield rows

        return whole.derive(source)

    def stop_if_ended(self) -> None:
        if self._order.run in _ended:
            raise StorageError("the run has ended")


def perform(work: Callable[[Task], Any], order: Order) -> Outcome:
    """Errors go back as values, so that the client can raise the first in stream order."""
    sys.setrecursionlimit(max(4000, sys.getrecursionlimit()))  # types may nest 256 deep
    with _lock:
        if order.run in _ended:
            return Outcome(None, StorageError("the run has ended"), [], [])
        run = _runs.setdefault(order.run, _Run())
        _active[order.run] += 1
    try:
        task = Task(order, run)
        with translate_errors():
            result = work(task)
            unseen = list(map(_unseen, task.searches))
        return Outcome(result, None, list(dict.fromkeys(run.warnings.messages)), unseen)
    except Exception as error:
        return Outcome(None, error, [], [])
    finally:
        with _lock:
            _active[order.run] -= 1


def _unseen(search: FieldSearch) -> dict[str, DscliError] | None:
    found: dict[str, DscliError] = {}
    for path in search.missing:
        alone = copy(search)
        alone.missing = [path]
        try:
            alone.conclude()
            return None
        except UsageError as error:
            found[path] = error
    return found


async def end_run(run: str) -> None:
    """Returns once no task of the run can write any more."""
    with _lock:
        _ended.add(run)
        _runs.pop(run, None)
    while _active[run]:
        await asyncio.sleep(0.02)
    del _active[run]
