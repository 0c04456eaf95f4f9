"""Chooses where a plan runs."""

from dscli.execution.local import Executor
from dscli.plan.plan import Plan
from dscli.runtime.settings import Settings


def executor_for(plan: Plan, settings: Settings) -> Executor:
    if settings.cluster is None:
        return Executor(plan)
    from dscli.execution.cluster.executor import ClusterExecutor

    return ClusterExecutor(plan, settings.cluster)
