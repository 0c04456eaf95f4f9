"""Files with dscli's metadata inside, as format version 1 wrote them. Never regenerate these."""

from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "data" / "formats"
RECORDS = [
    {"id": 1, "mixed": [1, "a"], "blob": {"$b64": "/9j/"}, "box": [[1, 2], [3, 4]]},
    {"id": 2, "mixed": {"k": None}, "blob": {"$b64": "/w=="}, "box": [[5, 6], [7, 8]]},
]


@pytest.mark.parametrize("name", ["tfds-v1", "v1.parquet", "v1.arrow"])
def test_version_1_opens_whole(cli, name):
    assert cli("concat", STORED / name).records == RECORDS
