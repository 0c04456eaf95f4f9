"""A small file after another like it is opened by a shortcut, which must find the same."""

import gzip
import random

from dscli.layouts.slices import DataFile
from dscli.reading.opening import open_file
from dscli.reading.small_files import open_in_turn
from dscli.runtime.errors import DscliError
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings
from dscli.storage.local import LOCAL

from support import wire
from support.generate import mutated


def random_content(rng):
    sequence = wire.SequenceExample()
    sequence.feature_lists.feature_list["steps"].feature.add().int64_list.value.append(1)
    odd = [b"", b"raw bytes", wire.example({"\x01": [1]}), sequence.SerializeToString()]
    payloads = [
        wire.example({"x": [rng.randrange(99)]}) if rng.random() < 0.97 else rng.choice(odd)
        for _ in range(rng.choice([0, 1, 3, 20]))
    ]
    content = wire.frame(*payloads)
    others = [mutated(rng, content), content[:-1], gzip.compress(content), b'{"x":1}\n']
    return content if rng.random() < 0.8 else rng.choice(others)


def found(opened_files):
    seen = []
    try:
        for each in opened_files:
            seen.append((each._replace(source=None), vars(each.source)))
    except DscliError as error:
        seen.append(str(error))
    return seen


def test_files_open_in_turn_as_each_does_alone(tmp_path):
    rng = random.Random(1)
    for _ in range(300):
        files = []
        for number in range(6):
            path = tmp_path / f"{number}{rng.choice(['.tfrecord', '.tfrecord', '', '.jsonl'])}"
            path.write_bytes(random_content(rng))
            files.append(DataFile(LOCAL.stat(str(path)), rng.choice([None] * 9 + ["name"])))
        told = rng.choice([None, None, None, "tfrecord", "tfrecord:raw", "tfrecord:example"])
        how = ReadOptions(format=told), Settings(max_record_size=rng.choice([8, *[1 << 20] * 9]))
        assert found(open_in_turn(files, *how)) == found(open_file(each, *how) for each in files)


def test_a_swapped_small_shard_is_still_refused(inline):
    inline.jsonl("in.jsonl", [{"x": number} for number in range(9)])
    inline("concat in.jsonl -o d/a.tfrecord --shards 3")
    second, third = (inline / f"d/a.tfrecord-0000{number}-of-00003" for number in (1, 2))
    third.write_bytes(second.read_bytes())
    assert "its first record is not the one that was written" in inline("count d", code=1).stderr
