"""The list of commands. Each is the function `run` in its own file under `commands/`."""

from typing import NamedTuple


class CommandEntry(NamedTuple):
    module: str
    panel: str
    writes: bool = True
    """It returns a dataset, so it takes the write options and may be followed by `then`."""
    function: str = "run"
    hidden: bool = False


_COMBINE, _RESHAPE, _ORDER, _LOOK = "Combine", "Reshape", "Choose and order", "Look and guard"

COMMANDS = {
    "concat": CommandEntry("concat", _COMBINE),
    "cat": CommandEntry("concat", _COMBINE, hidden=True),
    "convert": CommandEntry("concat", _COMBINE, hidden=True),
    "zip": CommandEntry("zip", _COMBINE),
    "mix": CommandEntry("mix", _COMBINE),
    "batch": CommandEntry("batch", _RESHAPE),
    "group": CommandEntry("group", _RESHAPE),
    "unbatch": CommandEntry("unbatch", _RESHAPE),
    "select": CommandEntry("select", _RESHAPE),
    "take": CommandEntry("take", _ORDER),
    "head": CommandEntry("take", _ORDER, function="run_head"),
    "filter": CommandEntry("filter", _ORDER),
    "dedup": CommandEntry("dedup", _ORDER),
    "repeat": CommandEntry("repeat", _ORDER),
    "shuffle": CommandEntry("shuffle", _ORDER),
    "sort": CommandEntry("sort", _ORDER),
    "split": CommandEntry("split", _ORDER),
    "count": CommandEntry("count", _LOOK, writes=False),
    "inspect": CommandEntry("inspect", _LOOK, writes=False),
    "check": CommandEntry("check", _LOOK, writes=False),
    "diff": CommandEntry("diff", _LOOK, writes=False),
    "overlap": CommandEntry("overlap", _LOOK, writes=False),
    "repair": CommandEntry("repair", _LOOK),
    "index": CommandEntry("index", _LOOK, writes=False),
    "adopt": CommandEntry("adopt", _LOOK, writes=False),
}
