"""The list of layouts. The first that takes a folder or an output has it."""

from dscli.layouts.base import Layout
from dscli.layouts.files import Files
from dscli.layouts.huggingface import SavedDataset
from dscli.layouts.lakehouse import Lakehouse
from dscli.layouts.tfds import Tfds
from dscli.layouts.tree import Trees

LAYOUTS: list[Layout] = [Lakehouse(), SavedDataset(), Tfds(), Trees(), Files()]


def register(layout: Layout) -> None:
    """Adds a layout to this process, ahead of the others."""
    LAYOUTS.insert(0, layout)
