"""The plan that one of several workers runs, when it says --worker I/W."""

from dscli.operations.take import Take
from dscli.plan.plan import Plan


def down_to_divided(plan: Plan) -> list[Plan]:
    """The nodes from the last one to that on which workers share out the records."""
    is_divided = plan.read or len(plan.operation.divided(plan.inputs)) > 1
    return [plan] if is_divided else [plan, *down_to_divided(plan.inputs[0])]


def for_worker(plan: Plan, worker: int, workers: int) -> Plan:
    if plan.operation.pairs:
        return plan.then(Take(None, worker, workers))
    if plan.read:
        return Plan(plan.read.with_config(input_context=(worker, workers)), plan.inputs)
    own = [for_worker(each, worker, workers) for each in plan.operation.divided(plan.inputs)]
    return Plan(plan.operation, (*own, *plan.inputs[len(own) :]))
