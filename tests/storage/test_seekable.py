"""A file that is read by ranges behaves as any other."""

import io
import random

from dscli.storage.seekable import BufferedFile, SeekableFile


def test_large_and_small_reads_may_follow_each_other(seeds):
    for rng in map(random.Random, seeds(20)):
        data, most = rng.randbytes(400_000), rng.choice([50_000, 1 << 20])

        def read_at(offset, size, data=data, most=most):
            return data[offset : offset + min(size, most)]

        file, expected = BufferedFile(SeekableFile(read_at, len(data))), io.BytesIO(data)
        for _ in range(30):
            if rng.random() < 0.4:
                offset = rng.randrange(len(data))
                assert file.seek(offset) == expected.seek(offset)
            size = rng.choice([1, 100, 9000, 70_000, 200_000, -1])
            assert file.read(size) == expected.read(size)
            assert file.tell() == expected.tell()
