"""Chooses where a plan runs."""

from dscli.execution.executor import Executor
from dscli.plan.plan import Plan
from dscli.runtime.settings import Settings


def executor_for(plan: Plan, settings: Settings) -> Executor:
    if settings.cluster is None:
        return Executor(plan)
    from dscli.execution.on_cluster import ClusterExecutor

    return ClusterExecutor(plan, settings.cluster)
