"""The partitions of a checkpoint's node."""

from typing import Any

from dscli.batch.batches import MixedBatches
from dscli.execution.checkpoint.node import Keep
from dscli.execution.cluster.division import Division
from dscli.nodes.stream import Task


class KeepDivision(Division[Keep]):
    """Each task looks for its own units, so the client reads nothing of the checkpoint."""

    def prepare(self, epoch: int) -> None:
        self.first.prepare(epoch)
        if self.runner.is_client:
            self.node.check()

    def partition(self, task: Task, number: int) -> MixedBatches:
        floor: Any = self.of(self.node.floor_streams[0])
        part = floor.ranges(task.epoch)[number] if self.node.by == "files" else None
        return self.node.execute(task, part)

    def whole(self, task: Task) -> MixedBatches:
        return self.in_turn(task)
