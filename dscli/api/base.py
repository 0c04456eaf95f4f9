"""What the families of `Dataset` methods share."""

import os
from collections.abc import Iterable
from typing import TypeAlias, TypeVar

from dscli.runtime.errors import UsageError
from dscli.stream.stream import Stream

Path: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Iterable[str]
"""Field names: "a,b", or a list."""
Self = TypeVar("Self", bound="DatasetBase")


class DatasetBase:
    """Methods import their transform when called, so that a command loads only what it runs."""

    def __init__(self, stream: Stream) -> None:
        self._whole = stream

    @property
    def _stream(self) -> Stream:
        """The stream, for every use but writing."""
        if self._whole.parts:
            raise UsageError("split must come last, since it makes several outputs")
        return self._whole

    def _derive(self: Self, stream: Stream) -> Self:
        return type(self)(stream)
