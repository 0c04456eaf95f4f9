"""Records to pandas and back."""

import numpy as np
import pandas as pd

import dscli


def test_a_frame_comes_back():
    frame = pd.DataFrame(
        {"x": np.float32([0.5, 2]), "name": ["a", None], "at": pd.to_datetime(["2026-01-01", None])}
    )
    pd.testing.assert_frame_equal(dscli.from_records(frame).to_pandas(), frame)
    assert [each["x"] for each in dscli.from_records({"x": frame["x"]})] == [0.5, 2]


def test_integers_beside_nulls_stay_exact():
    records = dscli.from_records([{"n": 2**53 + 1}, {"n": None}])
    assert records.to_pandas()["n"].tolist() == [2**53 + 1, None]
    assert pd.DataFrame(records).shape == (2, 1)
