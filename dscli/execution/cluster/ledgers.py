"""The accounts of a task, on their way to the client. Dropped records go through files."""

from dataclasses import replace
from functools import partial

from dscli.batch.batches import Batches
from dscli.execution.cluster.files import Partitions, Scattered, scatter
from dscli.nodes.meters import Ledger
from dscli.runtime.settings import Settings


def for_the_client(ledger: Ledger, folder: str) -> Ledger:
    for key, tally in ledger.tallies.items():
        if tally.lines:
            file = scatter(((0, rows) for rows in tally.lines()), folder)
            ledger.tallies[key] = replace(tally, lines=partial(_lines, file))
    return ledger


def _lines(file: Scattered) -> Batches:
    return Partitions([file], 1).gather(0, Settings())
