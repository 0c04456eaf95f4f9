"""A file that is read in place may be cut, replaced or damaged at any time."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import dscli

from support import wire

ORDER = np.random.default_rng(0).permutation(3000)


def busy_source(name="a.tfrecord"):
    wire.write_examples(Path(name), [{"id": [at], "x": [at] * 20} for at in range(len(ORDER))])
    source = dscli.read(name).indexed("cache")
    assert source.batch(ORDER)["id"].ravel().tolist() == ORDER.tolist()
    return source


@pytest.mark.parametrize("size", [0, 9, 4096, 50_000])
def test_a_cut_file_is_an_error_and_no_crash(size):
    source = busy_source()
    os.truncate("a.tfrecord", size)
    with pytest.raises(dscli.StorageError, match="has changed since it was indexed"):
        source.batch(ORDER)


def test_a_replaced_or_removed_file_is_refused():
    source = busy_source()
    os.replace(shutil.copy("a.tfrecord", "new"), "a.tfrecord")
    with pytest.raises(dscli.StorageError, match="has changed since it was indexed"):
        source[0]
    os.remove("a.tfrecord")
    with pytest.raises(dscli.StorageError, match=r"a\.tfrecord"):
        source[0]


def test_later_damage_is_found_at_its_record():
    source, before = busy_source(), os.stat("a.tfrecord")
    with open("a.tfrecord", "r+b") as file:
        file.seek(-6, os.SEEK_END)
        file.write(b"\x7f")
    os.utime("a.tfrecord", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(dscli.DataError, match=r"record 2999, byte \d+: payload checksum"):
        source.batch(ORDER)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_reads_into_its_own_memory():
    source = busy_source()
    if not (child := os.fork()):
        try:
            os._exit(source.batch(ORDER[::-1])["id"].ravel().tolist() != ORDER[::-1].tolist())
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
