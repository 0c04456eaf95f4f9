"""Rounds shares to whole records. Splits rest on the outcome, so it may never change."""

from collections import deque
from collections.abc import Sequence


def apportion(total: int, weights: Sequence[int]) -> list[int]:
    """By largest remainder; among equal remainders the first wins."""
    whole = sum(weights)
    counts = [total * weight // whole for weight in weights]
    by_remainder = sorted(range(len(weights)), key=lambda at: -(total * weights[at] % whole))
    for at in by_remainder[: total - sum(counts)]:
        counts[at] += 1
    return counts


def apportion_table(totals: Sequence[int], weights: Sequence[int]) -> list[list[int]]:
    """A row of shares for each total, whose columns add up to `apportion(sum(totals), weights)`.

    Each cell is its exact share rounded up or down, if the columns allow that at all.
    """
    whole = sum(weights)
    table = [[total * weight // whole for weight in weights] for total in totals]
    remainders = [[total * weight % whole for weight in weights] for total in totals]
    row_needs = [total - sum(row) for total, row in zip(totals, table, strict=True)]
    column_needs = [
        wanted - sum(row[column] for row in table)
        for column, wanted in enumerate(apportion(sum(totals), weights))
    ]
    raised: list[dict[int, None]] = [{} for _ in weights]  # for each column, an ordered set of rows

    cells = [
        (-left, at, column) for at, row in enumerate(remainders) for column, left in enumerate(row)
    ]
    for left, at, column in sorted(cells):
        if left and row_needs[at] and column_needs[column]:
            raised[column][at] = None
            row_needs[at] -= 1
            column_needs[column] -= 1
    for at in range(len(table)):
        while row_needs[at] and _make_room(at, remainders, raised, column_needs):
            row_needs[at] -= 1
    for column, rows in enumerate(raised):
        for at in rows:
            table[at][column] += 1
    spare = (column for column, needs in enumerate(column_needs) for _ in range(needs))
    for at, needs in enumerate(row_needs):
        for _ in range(needs):
            table[at][next(spare)] += 1
    return table


def _make_room(
    start: int, remainders: list[list[int]], raised: list[dict[int, None]], column_needs: list[int]
) -> bool:
    """Rounds up one more cell of a row, by moving other rows' roundings along a shortest path."""
    entered_by: dict[int, int] = {}
    leaves: dict[int, int | None] = {start: None}
    queue = deque([start])
    while queue:
        row = queue.popleft()
        for column, left in enumerate(remainders[row]):
            if not left or column in entered_by or row in raised[column]:
                continue
            entered_by[column] = row
            if column_needs[column]:
                column_needs[column] -= 1
                raised[column][row] = None
                while (vacated := leaves[row]) is not None:
                    del raised[vacated][row]
                    row = entered_by[vacated]
                    raised[vacated][row] = None
                return True
            others = [other for other in raised[column] if other not in leaves]
            leaves.update(dict.fromkeys(others, column))
            queue.extend(others)
    return False
