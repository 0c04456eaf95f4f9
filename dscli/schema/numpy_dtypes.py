"""The NumPy dtype of each numeric one. NumPy itself has no bfloat16."""

from functools import cache
from typing import Any

import numpy as np


@cache
def numeric_dtype(kind: str) -> np.dtype[Any]:
    if kind != "bfloat16":
        return np.dtype(kind)
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype
