"""What runs in a worker process, around every task."""

import asyncio
import os
import pickle
import shutil
import sys
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
from distributed import get_worker

from dscli.execution.cluster.runner import ClusterRunner
from dscli.execution.dask.remarks import Collector, Remarks
from dscli.execution.dask.shipping import Arrival, fingerprint, unpacked
from dscli.formats.registry import register
from dscli.kernel import keep_freed_memory
from dscli.runtime.errors import DscliError, StorageError, TypeConflictError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.runtime.settings import Settings, usable_cores

_SHARED_ADVICE = "every worker needs the same dscli, and the inputs under the same absolute names"


class Order(NamedTuple):
    """All that the tasks of one run share."""

    run: str
    plans: bytes
    """As `shipping.packed` made them."""
    settings: Settings
    fingerprint: str
    formats: tuple[Any, ...]
    """Those that the client registered at run time."""


class Outcome(NamedTuple):
    result: Any
    error: Exception | None
    remarks: Remarks


class _Run:
    """What the tasks of one run share on a worker."""

    def __init__(self) -> None:
        self.warnings: dict[str, None] = {}
        self.notes: dict[str, None] = {}
        self.copies: dict[str, str] = {}
        self._runner: ClusterRunner | None = None
        self._lock = threading.Lock()

    def runner(
        self, order: Order, progress: int, sent: Sequence[dict[Any, bytes]]
    ) -> ClusterRunner:
        with self._lock:
            runner = self._runner = self._runner or self._new_runner(order)
            for key, data in (each for values in sent for each in values.items()):
                if key not in runner.values:
                    runner.values[key] = pickle.loads(data)  # from the client, not data
            if runner.progress < progress:
                given = dict(self.warnings)
                try:
                    runner.lower(progress)
                except DscliError as error:
                    error.cause += f" (on a worker: {_SHARED_ADVICE})"
                    raise
                for message in self.warnings.keys() - given.keys():
                    del self.warnings[message]  # the client has given it
            return runner

    def _new_runner(self, order: Order) -> ClusterRunner:
        keep_freed_memory()  # Dask has the allocator return every batch's pages to the system
        for added in order.formats:
            register(added)
        given, tmp = order.settings, get_worker().local_directory
        threads, folder = min(given.threads, usable_cores()), _copies_of(order.run, tmp)
        for_stages, for_files = Collector(self.warnings, {}), Collector(self.warnings, self.notes)
        arrival = Arrival(
            partial(replace, threads=threads, memory=given.memory, tmp=tmp, reporter=for_stages),
            partial(replace, reporter=for_files),
            folder,
            self.copies,
        )
        try:
            runner = ClusterRunner(unpacked(order.plans, arrival))
        except (ImportError, AttributeError, TypeError) as error:
            raise UsageError(f"the plan cannot be loaded: {error}") from None
        if fingerprint(runner.reads) != order.fingerprint:
            raise StorageError(f"a worker sees other inputs than the client; {_SHARED_ADVICE}")
        runner.interrupt = partial(_stop_if_ended, order.run)
        return runner


_runs: dict[str, _Run] = {}
_active: Counter[str] = Counter()
_ended: set[str] = set()
_lock = threading.Lock()


def _stop_if_ended(run: str) -> None:
    if run in _ended:
        raise StorageError("the run has ended")


def _copies_of(run: str, local_directory: str) -> str:
    return os.path.join(local_directory, f"dscli-{run}")


def perform(
    work: Callable[[ClusterRunner], Any], progress: int, order: Order, *values: dict[Any, bytes]
) -> Outcome:
    """Errors go back as values, so that the client can raise the first in stream order."""
    sys.setrecursionlimit(max(4000, sys.getrecursionlimit()))  # types may nest 256 deep
    with _lock:
        if order.run in _ended:
            return Outcome(None, StorageError("the run has ended"), Remarks())
        run = _runs.setdefault(order.run, _Run())
        _active[order.run] += 1
    try:
        with translate_errors():
            result = work(run.runner(order, progress, values))
        return Outcome(result, None, Remarks(list(run.warnings), list(run.notes)))
    except (Exception, SystemExit) as error:
        return Outcome(None, _for_the_client(error, run.copies), Remarks())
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


async def end_run(run: str, dask_worker: Any) -> None:
    """Returns once no task of the run can write any more."""
    with _lock:
        _ended.add(run)
        _runs.pop(run, None)
    while _active[run]:
        await asyncio.sleep(0.02)
    del _active[run]
    shutil.rmtree(_copies_of(run, dask_worker.local_directory), ignore_errors=True)
