"""Small shards are held to their sidecar, as large ones are."""


def test_a_swapped_small_shard_is_still_refused(inline):
    inline.jsonl("in.jsonl", [{"x": number} for number in range(9)])
    inline("concat in.jsonl -o d/a.tfrecord --shards 3")
    second, third = (inline / f"d/a.tfrecord-0000{number}-of-00003" for number in (1, 2))
    third.write_bytes(second.read_bytes())
    assert "its first record is not the one that was written" in inline("count d", code=1).stderr
