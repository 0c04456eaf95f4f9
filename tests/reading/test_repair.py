import gzip
import io
import json
import random
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dscli import DataError, DscliWarning, UsageError, repair
from dscli.kernel import Salvager

from support import wire

pytestmark = pytest.mark.usefixtures("no_new_processes")

PAYLOADS = [wire.example({"id": i, "text": f"record {i:03}" * (1 + i % 5)}) for i in range(250)]
FRAMES = [wire.frame(payload) for payload in PAYLOADS]
WHOLE = b"".join(FRAMES)


def start_of(index):
    return sum(map(len, FRAMES[:index]))


def without(index):
    return PAYLOADS[:index] + PAYLOADS[index + 1 :]


def flipped(data, offset, mask=1):
    return data[:offset] + bytes([data[offset] ^ mask]) + data[offset + 1 :]


def mend(cli, data, suffix="tfrecord", name=None):
    """The mended file, and the skipped ranges."""
    source, output, damage = cli / (name or f"bad.{suffix}"), cli / f"mended.{suffix}", []
    source.write_bytes(data)
    repair(source, on_damage=damage.append).write(output, force=True)
    return output, [(each.start, each.stop) for each in damage]


def scan(data, size, lines):
    salvager, rows, gaps = Salvager(0, 2**31, lines=lines), [], []
    for chunk in [*(data[at : at + size] for at in range(0, len(data), size)), b""]:
        found, lost = salvager.feed(chunk, last=not chunk)
        rows += found.to_list()
        gaps += lost
    return rows, gaps


@pytest.mark.parametrize("offset", [1, 20], ids=["length", "payload"])
def test_one_damaged_record_in_250_leaves_249(cli, offset):
    damaged = flipped(WHOLE, start_of(100) + offset)
    (cli / "bad.tfrecord").write_bytes(damaged)
    result = cli("repair bad.tfrecord -o good.tfrecord")
    assert wire.read_payloads(cli / "good.tfrecord") == without(100)
    assert f"bytes {start_of(100)}..{start_of(101)}" in result.stderr
    assert "kept 249 records" in result.stderr
    assert (cli / "bad.tfrecord").read_bytes() == damaged


@pytest.mark.parametrize("index", [0, 249])
@pytest.mark.parametrize("mask", [1, 0xFF])
def test_any_damaged_byte_costs_only_its_record(index, mask):
    for offset in range(start_of(index), start_of(index + 1)):
        rows, gaps = scan(flipped(WHOLE, offset, mask), 4096, lines=False)
        assert rows == without(index)
        assert [gap[1:3] for gap in gaps] == [(start_of(index), start_of(index + 1))]


@given(st.integers(0, 3000), st.integers(0, 300), st.binary(max_size=40), st.integers(1, 200))
def test_records_outside_a_splice_survive_whatever_the_chunks(start, removed, inserted, size):
    whole = WHOLE[: start_of(60)]
    data = whole[:start] + inserted + whole[start + removed :]
    rows, gaps = scan(data, size, lines=False)
    assert (rows, gaps) == scan(data, len(data), lines=False)
    untouched = [i for i in range(60) if start_of(i + 1) <= start or start_of(i) >= start + removed]
    assert {PAYLOADS[i] for i in untouched} <= set(rows) <= set(PAYLOADS)
    assert sum(len(row) + 16 for row in rows) + sum(gap[2] - gap[1] for gap in gaps) == len(data)


def test_frames_inside_a_damaged_payload_are_not_taken_for_records(cli):
    payloads = [b"\xff" + FRAMES[i] + FRAMES[i + 1] for i in range(4)]
    for offset in (0, 9, 12):
        output, _ = mend(cli, flipped(b"".join(map(wire.frame, payloads)), offset))
        assert wire.read_payloads(output) == payloads[1:]


def test_a_payload_that_is_no_example_is_skipped(cli):
    output, ranges = mend(cli, WHOLE + wire.frame(b"\x0a\x7f") + FRAMES[0])
    assert wire.read_payloads(output) == [*PAYLOADS, PAYLOADS[0]]
    assert ranges == [(len(WHOLE), len(WHOLE) + 18)]


@pytest.mark.parametrize(("compress", "bits"), [(gzip.compress, 31), (zlib.compress, 15)])
def test_a_cut_compressed_file_gives_every_record_that_inflates(cli, compress, bits):
    cut = compress(WHOLE)[:-700]
    available = len(zlib.decompressobj(bits).decompress(cut))
    kept = [payload for i, payload in enumerate(PAYLOADS) if start_of(i + 1) <= available]
    assert len(kept) > 100
    assert wire.read_payloads(mend(cli, cut)[0]) == kept


def test_a_wrong_gzip_trailer_loses_no_record(cli):
    output, _ = mend(cli, flipped(gzip.compress(WHOLE), -6))
    assert wire.read_payloads(output) == PAYLOADS
    with pytest.warns(DscliWarning, match="may be altered"):
        output, _ = mend(cli, flipped(gzip.compress(b"1\n2\n"), -6), "jsonl")
    assert output.read_text() == "1\n2\n"


def test_a_damaged_gzip_member_costs_no_later_member(cli):
    members = [gzip.compress(b"".join(FRAMES[at : at + 100])) for at in (0, 100, 200)]
    with pytest.warns(DscliWarning, match="going on"):
        output, _ = mend(cli, members[0] + flipped(members[1], 10, 0x06) + members[2])
    assert wire.read_payloads(output) == PAYLOADS[:100] + PAYLOADS[200:]


def test_types_in_a_sidecar_are_kept(cli):
    cli.npy("a.npy", np.arange(40, dtype=np.uint8).reshape(10, 2, 2))
    cli("cat a.npy -o a.tfrecord")
    (cli / "a.tfrecord").write_bytes(flipped((cli / "a.tfrecord").read_bytes(), 20))
    assert "kept 9 of the 10 declared" in cli("repair a.tfrecord -o b.tfrecord").stderr
    cli("cat b.tfrecord -o b.npy")
    assert np.array_equal(np.load(cli / "b.npy"), np.load(cli / "a.npy")[1:])


def test_bad_lines_are_dropped_whole(cli):
    lines = [b'{"a": 1}', b'{"a":', b'{"a":2}', b"12abc", b'"\xff"', b"", b'{"a":3}{"a":4}', b'{"a']
    output, ranges = mend(cli, b"\r\n".join(lines), "jsonl")
    assert output.read_text() == '{"a": 1}\n{"a":2}\n{"a":3}\n{"a":4}\n'
    assert ranges == [(10, 17), (26, 33), (33, 38), (56, 59)]


def test_nothing_inside_a_bad_indented_value_passes_for_a_record(cli):
    values = [json.dumps({"id": i, "list": [i]}, indent=2) + "\n" for i in range(3)]
    output, _ = mend(cli, "".join(values).replace('"id": 1', '"id" 1').encode(), "jsonl")
    assert output.read_text() == '{"id":0,"list":[0]}\n{"id":2,"list":[2]}\n'


def test_a_number_cut_by_its_compression_is_not_kept(cli):
    compressor = zlib.compressobj(wbits=31)
    cut = compressor.compress(b"1000\n20") + compressor.flush(zlib.Z_SYNC_FLUSH)
    assert mend(cli, cut, "jsonl")[0].read_text() == "1000\n"


@pytest.mark.parametrize("seed", range(20))
def test_lines_are_kept_exactly_if_python_parses_them(seed):
    chance, lines = random.Random(seed), []
    for i in range(40):
        line = json.dumps({"id": i, "é": [1.5, None, "é"]}, ensure_ascii=False).encode()
        lines.append(line[: chance.randrange(1, len(line))] if chance.random() < 0.3 else line)
    rows, gaps = scan(b"\n".join(lines), chance.randrange(1, 60), lines=True)
    assert rows == [line for line in lines if line.endswith(b"}")]
    assert [gap[0][2] - 1 for gap in gaps] == [i for i in range(40) if lines[i][-1:] != b"}"]


def test_a_cut_npy_keeps_its_whole_rows(cli):
    array, file = np.arange(300, dtype=">f4").reshape(100, 3), io.BytesIO()
    np.save(file, array)
    output, ranges = mend(cli, file.getvalue()[:-17], "npy")
    assert np.array_equal(np.load(output), array[:98]) and np.load(output).dtype == array.dtype
    assert ranges == [(128 + 98 * 12, 128 + 1200 - 17)]


def test_a_sound_file_is_copied_from_stdin(cli):
    result = cli("repair --to tfrecord", stdin=WHOLE)
    assert result.stdout == WHOLE and "no damage" in result.stderr


def test_the_input_is_never_the_output_and_nothing_sound_is_an_error(cli):
    (cli / "a.tfrecord").write_bytes(FRAMES[0][:-1])
    with pytest.raises(UsageError, match="also the input"):
        repair(cli / "a.tfrecord").write(cli / "a.tfrecord", force=True)
    with pytest.raises(DataError, match="nothing to save"):
        repair(cli / "a.tfrecord").write(cli / "b.tfrecord")
    assert cli.names() == ["a.tfrecord"]
