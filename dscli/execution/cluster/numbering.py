"""Origins that cross between processes, each of which numbers its sources in its own way."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dscli.kernel import Origin
from dscli.nodes.stream import InputFile
from dscli.schema.profile import Extent, Profile

# Packed rows start with their count, and then a `Row` of kernel/rows/base.hpp for each.
_ROW = np.dtype({"names": ["source"], "formats": [np.uint32], "offsets": [12], "itemsize": 32})


class Renumbering:
    def __init__(self, numbers: dict[int, int]) -> None:
        self._numbers = {0: 0, **numbers}
        self._table = np.zeros(max(self._numbers) + 1, np.uint32)
        self._table[list(self._numbers)] = list(self._numbers.values())

    @staticmethod
    def outward(files: Sequence[InputFile]) -> "Renumbering":
        """To positions among the inputs, on which all processes agree."""
        return Renumbering({file.source: position for position, file in enumerate(files, 1)})

    @staticmethod
    def inward(files: Sequence[InputFile]) -> "Renumbering":
        return Renumbering({position: file.source for position, file in enumerate(files, 1)})

    def packed_rows(self, packed: memoryview) -> bytearray:
        copy = bytearray(packed)
        rows = np.frombuffer(copy, _ROW, int.from_bytes(copy[:8], "little"), 8)
        rows["source"] = self._table[rows["source"]]
        return copy

    def counts(self, by_source: Counter[int]) -> Counter[int]:
        return Counter({self._numbers[source]: count for source, count in by_source.items()})

    def origin(self, origin: Origin) -> Origin:
        return self._numbers[origin[0]], origin[1], origin[2]

    def profile(self, profile: Profile) -> Profile:
        return replace(
            profile,
            observations={
                kind: observation._replace(origin=self.origin(observation.origin))
                for kind, observation in profile.observations.items()
            },
            lengths=self._extent(profile.lengths),
            text_bytes=self._extent(profile.text_bytes),
            item=profile.item and self.profile(profile.item),
            fields={name: self.profile(field) for name, field in profile.fields.items()},
        )

    def _extent(self, extent: Extent | None) -> Extent | None:
        return extent and extent._replace(
            least_at=self.origin(extent.least_at), most_at=self.origin(extent.most_at)
        )
