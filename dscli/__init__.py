"""dscli: fast, exact reading and writing of TFRecord, NPY and JSONL datasets."""

from dscli.api.dataset import Dataset
from dscli.api.functions import check, from_records, read, recover, repair
from dscli.reading.config import ReadConfig
from dscli.runtime.errors import (
    DataError,
    DscliError,
    DscliWarning,
    ExpectationError,
    StorageError,
    TypeConflictError,
    UsageError,
)
from dscli.runtime.settings import Settings
from dscli.runtime.versions import VERSION

__version__ = VERSION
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
    "from_records",
    "read",
    "recover",
    "repair",
]
