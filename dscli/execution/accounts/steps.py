"""What a ledger tells of each step of a plan, and of each file that it reads."""

from collections import Counter
from itertools import count
from typing import NamedTuple

from dscli.execution.accounts.instruments import Instruments
from dscli.nodes.inputs import InputFile
from dscli.nodes.meters import FILES, OUT, Account
from dscli.nodes.stream import Stream
from dscli.operations.read import Read
from dscli.plan.plan import Plan


class StepCount(NamedTuple):
    name: str
    records_in: int
    records_out: int
    seconds: float
    stops_early: bool


def step_names(plan: Plan) -> dict[int, str]:
    """By their places in its `walk`. A step is what a user has asked for by name."""
    names: dict[int, str] = {}
    for step, node in enumerate(plan.walk()):
        if type(read := node.operation) is Read:
            names |= {step: "concat"} if read.is_step else {}
        elif node.inputs or node.read:
            names[step] = node.operation.name
    return names


class Counts:
    """Where all of a stream was used, its declared count stands for what a reader has skipped."""

    def __init__(self, plan: Plan, instruments: Instruments, has_ended: bool) -> None:
        self.steps: list[StepCount] = []
        self.inputs: dict[InputFile, int] = {}
        self._instruments, self._tallies = instruments, instruments.ledger.by_account()
        self._names, self._numbers = step_names(plan), count()
        self._records_of(plan, has_ended)

    def _records_of(self, plan: Plan, is_all_used: bool) -> int:
        operation = plan.operation
        needs_all = is_all_used and not operation.stops_early
        given = tuple(self._records_of(each, needs_all) for each in plan.inputs)
        step = next(self._numbers)
        records_in = given[0] if operation.pairs else sum(operation.divided(given))
        records_out = 0
        if lowered := self._instruments.lowered.get(step):  # else the run failed before
            records_in += self._read(step, lowered.files, is_all_used) if lowered.files else 0
            if not lowered.is_counted:
                records_out = records_in
            elif is_all_used and lowered.stream.count is not None:
                records_out = lowered.stream.count
            else:
                records_out = sum(t.records for t in self._tallies.get(Account(step, OUT), ()))
        if name := self._names.get(step):
            seconds = self._instruments.ledger.seconds[step]
            counts = records_in, records_out, round(seconds, 3)
            self.steps.append(StepCount(name, *counts, operation.stops_early))
        return records_out

    def _read(self, step: int, files: Stream, is_all_used: bool) -> int:
        found = Counter[str]()
        for tally in self._tallies.get(Account(step, FILES), ()):
            found.update(tally.by_file)
        declared = Counter[str]()
        for run in files.runs or () if is_all_used else ():
            declared[run.file.path] += run.declared or 0
        found |= declared
        for file in files.files:
            self.inputs[file] = self.inputs.get(file, 0) + found[file.path]
        return found.total()
