"""Further epochs of a stream."""

from dataclasses import dataclass
from typing import Annotated

from dscli.nodes.store import stored
from dscli.nodes.stream import Stream
from dscli.nodes.unions import repeated
from dscli.operations.base import Operation
from dscli.runtime.errors import require_count
from dscli.runtime.options import option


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

    @property
    def obstacle(self) -> str | None:
        return "repeat without --times, which never ends" if self.times is None else None

    @property
    def epochs(self) -> int | None:
        return self.times

    def build(self, stream: Stream) -> Stream:
        require_count("--times", self.times)
        epochs = repeated(stream, self.times)
        # A costly stage keeps only its latest epoch.
        return stored(epochs) if stream.recordings and self.times != 1 else epochs
