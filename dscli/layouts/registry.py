"""The list of layouts. The first that takes a folder or an output has it."""

from dscli.layouts.base import Layout
from dscli.layouts.files import Files
from dscli.layouts.hub import HubDataset
from dscli.layouts.huggingface import SavedDataset
from dscli.layouts.lakehouse import Lakehouse
from dscli.layouts.tfds import Tfds
from dscli.layouts.tree import Trees

_OF_ANY_STORE = (Lakehouse(), SavedDataset(), Tfds(), Trees(), Files())
LAYOUTS: list[Layout] = [HubDataset(_OF_ANY_STORE), *_OF_ANY_STORE]


def register(layout: Layout) -> None:
    """Adds a layout to this process, ahead of the others."""
    LAYOUTS.insert(0, layout)
