"""Runs a command on a Dask cluster, with the same output as on one machine."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from dscli.runtime.errors import UsageError
from dscli.runtime.origins import translate_errors

if TYPE_CHECKING:
    from dscli.executors.cluster.dispatcher import Dispatcher
    from dscli.executors.cluster.recipe import Chain

Result = TypeVar("Result")


@dataclass(frozen=True)
class Job(Generic[Result]):
    chain: "Chain"
    goal: Callable[["Dispatcher"], Result]
    """What the client does with the stream: write, count or check it."""


def run_on_cluster(address: str, job: Job[Result]) -> Result:
    from dscli.executors.cluster.dispatcher import Dispatcher

    if job.chain.last.live:
        raise UsageError("with --cluster, an input cannot be a pipe")
    with translate_errors(), ExitStack() as stack:
        return job.goal(Dispatcher(address, job.chain, stack))
