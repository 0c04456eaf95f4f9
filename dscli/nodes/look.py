"""What a use of a stream allows a stage that learns its types from its own results."""

from typing import NamedTuple


class Look(NamedTuple):
    whole: bool = False
    """The use reads every record, so the stage may make them all first. Else it makes a few."""
    stored: bool = False
    """The types are stored or reported, and not only needed to print and compare times."""
    named: tuple[str, ...] = ()
    """The fields by which later stages choose records."""
    repeats: bool = False
    """More epochs will follow."""
    is_dear: bool = False
    """Results that are made ahead cost a pass, or are made again. Only declared types pay that."""


GLANCE = Look()
WHOLE = Look(whole=True, stored=True)
