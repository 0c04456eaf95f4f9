"""Compressed input is whole or refused."""

import bz2
import gzip
import lzma
import sys
import zipfile
import zlib
from pathlib import Path

import pytest

from dscli.storage.compression import decompress

from support.cases import FRAMES, GOOD
from support.workdir import ok, run

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CODECS = {".gz": gzip, ".zz": zlib, ".zst": zstd, ".xz": lzma, ".bz2": bz2}


@pytest.mark.parametrize("suffix", CODECS)
def test_other_libraries_read_what_is_written_and_the_reverse(suffix):
    ok("cat", "-o", f"t.tfrecord{suffix}", stdin=GOOD)
    assert CODECS[suffix].decompress(Path(f"t.tfrecord{suffix}").read_bytes()) == GOOD
    members = b"".join(map(CODECS[suffix].compress, [b"", *FRAMES, b""]))
    assert ok("cat", "--to", "tfrecord", stdin=members).stdout == GOOD


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("kind", ["tfrecord", "jsonl"])
def test_every_cut_is_noticed(suffix, kind):
    name = f"t.{kind}{suffix}"
    whole = CODECS[suffix].compress(ok("cat", "--to", kind, stdin=GOOD).stdout)
    for size in range(len(whole)):
        Path(name).write_bytes(whole[:size])
        result = run("count", name)
        assert result.code == 3 and name in result.stderr and not result.stdout, (size, result)


@pytest.mark.parametrize("suffix", CODECS)
def test_no_changed_byte_changes_the_records(suffix):
    written = ok("cat", "--to", "jsonl", "-o", f"t{suffix}", stdin=GOOD)
    whole, expected = Path(f"t{suffix}").read_bytes(), ok("cat", stdin=GOOD).stdout
    assert not written.stdout
    for at in range(len(whole)):
        result = run("cat", stdin=whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :])
        assert result.code == 3 or (result.code, result.stdout) == (0, expected), (at, result)


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("stray", [b"\n", bytes(512) + b"x", b"Done: 5 records\n"])
def test_stray_data_after_the_stream(suffix, stray):
    result = run("count", stdin=CODECS[suffix].compress(GOOD) + stray)
    assert result.code == 3 and "stray data" in result.stderr and "record 5" in result.stderr


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("command", ["count", "check"])
def test_zeros_are_padding_where_the_codec_s_own_tool_allows_them(suffix, command):
    member = CODECS[suffix].compress(GOOD)
    run(command, stdin=member + bytes(512), code=3 if suffix in (".zz", ".zst") else 0)
    run(command, stdin=member + bytes(512) + member, code=0 if suffix == ".xz" else 3)
    run(command, stdin=member + bytes(511) + member, code=3)


@pytest.mark.parametrize("suffix", [".gz", ".xz", ".bz2"])
def test_repair_keeps_what_decompresses(suffix):
    member = CODECS[suffix].compress(GOOD)
    padded = ok("repair", "-", "--to", "tfrecord", stdin=member + bytes(20_000))
    assert padded.stdout == GOOD and "found no damage" in padded.stderr
    cut = ok("repair", "-", "--to", "tfrecord", stdin=member + member[:14])
    assert cut.stdout == GOOD and "stream truncated" in cut.stderr


def test_zstd_with_the_longest_window():
    text = b'{"id":1}\n{"id":2}\n'
    frame = b"\x28\xb5\x2f\xfd\x00\xa8" + (len(text) << 3 | 1).to_bytes(3, "little") + text
    assert ok("cat", stdin=frame).stdout == text


@pytest.mark.parametrize("method", ["xz", "bzip2"])
def test_members_and_padding_may_be_cut_by_a_buffer(method):
    data = (lzma if method == "xz" else bz2).compress(GOOD) * 2 + bytes(8)
    for step in range(1, 24):
        chunks = [data[at : at + step] for at in range(0, len(data), step)]
        assert b"".join(decompress(chunks, method, 64, "t")) == GOOD * 2


def test_archives_are_named():
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.writestr("a.jsonl", "{}")
    Path("t.gz").write_bytes(gzip.compress(gzip.compress(GOOD)))
    for name, cause in [
        ("t.zip", "no NPZ"),
        ("t.gz", "gzip data inside"),
    ]:
        result = run("count", name)
        assert result.code == 3 and cause in result.stderr


def test_a_gzip_header_may_be_cut_by_a_buffer():
    header = b"\x1f\x8b\x08\x1e\0\0\0\0\0\xff\x06\0BC\x02\0\0\0name\0comment\0"
    header += zlib.crc32(header).to_bytes(4, "little")[:2]
    data = (header + gzip.compress(GOOD)[10:]) * 2
    assert gzip.decompress(data) == GOOD * 2
    for step in range(1, len(data)):
        chunks = [data[at : at + step] for at in range(0, len(data), step)]
        assert b"".join(decompress(chunks, "gzip", 64, "t.gz")) == GOOD * 2
