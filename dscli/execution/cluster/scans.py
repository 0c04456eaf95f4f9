"""The partitions of a `Scan`: runs of files, and pieces of large ones."""

from collections.abc import Sequence
from functools import partial

from dscli.batch.batches import MixedBatches
from dscli.execution.cluster.division import Division
from dscli.execution.cluster.passes import Passes
from dscli.execution.cluster.sizing import divide_files, piece_counts
from dscli.formats.pieces import Piece
from dscli.nodes.scan import FileRange, Scan
from dscli.nodes.stream import Task
from dscli.reading.pieces import measured, pieces_of, placed


class ScanDivision(Division[Scan]):
    def ranges(self, epoch: int) -> list[FileRange]:
        return self.runner.known(self.node, "ranges", epoch, partial(self._divide, epoch))

    def prepare(self, epoch: int) -> None:
        self.ranges(epoch)

    def sizes(self, epoch: int) -> Sequence[int]:
        return [each.size for each in self.ranges(epoch)]

    def partition(self, task: Task, number: int) -> MixedBatches:
        return self.node.reader(task, self.ranges(task.epoch)[number])

    def _divide(self, epoch: int) -> list[FileRange]:
        """Where cuts are guesses, a pass proves them."""
        runner, slices = self.runner, self.node.reader.in_order(epoch)
        read, slots = runner.plan_of(self.node).read, runner.client.slots
        sizes = [file.info.size or 0 for file, _ in slices]
        fixed = self.node.piece_count
        cut = {
            at: pieces
            for at, count in enumerate(map(fixed, sizes) if fixed else piece_counts(sizes, slots))
            if read and read.reads_pieces and len(pieces := pieces_of(*slices[at], count)) > 1
        }
        guesses = [(at, piece) for at in cut for piece in cut[at] if piece.records is None]
        jobs = [(partial(_measure, *each), Task(epoch)) for each in guesses]
        lengths = [piece.size for _, piece in guesses]
        found = iter(runner.perform("measure", self.node, jobs, lengths) if jobs else ())
        for at, pieces in cut.items():
            measures = [next(found) if p.records is None else (p.records, 0) for p in pieces]
            cut[at] = placed(slices[at][0], pieces, measures)
        return divide_files(sizes, slots, {at: pieces for at, pieces in cut.items() if pieces})


def _measure(
    position: int, piece: Piece, runner: Passes, scan: Scan, task: Task
) -> tuple[int, int] | None:
    slices = runner.once((scan.key, task.epoch), partial(scan.reader.in_order, task.epoch))
    return measured(slices[position][0], piece)
