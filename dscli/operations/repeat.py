"""Further epochs of a stream."""

from dataclasses import dataclass
from typing import Annotated

from dscli.nodes.replay import made_once
from dscli.nodes.stream import Stream, repeated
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

    def build(self, stream: Stream, *later: Stream) -> Stream:
        """A cluster gives the `later` epochs too, if they may differ from the first."""
        require_count("--times", self.times)
        if stream.shares and self.times and self.times > 1:
            from dscli.nodes.epochs import in_turn

            return in_turn([stream, *later], 1 if later else self.times)
        epochs = repeated(stream, self.times)
        # A costly stage keeps only its latest epoch.
        return made_once(epochs) if stream.recordings and self.times != 1 else epochs
