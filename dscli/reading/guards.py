"""What every file is held to, whatever its format."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from dscli.batch.batches import MixedBatches
from dscli.runtime.errors import DataError
from dscli.runtime.text import counted
from dscli.runtime.urls import is_url
from dscli.storage.base import Entry, file_changed
from dscli.storage.store import store_for


def held_to_count(batches: MixedBatches, declared: int | None, name: str) -> MixedBatches:
    """The same rows, which are damaged unless they are as many as the file itself declares."""
    found = 0
    with closing(batches):
        for rows in batches:
            if declared is not None and found + len(rows) > declared:
                if found < declared:
                    yield rows[: declared - found]
                raise miscount(name, declared, found + len(rows))
            found += len(rows)
            yield rows
    if declared is not None and found < declared:
        raise miscount(name, declared, found)


def miscount(name: str, declared: int, found: int) -> DataError:
    holds = found if found < declared else "more"
    cause = f"damaged: it declares {counted(declared, 'record')}, but holds {holds}"
    return DataError(cause, file=name, place=f"record {min(found, declared)}")


@contextmanager
def unchanged(entry: Entry) -> Iterator[None]:
    """A store's own reads notice a new file. This is for a library that opens it by its name."""
    try:
        yield
    except DataError:
        _require_unchanged(entry)
        raise
    _require_unchanged(entry)


def _require_unchanged(entry: Entry) -> None:
    is_local_file = entry.kind == "file" and entry.version and not is_url(entry.path)
    if is_local_file and store_for(entry.path).stat(entry.path) != entry:
        raise file_changed(entry.path) from None
