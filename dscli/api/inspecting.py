"""The method that shows what is inside a dataset."""

from dscli.api.base import DatasetBase


class Inspecting(DatasetBase):
    """The method that shows what is inside a dataset."""
