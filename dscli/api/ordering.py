"""The methods that choose records by position, or reorder them."""

from dscli.api.base import DatasetBase


class Ordering(DatasetBase):
    """The methods that choose records by position, or reorder them."""
