"""Further epochs of a stream."""

from dataclasses import dataclass
from typing import Annotated

from dscli.operations.base import Operation
from dscli.runtime.errors import require_count
from dscli.runtime.options import option
from dscli.stream.replay import made_once
from dscli.stream.stream import Stream, repeated


@dataclass(frozen=True)
class Repeat(Operation):
    """Runs the stream so far again, as further epochs.

    A shuffle before it gives each epoch a new order, unless
    --no-shuffle-reshuffle-each-iteration is given.

    Example:
        dscli shuffle train.tfrecord then repeat --times 3

    Memory: streams, and caches inputs of up to 250 MiB. A pipe is copied to --tmp.
    """

    times: Annotated[int | None, option("--times N", "How many epochs. Default: for ever.")] = None

    fields = ()
    obstacle = "repeat, since a cluster makes one epoch; name the inputs several times"

    def build(self, stream: Stream) -> Stream:
        require_count("--times", self.times)
        epochs = repeated(stream, self.times)
        # A costly stage keeps only its latest epoch.
        return made_once(epochs) if stream.recordings and self.times != 1 else epochs
