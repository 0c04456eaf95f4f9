"""The array-record package, which takes only the paths of local files."""

import os
from importlib import import_module
from typing import Any

from dscli.runtime.extras import require_extra


def library() -> Any:
    require_extra("array-record", "ArrayRecord (Python 3.11 or later)", "array_record")
    return import_module("array_record.python.array_record_module")


def path_of(descriptor: int) -> str:
    """It also serves a file without a name, or with one that the library would take for a URL."""
    os.lseek(descriptor, 0, os.SEEK_SET)  # on macOS, opening the path shares this offset
    return f"/dev/fd/{descriptor}"
