"""dscli: fast, exact reading, preparing and loading of datasets."""

from typing import TYPE_CHECKING, Any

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
    "Loader",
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

if TYPE_CHECKING:
    from dscli.loading.loader import Loader
else:

    def __getattr__(name: str) -> Any:
        if name != "Loader":  # it imports numpy, which most commands do without
            raise AttributeError(f"module 'dscli' has no attribute '{name}'")
        from dscli.loading.loader import Loader

        return Loader

    def __dir__() -> list[str]:
        return [*globals(), "Loader"]
