"""dscli: fast, exact reading and writing of TFRecord, NPY and JSONL datasets."""

from dscli.api.auditing import check, repair
from dscli.api.dataset import Dataset, read
from dscli.core.errors import (
    DataError,
    DscliError,
    DscliWarning,
    ExpectationError,
    StorageError,
    TypeConflictError,
    UsageError,
)
from dscli.core.settings import Settings
from dscli.reading.config import ReadConfig

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "Dataset",
    "DscliError",
    "DscliWarning",
    "ExpectationError",
    "ReadConfig",
    "Settings",
    "StorageError",
    "TypeConflictError",
    "UsageError",
    "check",
    "read",
    "repair",
]
