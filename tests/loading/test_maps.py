"""A file that is read much is mapped, which changes nothing but the speed."""

import os
import shutil
import sys
from pathlib import Path
from weakref import WeakSet

import numpy as np
import pytest

import dscli

from support import wire

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux copies from a map")
ORDER = np.random.default_rng(0).permutation(3000)


@pytest.fixture(autouse=True)
def no_earlier_maps(monkeypatch):
    monkeypatch.setattr("dscli.storage.maps._mapped", WeakSet())


def is_mapped(name):
    return os.path.abspath(name) in Path("/proc/self/maps").read_text()


def busy_source(name="a.tfrecord", **settings):
    wire.write_examples(Path(name), [{"id": [at], "x": [at] * 20} for at in range(len(ORDER))])
    source = dscli.read(name, settings=dscli.Settings(**settings)).indexed("cache")
    assert source[5]["id"] == 5 and not is_mapped(name)
    assert source.batch(ORDER)["id"].ravel().tolist() == ORDER.tolist()
    return source


def test_maps_take_a_quarter_of_the_memory_at_most():
    names = ["a.tfrecord", "b.tfrecord", "c.tfrecord"]
    sources = [busy_source(name, memory=8 << 20) for name in names]
    assert list(map(is_mapped, names)) == [True, True, False]
    assert [len(source.batch(ORDER)["x"]) for source in sources] == [len(ORDER)] * 3


@pytest.mark.parametrize("size", [0, 9, 4096, 50_000])
def test_a_cut_file_is_an_error_and_no_crash(size):
    source = busy_source()
    assert is_mapped("a.tfrecord")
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
