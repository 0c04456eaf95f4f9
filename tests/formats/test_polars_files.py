"""polars writes views, dictionaries of views and fixed lists, which older pyarrows handle badly."""

import datetime
import decimal

import polars as pl
import pytest

from support.workdir import ok, run

LONG = "longer than the twelve bytes of a view"
WRITERS = {"a.parquet": "write_parquet", "a.arrow": "write_ipc", "s.arrow": "write_ipc_stream"}


def frame():
    return pl.DataFrame(
        {
            "text": ["a", None, LONG],
            "bytes": [b"a", None, b"\xff" * 20],
            "category": pl.Series(["x", None, LONG], dtype=pl.Categorical),
            "enum": pl.Series(["x", None, "y"], dtype=pl.Enum(["x", "y"])),
            "categories": pl.Series([["x"], None, [LONG, None]], dtype=pl.List(pl.Categorical)),
            "struct": [{"a": LONG, "b": [1]}, None, {"a": None, "b": []}],
            "pair": pl.Series([["a", LONG], None, ["b", None]], dtype=pl.Array(pl.String, 2)),
            "time": [datetime.datetime(2024, 1, 1), None, datetime.datetime(9999, 1, 1)],
            "price": [decimal.Decimal("1.50"), None, decimal.Decimal("-2.25")],
            "nothing": [None] * 3,
        }
    )


@pytest.mark.parametrize("name", WRITERS)
def test_its_values_come_back(name):
    getattr(frame(), WRITERS[name])(name)
    ok("concat", name, "-o", "b.parquet")
    assert pl.read_parquet("b.parquet").to_dicts() == frame().to_dicts()


@pytest.mark.parametrize("name", WRITERS)
def test_a_type_that_pyarrow_lacks_is_not_called_damage(name):
    getattr(pl.DataFrame({"n": pl.Series([1], dtype=pl.Int128)}), WRITERS[name])(name)
    error = run("count", name, code=3).stderr
    assert "more than 64 bits" in error and "damaged" not in error
