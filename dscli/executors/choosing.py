"""Chooses where a plan runs."""

from dscli.executors.local import Executor
from dscli.plan.plan import Plan
from dscli.runtime.settings import Settings


def executor_for(plan: Plan, settings: Settings) -> Executor:
    if settings.cluster is None:
        return Executor(plan)
    from dscli.executors.cluster.executor import ClusterExecutor

    return ClusterExecutor(plan, settings.cluster)
