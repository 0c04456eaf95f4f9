from fractions import Fraction
from itertools import product
from math import ceil, floor

from hypothesis import example, given, settings
from hypothesis import strategies as st

from dscli.operations.apportion import apportion, apportion_table


def test_the_largest_remainders_are_rounded_up():
    assert apportion(10, [1, 1, 1]) == [4, 3, 3]
    assert apportion(7, [80, 10, 10]) == [5, 1, 1]
    assert apportion(4, [90, 10]) == [4, 0]
    assert apportion(5, [0, 1, 1]) == [0, 3, 2]


def roundings(total, weights):
    shares = [Fraction(total * weight, sum(weights)) for weight in weights]
    rows = product(*({floor(share), ceil(share)} for share in shares))
    return [list(row) for row in rows if sum(row) == total]


def column_sums(table):
    return [sum(column) for column in zip(*table, strict=True)]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(0, 30), min_size=1, max_size=4),
    st.lists(st.integers(0, 9), min_size=1, max_size=5).filter(any),
)
@example([9, 12], [4, 3, 4, 4, 3])  # it is not
def test_a_table_is_rounded_cell_by_cell_whenever_that_is_possible(totals, weights):
    table = apportion_table(totals, weights)
    wanted = apportion(sum(totals), weights)
    assert [sum(row) for row in table] == totals
    assert column_sums(table) == wanted
    allowed = [roundings(total, weights) for total in totals]
    if any(row not in rows for row, rows in zip(table, allowed, strict=True)):
        assert all(column_sums(other) != wanted for other in product(*allowed))
