"""`take --skip` counts the records that `batch` made."""

import random


def test_skipping_batches_gives_the_later_ones(inline):
    rng = random.Random(1)
    inline.jsonl("a.jsonl", [{"x": number, "y": "y" * 900} for number in range(2500)])
    for _ in range(12):
        size, step = rng.choice([1, 7, 32, 1300, 4000]), rng.choice([1, 3])
        batch = f"batch a.jsonl --size {size} {rng.choice(['', '--drop-remainder', '--pad'])}"
        whole = inline(batch).records
        skip = rng.choice([1, len(whole) // 2, max(0, len(whole) - 1), len(whole) + 1])
        taken = inline(f"{batch} then take --skip {skip} --step {step} -n 5")
        assert taken.records == whole[skip::step][:5]
        assert (f"the input has {len(whole)} record" in taken.stderr.replace(",", "")) == (
            0 < skip >= len(whole)
        )
