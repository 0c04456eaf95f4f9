"""Reaches a Dask scheduler, or starts one on loopback."""

import asyncio
import logging
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from types import ModuleType
from typing import Any

import dask
from distributed import Client, LocalCluster

from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.settings import Settings
from dscli.runtime.urls import is_url, shown

LOCAL = "local"
_PATIENCE_SECONDS = 2
_TIMEOUTS = (TimeoutError, asyncio.TimeoutError)  # they differ on Python 3.10


@contextmanager
def connect(address: Any, settings: Settings) -> Iterator[Any]:
    """A client that is given in place of an address stays open."""
    with ExitStack() as stack:
        log = logging.getLogger("distributed")
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        client = _new_client(address, settings, stack) if isinstance(address, str) else address
        if client.asynchronous or client.status != "running":
            raise UsageError("the cluster's client must be open, and not asynchronous")
        if not client.nthreads():
            settings.note("the cluster has no worker yet; waiting for one")
            client.wait_for_workers(1)
        yield client


def _new_client(address: str, settings: Settings, stack: ExitStack) -> Any:
    target = stack.enter_context(_local_cluster(settings)) if address == LOCAL else address
    try:
        return stack.enter_context(Client(target, set_as_default=False))
    except ValueError:
        raise UsageError(f"--cluster is local or tcp://HOST:PORT, not '{shown(address)}'") from None
    except OSError:
        raise StorageError("no Dask scheduler answers here", file=shown(address)) from None


def result_of(future: Any, settings: Settings) -> Any:
    """Workers may come back, as on a batch system, so it waits, and says why."""
    has_workers = True
    while True:
        try:
            return future.result(_PATIENCE_SECONDS)
        except _TIMEOUTS:
            had_workers, has_workers = has_workers, bool(future.client.nthreads())
            if had_workers and not has_workers:
                settings.note("all workers have left the cluster; waiting for a new one")


@contextmanager
def _local_cluster(settings: Settings) -> Iterator[Any]:
    parent = None if is_url(settings.tmp or "") else settings.tmp
    with (
        tempfile.TemporaryDirectory(
            prefix=".dscli-", dir=parent, ignore_cleanup_errors=True
        ) as folder,
        dask.config.set({"temporary-directory": folder}),
        _without_main_script(),
        ExitStack() as stack,
    ):
        with _hidden_from_ctrl_c():
            cluster = LocalCluster(
                host="127.0.0.1",
                processes=True,
                n_workers=settings.threads,
                threads_per_worker=1,
                memory_limit=0,
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
        yield cluster


@contextmanager
def _without_main_script() -> Iterator[None]:
    """A spawned process runs its parent's main script first, which no worker needs."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@contextmanager
def _hidden_from_ctrl_c() -> Iterator[None]:
    """Processes started here inherit a blocked SIGINT, so that the client can end them quietly."""
    resource_tracker.ensure_running()  # starting it later would lift the block
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
