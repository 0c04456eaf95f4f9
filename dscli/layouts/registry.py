"""The list of layouts. The first that takes a folder or an output has it."""

from dscli.layouts.base import Layout
from dscli.layouts.files import Files
from dscli.layouts.hive import Hive
from dscli.layouts.tfds import Tfds

LAYOUTS: list[Layout] = [Tfds(), Hive(), Files()]


def register(layout: Layout) -> None:
    """Adds a layout to this process, ahead of the others."""
    LAYOUTS.insert(0, layout)
