"""A Loader and `Dataset.batch` pad as the command does."""

import numpy as np
import pytest

import dscli

CHATS = [
    {"tokens": [5, 6, 7], "labels": [-100, -100, 7]},
    {"tokens": [8], "labels": [8]},
    {"tokens": [1, 2], "labels": [3, 4]},
    {"tokens": [3], "labels": [4]},
]


@pytest.mark.parametrize("name", ["a.jsonl", "b.parquet"])
def test_the_side_the_mask_and_the_labels(inline, own_cache, name):
    inline("concat -o b.parquet", inline.jsonl("a.jsonl", CHATS))
    data, options = dscli.read(name), {"pad_side": "left", "pad_mask": True, "pad_value": 2}
    expected = inline(f"batch {name} --size 2 --pad-side left --pad-mask --pad-value 2").records
    assert expected[1]["labels"] == [[3, 4], [-100, 4]]
    ranks = [dscli.Loader(data, 2, rank=r, world_size=2, shuffle=False, **options) for r in (0, 1)]
    joined = [
        {key: np.concatenate([a[key], b[key]]) for key in a} for a, b in zip(*ranks, strict=True)
    ]
    indexed = [data.indexed().batch(pair, **options) for pair in ([0, 1], [2, 3])]
    for batches in (joined, indexed, list(data.batch(2, **options))):
        assert [{key: x.tolist() for key, x in batch.items()} for batch in batches] == expected
        assert batches[0]["tokens_mask"].dtype == bool
