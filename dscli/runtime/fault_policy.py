"""What a read does at a fault: stop, as most commands do, or note it and go on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dscli.runtime.errors import DscliError, UsageError
from dscli.runtime.origins import translate_errors

OnFault = Callable[[DscliError], None] | None
"""None stops at the first fault."""


@contextmanager
def surviving(on_fault: OnFault, file: str | None = None) -> Iterator[None]:
    """Ends the block at a fault, and hands that over. Wrong usage is no fault of the data."""
    try:
        with translate_errors():
            yield
    except DscliError as error:
        if not on_fault or isinstance(error, UsageError):
            raise
        error.file = error.file or file
        on_fault(error)
