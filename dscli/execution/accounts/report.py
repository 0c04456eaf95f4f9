"""The file of `--run-report`."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any

from dscli.execution.accounts.steps import Counts
from dscli.layouts.destination import WrittenFile
from dscli.runtime.errors import DscliError, UsageError
from dscli.runtime.urls import hide_credentials, shown
from dscli.runtime.versions import VERSION
from dscli.storage.base import requested
from dscli.storage.permissions import Permissions
from dscli.storage.store import store_for, transaction_at, write_whole
from dscli.writing.stdout import open_in_place

FORMAT_VERSION = 1
_START = rb'\{\s*"format_version": \d+,\s*"dscli": "[^"]*",\s*"command":'
_SECRET = r"(?is)^((?:--arg=)?[\w-]*(?:key|token|secret|password|credentials?)=).*"


def require_writable(path: str, output: str | None) -> None:
    """So that a refusal comes before the work."""
    entry = store_for(path).stat(path)
    if path == "-" or not os.path.basename(path) or (entry and entry.kind == "folder"):
        raise UsageError("--run-report needs the name of a file", file=path)
    if output and os.path.realpath(output) == os.path.realpath(path):
        raise UsageError("--run-report and -o name the same file", file=path)
    if entry and entry.kind == "pipe":
        return
    if entry and entry.size and not re.match(_START, next(store_for(path).chunks(entry, 4096))):
        raise UsageError("--run-report replaces only an older report, which this is not", file=path)
    with transaction_at(path) as transaction:
        transaction.create(path, alone=True)


def write_report(
    path: str,
    command: Sequence[str],
    counts: Counts | None,
    outputs: Sequence[WrittenFile],
    warnings: Iterable[str],
    error: BaseException | None,
) -> None:
    inputs, steps = (counts.inputs, counts.steps) if counts else ({}, [])
    report = {
        "format_version": FORMAT_VERSION,
        "dscli": VERSION,
        "command": list(map(_without_secrets, command)),
        "status": "failed" if error else "ok",
        **({"error": hide_credentials(_message_of(error))} if error else {}),
        "inputs": [
            {"path": shown(file.path), "bytes": file.size, "records": records}
            | ({"commit": file.revision} if file.revision else {})
            for file, records in inputs.items()
        ],
        "steps": [dict(zip(step._fields[:4], step, strict=False)) for step in steps],
        "outputs": list(requested(_output, outputs)),
        "warnings": list(map(hide_credentials, warnings)),
    }
    text = json.dumps(report, indent=2).encode() + b"\n"
    if (entry := store_for(path).stat(path)) and entry.kind == "pipe":
        with closing(open_in_place(path)) as output:
            output.write(text)
    else:  # an error or a warning may quote a record
        write_whole(path, [text], Permissions.of(file.path for file in inputs))


def _without_secrets(word: str) -> str:
    """A URL that is a word of its own may hold spaces and quotes."""
    start = found.start() if (found := re.search(r"[A-Za-z][\w+.-]+://", word)) else len(word)
    is_url = re.fullmatch(r"([\w-]+=)?", word[:start])
    return re.sub(
        _SECRET, r"\1***", word[:start] + shown(word[start:]) if is_url else hide_credentials(word)
    )


def _message_of(error: BaseException) -> str:
    if not isinstance(error, Exception):
        return "the run was interrupted"
    return str(error) if isinstance(error, DscliError) else f"{type(error).__name__}: {error}"


def _output(file: WrittenFile) -> dict[str, Any]:
    """The size of what went into a pipe is that before any compression."""
    entry = store_for(file.path).stat(file.path) if file.path else None
    size = entry.size if entry and entry.kind == "file" else file.size
    return {"path": shown(file.path or "-"), "bytes": size, "records": file.records}
