"""Reads the fields of `inspect --json` output, or of a lock, for --schema."""

import json

from dscli.runtime.errors import MALFORMED, UsageError
from dscli.schema.field_table import schema_of_table
from dscli.schema.paths import require_utf8_names
from dscli.schema.types import Type
from dscli.storage.store import read_named


def load_schema(path: str) -> Type:
    try:
        schema = schema_of_table(json.loads(read_named(path))["fields"])
        require_utf8_names(schema)
        return schema
    except MALFORMED as error:
        cause = f"--schema needs the output of inspect --json, or a lock ({error!r})"
        raise UsageError(cause, file=path) from None
