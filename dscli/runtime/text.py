"""Words for messages."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Text that a terminal can only show: what controls, hides or reorders becomes an escape."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def first_field(paths: Sequence[str]) -> str:
    """Names the fields that one remark is about."""
    return f"field '{paths[0]}'" + f" (and {len(paths) - 1} more)" * (len(paths) > 1)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."
