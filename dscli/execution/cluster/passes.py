"""What the client and the workers of a run share: numbered nodes, and the values of passes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar, cast

from dscli.execution.accounts.instruments import Instruments
from dscli.execution.cluster.ledgers import for_the_client
from dscli.nodes.aggregate import Aggregate
from dscli.nodes.meters import Ledger
from dscli.nodes.stream import Node, Runner, Task
from dscli.plan.plan import Plan
from dscli.storage.permissions import OPEN, Permissions

Value = TypeVar("Value")
Job: TypeAlias = Callable[[Any, Any, Task], Any]
"""It gets a worker's runner, the node of its pass, and its task. It must pickle."""
Key: TypeAlias = tuple[int, str, int]
"""A node's number, the name of one of its values, and an epoch."""


class Client(Protocol):
    """What only the process that leads a run has."""

    beside: str | None
    """The output's folder, which takes the temporary files if there is no --tmp."""

    @property
    def slots(self) -> int: ...

    @property
    def can_store(self) -> bool: ...

    def tmp(self, operation: str) -> str:
        """Where temporary folders go. It is an error if all workers share no such place."""

    def scratch(self, parent: str, permissions: Permissions = OPEN) -> str:
        """A new folder, which lasts until the run ends."""

    def submit(
        self,
        name: str,
        works: Iterable[Callable[[Any], Any]],
        sizes: Sequence[int],
        fold: Callable[[Any], Any],
    ) -> list[Any]:
        """Has each work called with a worker's runner, which has all values that are known."""

    def end(self) -> None: ...


class Passes(Runner):
    """The client works out each value when it is first needed, and sends it with the next pass."""

    client: Client

    def __init__(self) -> None:
        self.values: dict[Any, Any] = {}
        self.nodes: list[Node] = []
        self.rereads = True
        """Whether there may be more than one pass over the records."""
        self.is_client = self.is_lowered = False
        self._numbers: dict[object, int] = {}
        self._plans: list[Plan] = []
        self._varies: list[bool] = []
        self._offerers: dict[int, int] = {}
        self._offers: dict[Key, dict[int, Any]] = defaultdict(dict)
        self._kept: dict[Any, Any] = {}

    def number(self, root: Node, plan: Plan) -> None:
        """The new nodes, which are of the plan's own operation. All processes agree on this."""
        for node in root.walk(self.is_numbered):
            self._numbers[node.key] = len(self.nodes)
            for need in node.needs:
                self._offerers.setdefault(self._numbers[need.key], len(self.nodes))
            self.nodes.append(node)
            self._plans.append(plan)
            self._varies.append(plan.varies)

    def renumber(self, optimized: Node) -> None:
        for node in optimized.walk():
            self.nodes[self._numbers[node.key]] = node

    def is_numbered(self, node: Node) -> bool:
        return node.key in self._numbers

    def latest(self, node: Any) -> Any:
        """As the optimizer has left it."""
        return self.nodes[self._numbers[node.key]]

    def plan_of(self, node: Node) -> Plan:
        return self._plans[self._numbers[node.key]]

    def key(self, node: Node, name: str, epoch: int) -> Key:
        number = self._numbers[node.key]
        return number, name, epoch * self._varies[number]

    def known(self, node: Node, name: str, epoch: int, make: Callable[[], Value]) -> Value:
        if (key := self.key(node, name, epoch)) not in self.values:
            self.values[key] = make()
        return cast(Value, self.values[key])

    def once(self, name: object, make: Callable[[], Value]) -> Value:
        """For what each process makes for itself."""
        if name not in self._kept:
            self._kept[name] = make()
        return cast(Value, self._kept[name])

    @property
    def instruments(self) -> Instruments | None:
        return self.values.get("instruments")

    def division(self, node: Node) -> Any:
        raise NotImplementedError

    def offer(self, aggregate: Aggregate[Any], task: Task, found: list[Any]) -> None:
        is_wanted = not aggregate.work and self.is_numbered(aggregate)
        if is_wanted and task.offers is not None and task.partition is not None:
            task.offers[self.key(aggregate, "value", task.epoch), task.partition] = found

    def perform(
        self,
        name: str,
        node: Node,
        jobs: Iterable[tuple[Job, Task]],
        sizes: Sequence[int],
        fold: Callable[[Any], Any] | None = None,
    ) -> list[Any]:
        """One pass. Afterwards, it concludes each aggregate that has all its offers."""

        def take(done: _Done) -> Any:
            for (key, partition), found in done.offers.items():
                self._offers[key][partition] = found
            if self.instruments and done.ledger:
                self.instruments.ledger.add(done.ledger)
            return fold(done.result) if fold else done.result

        works = (partial(_do, self._numbers[node.key], *job) for job in jobs)
        results = self.client.submit(name, works, sizes, take)
        for key, found in sorted(self._offers.items()):
            offerer = self.division(self.nodes[self._offerers[key[0]]])
            if key not in self.values and len(found) == len(offerer.sizes(key[2])):
                aggregate: Any = self.nodes[key[0]]
                self.values[key] = aggregate.conclude(
                    [each for at in sorted(found) for each in found[at]]
                )
        return results

    def over_partitions(
        self,
        name: str,
        node: Node,
        job: Job,
        task: Task,
        fold: Callable[[Any], Any] | None = None,
    ) -> list[Any]:
        """A pass with a task like this one for each partition of the node's first input."""
        sizes = self.division(node.inputs[0].node).sizes(task.epoch)
        jobs = ((job, task._replace(partition=at)) for at in range(len(sizes)))
        return self.perform(name, node, jobs, sizes, fold)


class _Done(NamedTuple):
    result: Any
    offers: dict[tuple[Key, int], list[Any]]
    ledger: Ledger | None


def _do(number: int, job: Job, task: Task, runner: Passes) -> _Done:
    """A task that is given `offers` starts with none."""
    offers: dict[Any, Any] = {}
    ledger = Ledger() if runner.instruments else None
    task = task._replace(offers=None if task.offers is None else offers, ledger=ledger)
    result = job(runner, runner.nodes[number], task)
    return _Done(
        result, offers, ledger and for_the_client(ledger, runner.values.get("dropped", ""))
    )


def offering(epoch: int = 0) -> Task:
    return Task(epoch, offers={})
