"""Divides the inputs of a read into shares: runs of files, and pieces of large ones."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from dscli.execution.cluster.sizing import Files, divide_files, piece_counts
from dscli.execution.cluster.worker import Task
from dscli.formats.pieces import Piece
from dscli.layouts.slices import FileSlice
from dscli.operations.read import Read
from dscli.plan.plan import Plan
from dscli.reading.opening import OpenFile
from dscli.reading.order import reading_order
from dscli.reading.pieces import measured, pieces_of, placed

Perform = Callable[[str, Sequence[Callable[[Task], Any]], Sequence[int]], list[Any]]


def divide_inputs(plan: Plan, read: Read, epoch: int, slots: int, perform: Perform) -> list[Files]:
    """Where cuts are guesses, workers `perform` a pass to prove them."""
    slices = _in_order(read, epoch)
    sizes = [file.info.size or 0 for file, _ in slices]
    cut = {
        at: pieces
        for at, count in enumerate(piece_counts(sizes, slots))
        if read.reads_pieces and len(pieces := pieces_of(*slices[at], count)) > 1
    }
    guesses = [(at, piece) for at in cut for piece in cut[at] if piece.records is None]
    node = [each.operation is read for each in plan.walk()].index(True)
    works = [partial(_measure, node, epoch, at, piece) for at, piece in guesses]
    found = iter(perform("measure", works, [piece.size for _, piece in guesses]) if works else ())
    for at, pieces in cut.items():
        measures = [next(found) if each.records is None else (each.records, 0) for each in pieces]
        cut[at] = placed(slices[at][0], pieces, measures)
    return divide_files(sizes, slots, {at: pieces for at, pieces in cut.items() if pieces})


def _in_order(read: Read, epoch: int) -> list[tuple[OpenFile, FileSlice]]:
    selected, files = read.opened()
    order = reading_order(len(selected.own), read.config, epoch)
    return [(files[selected.own[at].file], selected.own[at]) for at in order]


def _measure(
    node: int, epoch: int, position: int, piece: Piece, task: Task
) -> tuple[int, int] | None:
    read = next(islice(task.plan.walk(), node, None)).read
    assert read
    slices = task.once(f"slices {node} {epoch}", partial(_in_order, read, epoch))
    return measured(slices[position][0], piece)
