"""Keeps readers away from files that a commit is changing, or was when it was killed."""

import os
from collections.abc import Callable

from dscli.layouts.search import Search
from dscli.layouts.slices import FileSlice
from dscli.runtime.errors import DscliError, StorageError, UsageError
from dscli.storage.journal import OvertakenError, UnfinishedCommitError, await_commit, await_commits


def committed(
    text: str, search: Search, resolve: Callable[[str, Search], list[FileSlice]]
) -> list[FileSlice]:
    """What an input resolves to, once no commit is at work on it. It costs a look per folder."""
    while True:
        forget = search.checkpoint()
        try:
            slices = resolve(text, search)
        except OvertakenError:
            pass
        except DscliError as error:  # a missing file or a misfit may be that commit's doing
            if not any(map(_awaited, _folders_near(text, error))):
                raise
        else:
            files = [each.file for each in slices if each.file.entry.kind == "file"]
            metadata = {file.declared.by for file in files if file.declared}
            folders = {each.filename for each in slices if each.file.entry.kind == "folder"}
            try:
                has_waited = await_commits([*(file.entry.path for file in files), *metadata])
                if not (has_waited or any(map(_awaited, folders))):
                    return slices
            except UnfinishedCommitError:
                forget()
                raise
            except StorageError:
                # With no right to list a store, asking for what is absent is an error.
                if search.settings.sidecar:
                    raise
                return slices
        forget()


def _folders_near(text: str, error: DscliError) -> list[str]:
    paths = filter(None, (text, error.file))
    return list(dict.fromkeys(each for path in paths for each in (os.path.dirname(path), path)))


def _awaited(folder: str) -> bool:
    """What failed may be no folder at all, and its own error says more."""
    try:
        return await_commit(folder)
    except UnfinishedCommitError as error:
        raise error from None
    except (OSError, ValueError, StorageError, UsageError):
        return False
