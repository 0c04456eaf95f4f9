from dscli.cli.stage import Stage
from dscli.reading.config import ReadConfig
from dscli.runtime.errors import UsageError
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.urls import shown
from dscli.writing.recovery import recover


def run(stage: Stage) -> None:
    """Finishes a write that was killed while its files got their names.

    Readers refuse such files, and name the folder to give here. On a store, a run on
    another machine is taken to have ended.

    Example:
        dscli recover data/

    Memory: reads no records.
    """
    read = stage.read
    if stage.before or "-" in read.paths:
        raise UsageError("recover needs a folder, and cannot follow then")
    if (read.options, read.config) != (ReadOptions(), ReadConfig()):
        raise UsageError("recover reads no records, so it takes no read options")
    for folder in read.paths:
        done = "finished the write" if recover(folder) else "no write was left unfinished"
        stage.reporter.note(f"{shown(folder)}: {done}")
