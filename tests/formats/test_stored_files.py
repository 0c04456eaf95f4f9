"""Files that version 1 of our own formats wrote must open for ever. Never write them again."""

from pathlib import Path

import pytest

from support.workdir import ok, run

FOLDER = Path(__file__).parents[1] / "data" / "formats"
RECORDS = [
    {
        "id": 2**64 - 1,
        "on": True,
        "time": 1700000000.123456,
        "box": [[0.5, 1.0], [2.0, 0.1]],
        "rows": [[1], [], [2, 3]],
        "parts": [{"k": "a", "v": [1e300]}, {"k": "é", "v": []}],
        "meta": {"blob": {"$b64": "/9j/"}, "note": None},
        "any": [1, {"a": None}],
    },
    {"id": 0, "on": False, "time": 0.5, "box": [[0.0, 0.0], [0.0, 0.0]], "rows": [], "parts": []},
]
TABLE_RECORDS = [
    {"id": 1, "mixed": [1, "a"], "blob": {"$b64": "/9j/"}, "box": [[1, 2], [3, 4]]},
    {"id": 2, "mixed": {"k": None}, "blob": {"$b64": "/w=="}, "box": [[5, 6], [7, 8]]},
]
TAR_RECORDS = [
    {"Id": 1, "txt": "é", "blob": {"$b64": "/9j/"}, "box": [[1, 2], [3, 4]], "meta": {"a": 0.1}},
    {"Id": None, "blob": None},
]
PIPES = {
    "json": RECORDS,
    "values": RECORDS,
    "columns": [{"x": [[1, 2], [3, 4]], "s": "é"}],
    "example": [{"id": [n], "text": [f"this is record {n}"]} for n in range(5)],
    "sequence": [{"context": {"id": [7]}, "feature_lists": {"w": [["a", "b"], []]}}],
    "raw": ["hi", {"$b64": "/9j/"}],
}


def test_a_sidecar():
    assert ok("cat", FOLDER / "v1.tfrecord@2").records == RECORDS
    assert "ordered" in run("cat", FOLDER / "v1.tfrecord@2", "--shuffle-files").stderr


def test_a_tar_s_sidecar():
    assert ok("cat", FOLDER / "v1.tar.gz").records == TAR_RECORDS


@pytest.mark.parametrize("encoding", PIPES)
def test_an_arrow_pipe(encoding):
    capture = (FOLDER / f"v1-{encoding}.pipe").read_bytes()
    assert ok("cat", stdin=capture).records == PIPES[encoding]


@pytest.mark.parametrize("name", ["tfds-v1", "v1.parquet", "v1.arrow"])
def test_version_1_opens_whole(cli, name):
    assert cli("concat", FOLDER / name).records == TABLE_RECORDS
