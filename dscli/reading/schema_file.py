"""Reads the fields of `inspect --json` output, or of a lock, for --schema."""

import json

from dscli.runtime.errors import StorageError, UsageError
from dscli.schema.field_table import schema_of_table
from dscli.schema.paths import require_utf8_names
from dscli.schema.types import Type
from dscli.storage.store import read_whole, store_for


def load_schema(path: str) -> Type:
    entry = store_for(path).stat(path)
    if entry is None:
        raise StorageError("no such file", file=path)
    try:
        if entry.kind == "pipe":
            with open(path, "rb") as pipe:
                text = pipe.read()
        else:
            text = read_whole(entry)
        schema = schema_of_table(json.loads(text)["fields"])
        require_utf8_names(schema)
        return schema
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        cause = f"--schema needs the output of inspect --json, or a lock ({error!r})"
        raise UsageError(cause, file=path) from None
