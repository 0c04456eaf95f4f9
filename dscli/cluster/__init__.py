"""Runs a command on a Dask cluster, with the same output as on one machine."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from dscli.core.errors import UsageError
from dscli.core.origins import explained

if TYPE_CHECKING:
    from dscli.cluster.dispatcher import Dispatcher
    from dscli.cluster.recipe import Chain

Result = TypeVar("Result")


@dataclass(frozen=True)
class Job(Generic[Result]):
    chain: "Chain"
    goal: Callable[["Dispatcher"], Result]
    """What the client does with the stream: write, count or check it."""


def run_on_cluster(address: str, job: Job[Result]) -> Result:
    from dscli.cluster.dispatcher import Dispatcher

    if job.chain.last.live:
        raise UsageError("with --cluster, an input cannot be a pipe")
    with explained(), ExitStack() as stack:
        return job.goal(Dispatcher(address, job.chain, stack))
