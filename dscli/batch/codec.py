"""How a stream's rows are encoded. Rows stay as they were read until a stage needs values."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from dscli.kernel import IDENTITY, Converter


@dataclass(frozen=True)
class Codec:
    """Rows of equal codecs can be mixed, and copied to a file of their format as they are."""

    name: str
    make_decoder: Callable[[Sequence[str]], Converter] = field(compare=False)
    row_type: Hashable = None
    """What else the bytes of a row depend on, such as a dtype and a shape."""
    wraps_scalars: bool = False
    """Without a type, a single value decodes as a list of one."""
    narrow_floats: bool = False
    """It holds a float64 only where the type declares one."""
    sized_floats: bool = True
    """A value may turn out to be a float32."""

    def decoder(self, wanted: Sequence[str] = ()) -> Converter:
        """Rows to values. Given `wanted` paths, it may leave out the other fields."""
        return self.make_decoder(wanted)


VALUES = Codec("values", lambda wanted: IDENTITY)
