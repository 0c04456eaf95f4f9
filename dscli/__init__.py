"""dscli: fast, exact reading, preparing and loading of datasets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dscli.runtime.errors import (
    DataError,
    DscliError,
    DscliWarning,
    ExpectationError,
    StorageError,
    TypeConflictError,
    UsageError,
)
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
    from dscli.api.dataset import Dataset
    from dscli.api.functions import check, from_records, read, recover, repair
    from dscli.loading.loader import Loader
    from dscli.reading.config import ReadConfig
    from dscli.runtime.settings import Settings
else:
    # The command line starts here too, and uses few of these.
    _HOMES = {
        **dict.fromkeys(("check", "from_records", "read", "recover", "repair"), "api.functions"),
        "Dataset": "api.dataset",
        "Loader": "loading.loader",
        "ReadConfig": "reading.config",
        "Settings": "runtime.settings",
    }

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise import_module("dscli.api.guesses").missing_from_module(name)
        return getattr(import_module(f"dscli.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_HOMES]
