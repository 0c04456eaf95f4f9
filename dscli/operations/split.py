"""Deals records into named parts. Each row is only marked; the writer takes the parts apart."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Annotated

from dscli.nodes.fields import requiring_fields
from dscli.nodes.stream import Part, Stream
from dscli.operations.apportion import apportion
from dscli.operations.base import SEED, Operation, Scope
from dscli.operations.dealing import Splitter, only_part
from dscli.runtime.errors import UsageError, suggestion
from dscli.runtime.options import option, parse_names

Parts = tuple[tuple[str, str], ...]
"""Each one's name, and its share as it was written."""

_MOST_PARTS = 2**16
_SHARE = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?|\d+/0*[1-9]\d*", re.ASCII)


def parts_of(into: str | Mapping[str, float]) -> Parts:
    """Reads `train=90,val=10`, or a mapping."""
    if isinstance(into, str):
        return tuple(item.partition("=")[::2] for item in into.split(","))
    if not isinstance(into, Mapping):
        raise UsageError(
            f'split needs named shares, as in {{"train": 90, "val": 10}}, not {into!r}'
        )
    return tuple((name, str(share)) for name, share in into.items())


@dataclass(frozen=True)
class Split(Operation):
    """Deals the records at random into disjoint parts of exact size.

    Each part keeps its records' order. -o must hold {split}, or be a --tfds folder.

    Example:
        dscli split all.tfrecord --into train=90,val=10 --stratify label -o '{split}.tfrecord'

    Memory: streams, after a first pass to count; a pipe is copied to --tmp for that.
    Classes beyond --memory spill to --tmp.
    """

    into: Annotated[
        Parts,
        option(
            "--into NAME=SHARE,...",
            "The parts, in proportion: train=90,val=10.",
            parse=lambda flag, text: parts_of(text),
        ),
    ]
    seed: Annotated[int, SEED] = 0
    stratify: Annotated[
        tuple[str, ...],
        option(
            "--stratify F[,G]", "Divide each class in these proportions too.", parse=parse_names
        ),
    ] = ()
    by: Annotated[
        tuple[str, ...],
        option(
            "--by F[,G]",
            "Keep each key on one side, as the data grows too. Sizes are approximate. "
            "To split a part again, give another --seed.",
            parse=parse_names,
        ),
    ] = ()
    consecutive: Annotated[
        bool, option("--consecutive", "The first records go to the first part, and so on.")
    ] = False
    only: str | None = None
    """The name of the one part that is wanted."""

    scope = Scope.EXCHANGE

    @property
    def is_last(self) -> bool:
        return self.only is None

    @property
    def fields(self) -> tuple[str, ...]:
        return self.by or self.stratify

    def build(self, stream: Stream) -> Stream:
        seed, stratify, by, consecutive = self.seed, self.stratify, self.by, self.consecutive
        if by and (stratify or consecutive):
            other = "--stratify" if stratify else "--consecutive"
            raise UsageError(f"--by lets a key alone choose the part, so it cannot go with {other}")
        stream.require_finite("split")
        shares = _weights(self.into)
        if seed and consecutive and not stratify:
            raise UsageError("--consecutive draws nothing at random, so leave out --seed")
        splitter = Splitter(
            requiring_fields(stream, self.fields), shares, seed % 2**64, consecutive
        )
        counts: Sequence[int | None] = [None] * len(shares)
        if stream.count is not None and not by:
            counts = apportion(stream.count, splitter.weights)

        dealt = splitter.by_key(by) if by else splitter.at_random(stratify)
        dealt = replace(dealt, count=stream.count, parts=tuple(map(Part, shares, counts)))
        return dealt if self.only is None else one_part(dealt, self.only)


def one_part(dealt: Stream, name: str) -> Stream:
    names = [part.name for part in dealt.parts]
    if name not in names:
        raise KeyError(f"there is no part '{name}'{suggestion(name, names)}")
    number = names.index(name)
    return only_part(dealt, number, dealt.parts[number].count)


def _weights(pairs: Parts) -> dict[str, int]:
    """Whole numbers in the same proportions."""
    shares: dict[str, Fraction] = {}
    for name, share in ((name.strip(), share.strip().removesuffix("%")) for name, share in pairs):
        if not _SHARE.fullmatch(share) or len(share) > 100:
            raise UsageError(
                f"--into needs a share of 0 or more for '{name}', as in train=90,val=10"
            )
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise UsageError(f"a part's name is made of letters, digits, _, - and ., not '{name}'")
        if name in shares:
            raise UsageError(f"--into names '{name}' twice")
        shares[name] = Fraction(share)
    if not any(shares.values()):
        raise UsageError("--into needs a share above 0")
    if len(shares) > _MOST_PARTS:
        raise UsageError(f"--into takes at most {_MOST_PARTS} parts")
    scale = math.lcm(*(share.denominator for share in shares.values()))
    return {name: int(share * scale) for name, share in shares.items()}
