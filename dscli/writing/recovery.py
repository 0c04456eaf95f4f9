"""Finishing a killed write on request."""

from dscli.runtime.errors import StorageError, UsageError
from dscli.runtime.origins import translate_errors
from dscli.storage import commit
from dscli.storage.journal import Waiting, has_journal
from dscli.storage.store import store_for


def recover(path: str) -> bool:
    """False if there was none."""
    waiting = Waiting(0)
    with translate_errors():
        if not (entry := store_for(path).stat(path)):
            raise StorageError("no such folder", file=path)
        if entry.kind != "folder":
            raise UsageError("recover takes the folder that holds this file", file=path)
        if not has_journal(path):
            return False
        while (outcome := commit.recover(path, presume_dead=True)) == "alive":
            waiting.pause(path)
    return outcome == "finished"
