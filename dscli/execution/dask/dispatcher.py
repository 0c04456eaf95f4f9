"""The client's side of a run: it hands out the tasks of each pass, and sees only summaries."""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import dask
from distributed import KilledWorker

from dscli.execution.cluster.runner import ClusterRunner
from dscli.execution.cluster.scratch import scratch_folder
from dscli.execution.dask.connection import LOCAL, connect, result_of
from dscli.execution.dask.remarks import Teller
from dscli.execution.dask.shipping import fingerprint, packed
from dscli.execution.dask.worker import Order, Outcome, end_run, perform
from dscli.formats.registry import registered
from dscli.runtime.errors import StorageError, UsageError
from dscli.storage.permissions import OPEN, Permissions


class Dispatcher:
    """It connects only once there is work, so that wrong usage is told at once."""

    def __init__(
        self, address: Any, runner: ClusterRunner, stack: ExitStack, beside: str | None
    ) -> None:
        self.beside = beside
        self._runner, self._settings = runner, runner.reads[0].settings
        self._values: list[Any] = []
        self._sent: set[Any] = set()
        self._address = address
        self._stack = stack
        self._run = os.urandom(8).hex()
        self._passes = 0
        self._folders = stack.enter_context(ExitStack())
        self._pending: list[Any] = []
        self._teller = Teller(self._settings)

    @cached_property
    def _client(self) -> Any:
        client = self._stack.enter_context(connect(self._address, self._settings))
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
        settings = self._settings
        if self._address == LOCAL:  # the workers share this machine
            settings = replace(
                settings, threads=1, memory=max(1, settings.memory // settings.threads)
            )
        plans, seen = packed(self._runner.plans), fingerprint(self._runner.reads)
        order = partial(Order, self._run, plans, settings, seen, registered())
        return self._client.submit(order, key=f"dscli-order-{self._run}")

    @cached_property
    def slots(self) -> int:
        return int(sum(self._client.nthreads().values())) or 1

    def scratch(self, parent: str, permissions: Permissions = OPEN) -> str:
        permissions = permissions._replace(readers=self._sources.readers)
        return self._folders.enter_context(scratch_folder(parent, permissions))

    @cached_property
    def _sources(self) -> Permissions:
        files = (file for read in self._runner.reads for file in read.opened().files.values())
        return Permissions.of({file.info.path for file in files})

    @property
    def can_store(self) -> bool:
        return bool(self._settings.tmp) or self._address == LOCAL or self.beside is not None

    def tmp(self, operation: str) -> str:
        parent = self._settings.tmp or (
            tempfile.gettempdir() if self._address == LOCAL else self.beside
        )
        if parent is None:
            raise UsageError(
                f"with --cluster, {operation} needs --tmp, on storage that all workers share"
            )
        return parent or "."

    def _sent_values(self) -> list[Any]:
        """Futures like the order, so that a worker fetches each value once."""
        values = self._runner.values
        if new := {n: pickle.dumps(values[n]) for n in values.keys() - self._sent}:
            self._sent.update(new)
            key = f"dscli-values-{self._run}{self._passes}"
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                self._values.append(self._client.submit(partial(dict, new), key=key))
        return self._values

    def submit(
        self,
        name: str,
        works: Iterable[Callable[[Any], Any]],
        sizes: Sequence[int],
        fold: Callable[[Any], Any],
    ) -> list[Any]:
        settings = self._settings
        settings.reporter.expect(sum(sizes))
        self._passes += 1
        outcomes: list[Outcome] = []
        try:
            values = self._sent_values()
            self._pending = [
                self._client.submit(
                    partial(perform, work, self._runner.progress),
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
                outcomes[-1] = outcomes[-1]._replace(result=fold(outcomes[-1].result))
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
        return [outcome.result for outcome in outcomes]
