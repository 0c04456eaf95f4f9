"""The files of `--dropped`, which commit with the run's output."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import partial

from dscli.batch.sorting import sorted_by_key
from dscli.execution.accounts.lines import LINE_START
from dscli.kernel import Buffer, strip_keys
from dscli.nodes.meters import Ledger, Tally
from dscli.nodes.stream import Stream
from dscli.runtime.errors import UsageError
from dscli.runtime.settings import Settings
from dscli.storage.base import Entry
from dscli.storage.store import store_for
from dscli.writing.document import Document

_NAME = r"\d+-\w+\.jsonl"


def dropped_files(
    folder: str, names: Mapping[int, str], ledger: Ledger, stream: Stream
) -> list[Document]:
    """`names` are those of the steps. An earlier run's file is replaced, or else emptied."""
    listed = store_for(folder).list(folder)
    older = {os.path.basename(each.path): each for each in listed}
    older = {name: each for name, each in older.items() if re.fullmatch(_NAME, name)}
    steps = {f"{n}-{name}.jsonl": step for n, (step, name) in enumerate(names.items(), 1)}

    def content(name: str) -> Iterator[Buffer] | None:
        accounts = sorted(ledger.by_account().items())
        ways = [each for (step, kind), each in accounts if step == steps.get(name) and kind >= 0]
        if name in older or any(tally.records for way in ways for tally in way):
            return (chunk for way in ways for chunk in _in_order(way, stream.settings))
        return None

    documents = []
    for name, entry in older.items():
        if _is_of_an_earlier_run(entry):
            steps.setdefault(name, -1)
        elif name in steps:
            cause = "--dropped replaces only its own files, which this is not"
            raise UsageError(cause, file=entry.path)
    for name in steps:
        documents.append(Document(os.path.join(folder, name), stream, force=True))
        documents[-1].give_later(partial(content, name))
    return documents


def _is_of_an_earlier_run(entry: Entry) -> bool:
    if entry.kind != "file":
        return False
    return bytes(next(store_for(entry.path).chunks(entry, 4096), LINE_START)).startswith(LINE_START)


def _in_order(tallies: list[Tally], settings: Settings) -> Iterator[Buffer]:
    lines = (rows for tally in tallies if tally.lines for rows in tally.lines())
    for rows in sorted_by_key(lines, settings, max(1, settings.memory // 4)):
        yield strip_keys(rows).joined()
