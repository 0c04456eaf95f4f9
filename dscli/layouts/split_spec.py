"""TFDS's split specs, such as train[:80%]+test."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dscli.runtime.errors import UsageError, suggestion

_TERM = re.compile(r"([\w.-]+)(?:\[([^\[\]]+)\])?")
_END = re.compile(r"(?:(-?[\d_.]+)(%|shard)?)?")


class Span(NamedTuple):
    """Consecutive records of one split."""

    split: str
    start: int
    stop: int

    def even_split(self, index: int, parts: int, drop_remainder: bool) -> "Span":
        size, remainder = divmod(self.stop - self.start, parts)
        longer = 0 if drop_remainder else remainder
        start, stop = (self.start + size * part + min(part, longer) for part in (index, index + 1))
        return Span(self.split, start, stop)

    def shard_runs(self, shard_lengths: Sequence[int]) -> Iterator[tuple[int, int, int]]:
        """The number of each shard that it overlaps, and how many records to skip and take."""
        offset = 0
        for number, length in enumerate(shard_lengths):
            start, stop = max(self.start, offset), min(self.stop, offset + length)
            if start < stop:
                yield number, start - offset, stop - start
            offset += length


def parse_split(spec: str, shard_lengths: Mapping[str, Sequence[int]]) -> list[Span]:
    spans = []
    for term in re.split(r"\s*\+\s*", spec):
        if not (match := _TERM.fullmatch(term)):
            raise _malformed(term)
        name, selector = match.groups()
        if name == "all":
            if selector:
                raise UsageError(f"--split '{term}': all takes no slice; slice each split by name")
            spans += [Span(name, 0, sum(lengths)) for name, lengths in shard_lengths.items()]
        elif name in shard_lengths:
            spans.append(Span(name, *_bounds(term, selector, shard_lengths[name])))
        else:
            raise UsageError(f"there is no split '{name}'{suggestion(name, shard_lengths)}")
    return spans


def _malformed(term: str) -> UsageError:
    examples = "train, train[:100], train[10%:20%], train[2shard] or train+test"
    return UsageError(f"--split '{term}' is not a split; write it as {examples}")


def _bounds(term: str, selector: str | None, lengths: Sequence[int]) -> tuple[int, int]:
    total = sum(lengths)
    if selector is None:
        return 0, total
    try:
        start, stop = _slice(selector, lengths)
    except ValueError:
        raise _malformed(term) from None
    if max(abs(start), abs(stop)) > total:
        raise UsageError(f"--split '{term}' is out of range: the split has {total} records")
    start, stop = (end + total if end < 0 else end for end in (start, stop))
    if start > stop:
        raise UsageError(f"--split '{term}' runs backwards, from record {start} to {stop}")
    return start, stop


def _slice(selector: str, lengths: Sequence[int]) -> tuple[int, int]:
    """The two ends in records, which count from the end if they are negative."""
    ends = [match for match in map(_END.fullmatch, selector.split(":")) if match]
    if len(ends) != selector.count(":") + 1 or len(ends) > 2 or selector == ":":
        raise ValueError(selector)
    unit = ends[0][2] or ends[-1][2]
    first, last, total = ends[0][1], ends[-1][1], sum(lengths)
    if unit == "shard":
        stop = int(last or 0) + (len(ends) == 1)
        stop += len(lengths) if stop <= 0 else 0
        return sum(lengths[: int(first or 0)]), sum(lengths[:stop])
    if len(ends) == 1:
        raise ValueError(selector)
    if unit != "%":
        return int(first or 0), int(last or total)
    percents = float(first or 0), float(last or 100)
    if max(map(abs, percents)) > 100:
        raise UsageError(f"--split '[{selector}]': a percentage is from -100 to 100")
    return round(percents[0] * total / 100.0), round(percents[1] * total / 100.0)
