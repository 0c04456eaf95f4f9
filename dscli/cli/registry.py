"""The list of commands."""

from collections.abc import Callable
from importlib import import_module
from inspect import getdoc
from typing import Any, NamedTuple


class Command(NamedTuple):
    target: str
    """MODULE:NAME of an `Operation`, or of a function that takes the `Stage`."""
    panel: str
    writes: bool = True
    """It gives a plan, so it takes the write options and may be followed by `then`."""
    hidden: bool = False
    apart: bool = False
    """A report that reads each input on its own."""
    parallel: bool = False
    """A report that is an aggregate, which `report` in its module makes. It can use a cluster."""
    reads_all: bool = False
    """A report whose steps are counted, as those of a command that `writes` are."""

    @property
    def counts(self) -> bool:
        return self.writes or self.reads_all

    def load(self, other: str = "") -> Callable[..., Any]:
        module, _, name = self.target.partition(":")
        target: Callable[..., Any] = getattr(import_module(module), other or name)
        return target

    @property
    def help(self) -> str:
        return getdoc(self.load()) or ""

    @property
    def summary(self) -> str:
        return self.help.partition("\n")[0]


_COMBINE, _RESHAPE, _PREPARE = "Combine", "Reshape", "Prepare"
_ORDER, _LOOK = "Choose and order", "Look and guard"

COMMANDS = {
    "concat": Command("dscli.cli.commands.concat:run", _COMBINE),
    "cat": Command("dscli.cli.commands.concat:run", _COMBINE, hidden=True),
    "convert": Command("dscli.cli.commands.concat:run", _COMBINE, hidden=True),
    "zip": Command("dscli.cli.commands.zip:run", _COMBINE),
    "mix": Command("dscli.cli.commands.mix:run", _COMBINE),
    "join": Command("dscli.cli.commands.join:run", _COMBINE),
    "batch": Command("dscli.operations.batch:Batch", _RESHAPE),
    "group": Command("dscli.operations.group:Group", _RESHAPE),
    "unbatch": Command("dscli.operations.unbatch:Unbatch", _RESHAPE),
    "select": Command("dscli.operations.select:Select", _RESHAPE),
    "map": Command("dscli.operations.map:Map", _PREPARE),
    "encode": Command("dscli.operations.encode:Encode", _PREPARE),
    "tokenize": Command("dscli.operations.tokenize:Tokenize", _PREPARE),
    "pack": Command("dscli.operations.pack:Pack", _PREPARE),
    "resize": Command("dscli.operations.resize:Resize", _PREPARE),
    "take": Command("dscli.operations.take:Take", _ORDER),
    "head": Command("dscli.operations.take:Head", _ORDER),
    "filter": Command("dscli.operations.filter:Filter", _ORDER),
    "sample": Command("dscli.operations.sample:Sample", _ORDER),
    "dedup": Command("dscli.cli.commands.dedup:run", _ORDER),
    "repeat": Command("dscli.operations.repeat:Repeat", _ORDER),
    "shuffle": Command("dscli.operations.shuffle:Shuffle", _ORDER),
    "sort": Command("dscli.operations.sort:Sort", _ORDER),
    "split": Command("dscli.operations.split:Split", _ORDER),
    "count": Command(
        "dscli.cli.commands.count:run", _LOOK, writes=False, parallel=True, reads_all=True
    ),
    "inspect": Command("dscli.cli.commands.inspect:run", _LOOK, writes=False, parallel=True),
    "check": Command("dscli.cli.commands.check:run", _LOOK, writes=False, parallel=True),
    "replay": Command("dscli.cli.commands.replay:run", _LOOK),
    "diff": Command("dscli.cli.commands.diff:run", _LOOK, writes=False, apart=True, parallel=True),
    "overlap": Command(
        "dscli.cli.commands.overlap:run", _LOOK, writes=False, apart=True, parallel=True
    ),
    "repair": Command("dscli.cli.commands.repair:run", _LOOK),
    "recover": Command("dscli.cli.commands.recover:run", _LOOK, writes=False),
    "index": Command("dscli.cli.commands.index:run", _LOOK, writes=False),
    "extract": Command("dscli.cli.commands.extract:run", _LOOK, writes=False),
    "adopt": Command("dscli.cli.commands.adopt:run", _LOOK, writes=False),
}
