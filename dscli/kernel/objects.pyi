from collections.abc import Callable
from typing import Any

from dscli.kernel.rows import Rows

def to_python(
    values: Rows, make_array: Callable[[str, tuple[int, ...], bytes], Any] | None = None
) -> list[Any]:
    """Numbers and tensors go through `make_array(dtype, shape, data)`, or become plain Python.

    As plain Python, a narrow float is the float that it prints as.
    """

def from_python(
    records: list[Any], origins: Rows | None = None, unpack: Callable[[Any], Any] | None = None
) -> Rows:
    """`unpack` turns any other object into plain Python, or a tuple of dtype, shape and data."""
