"""What runs in a worker process, around every task."""

import asyncio
import os
import shutil
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import cloudpickle
from distributed import get_worker

from dscli.execution.cluster.phases import Phases
from dscli.execution.cluster.remarks import Collector, Remarks
from dscli.execution.cluster.shipping import Arrival, unpacked
from dscli.formats.registry import register
from dscli.nodes.fields import FieldSearch
from dscli.plan.plan import Plan
from dscli.runtime.errors import DscliError, StorageError, TypeConflictError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import Settings, usable_cores

Result = TypeVar("Result")
_SHARED_ADVICE = "every worker needs the same dscli, and the inputs under the same absolute names"


class Order(NamedTuple):
    """All that the tasks of one run share."""

    run: str
    plan: bytes
    """As `shipping.packed` made it."""
    settings: Settings
    fingerprint: str
    formats: tuple[Any, ...]
    """Those that the client registered at run time."""


class Outcome(NamedTuple):
    result: Any
    error: Exception | None
    remarks: Remarks
    unseen: list[dict[str, DscliError] | None]
    """For each search for fields, those that were not found; None if it saw no record."""


class _Run:
    def __init__(self) -> None:
        self.warnings: dict[str, None] = {}
        self.notes: dict[str, None] = {}
        self.copies: dict[str, str] = {}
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
            made: Result = self._run.kept[name]
            return made

    @property
    def plan(self) -> Plan:
        return self.phases.plan

    @property
    def phases(self) -> Phases:
        return self.once("phases", self._build)

    def _build(self) -> Phases:
        try:
            phases = Phases(self._unpacked_plan())
        except DscliError as error:
            error.cause += f" (on a worker: {_SHARED_ADVICE})"
            raise
        if phases.fingerprint != self._order.fingerprint:
            raise StorageError(f"a worker sees other inputs than the client; {_SHARED_ADVICE}")
        self._run.warnings.clear()  # the client has given these
        return phases

    def _unpacked_plan(self) -> Plan:
        for added in self._order.formats:
            register(added)
        run, given, tmp = self._run, self._order.settings, get_worker().local_directory
        threads, folder = min(given.threads, usable_cores()), _copies_of(self._order.run, tmp)
        for_stages, for_files = Collector(run.warnings, {}), Collector(run.warnings, run.notes)
        arrival = Arrival(
            partial(replace, threads=threads, memory=given.memory, tmp=tmp, reporter=for_stages),
            partial(replace, reporter=for_files),
            folder,
            run.copies,
        )
        try:
            return unpacked(self._order.plan, arrival)
        except (ImportError, AttributeError, TypeError) as error:
            raise UsageError(f"the plan cannot be loaded: {error}") from None

    def stop_if_ended(self) -> None:
        if self._order.run in _ended:
            raise StorageError("the run has ended")


def _copies_of(run: str, local_directory: str) -> str:
    return os.path.join(local_directory, f"dscli-{run}")


def perform(work: Callable[[Task], Any], order: Order) -> Outcome:
    """Errors go back as values, so that the client can raise the first in stream order."""
    sys.setrecursionlimit(max(4000, sys.getrecursionlimit()))  # types may nest 256 deep
    with _lock:
        if order.run in _ended:
            return Outcome(None, StorageError("the run has ended"), Remarks(), [])
        run = _runs.setdefault(order.run, _Run())
        _active[order.run] += 1
    try:
        task = Task(order, run)
        with translate_errors():
            result = work(task)
            unseen = list(map(_unseen, task.searches))
        remarks = Remarks(list(run.warnings), list(run.notes))
        return Outcome(result, None, remarks, unseen)
    except (Exception, SystemExit) as error:
        return Outcome(None, _for_the_client(error, run.copies), Remarks(), [])
    finally:
        with _lock:
            _active[order.run] -= 1


def _for_the_client(error: BaseException, copies: dict[str, str]) -> Exception:
    if isinstance(error, DscliError):
        for path, name in copies.items():
            error.cause = error.cause.replace(path, name)
            error.traceback = error.traceback.replace(path, name)
        if isinstance(error.__cause__, FileNotFoundError):
            error.cause += f" (on a worker: {_SHARED_ADVICE})"
        return error
    with suppress(Exception):  # a user's own may not survive pickling
        if isinstance(error, Exception) and cloudpickle.loads(cloudpickle.dumps(error)):
            return error
    return TypeConflictError(f"the function raised {type(error).__name__}: {error}")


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


async def end_run(run: str, dask_worker: Any) -> None:
    """Returns once no task of the run can write any more."""
    with _lock:
        _ended.add(run)
        _runs.pop(run, None)
    while _active[run]:
        await asyncio.sleep(0.02)
    del _active[run]
    shutil.rmtree(_copies_of(run, dask_worker.local_directory), ignore_errors=True)
