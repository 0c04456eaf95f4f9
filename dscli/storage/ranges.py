"""Names with ranges of numbers in them, such as laion-{000..127}.tar."""

import math
import re
from collections.abc import Iterator
from itertools import product

from dscli.runtime.errors import UsageError

_RANGE = re.compile(r"\{([0-9]{1,18})\.\.([0-9]{1,18})\}")
_MOST_NAMES = 1_000_000


def has_range(text: str) -> bool:
    return bool(_RANGE.search(text))


def expand_ranges(text: str) -> Iterator[str]:
    """As a shell does: both ends count, and a leading zero pads every number."""
    ends = _RANGE.findall(text)
    if math.prod(abs(int(last) - int(first)) + 1 for first, last in ends) > _MOST_NAMES:
        raise UsageError(f"its ranges give more than {_MOST_NAMES:,} names", file=text)
    pieces = _RANGE.split(text)[::3]
    for numbers in product(*(_numbers(first, last) for first, last in ends)):
        yield "".join(map(str.__add__, pieces, (*numbers, "")))


def _numbers(first: str, last: str) -> list[str]:
    is_padded = any(len(end) > 1 and end[0] == "0" for end in (first, last))
    width = max(len(first), len(last)) if is_padded else 0
    step = 1 if int(first) <= int(last) else -1
    return [f"{number:0{width}}" for number in range(int(first), int(last) + step, step)]
