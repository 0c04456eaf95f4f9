import gzip
import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from dscli import DataError, UsageError, check, read

from support import wire

pytestmark = pytest.mark.usefixtures("no_new_processes")

LOCK_V1 = Path(__file__).parents[1] / "data" / "formats" / "lock-v1"
FRAME = len(wire.frame(wire.example({"id": 1, "label": 1})))


def shard(number):
    return f"shards/t.tfrecord-0000{number}-of-00004"


def four_shards(cli):
    for number in range(4):
        cli.tfrecord(shard(number), [{"id": 25 * number + i, "label": i % 3} for i in range(25)])


def flip(path, *offsets):
    data = bytearray(path.read_bytes())
    for offset in offsets:
        data[offset] ^= 4
    path.write_bytes(data)


def faults(path, **options):
    return [str(fault) for fault in check(path, **options).faults]


def test_sound_data_passes(cli):
    four_shards(cli)
    assert cli("check shards").text == "ok: 100 records in 4 files\n"


@pytest.mark.parametrize("inputs", ["shards", "shards/t.tfrecord@4", "'shards/*'"])
def test_one_report_names_both_flipped_bits_and_the_missing_shard(cli, inputs):
    four_shards(cli)
    flip(cli / shard(0), 3 * FRAME + 20)
    flip(cli / shard(1), 7 * FRAME + 1)
    (cli / shard(3)).unlink()
    lines = cli(f"check {inputs}", code=3).stderr.splitlines()
    assert f"{shard(0)}: record 3, byte {3 * FRAME}: payload checksum" in lines[0]
    assert f"{shard(1)}: record 7, byte {7 * FRAME}: length checksum" in lines[1]
    assert shard(3) in lines[2] and "missing" in lines[2]
    assert "3 faults" in lines[3] and "73 records" in lines[3]


def test_json_report_lists_every_fault_of_a_file(cli):
    payloads = [wire.example({"id": i, "label": 1}) for i in range(20)]
    payloads[18] = b"\x0a\x7f"
    (cli / "a.tfrecord").write_bytes(b"".join(map(wire.frame, payloads))[:-3])
    flip(cli / "a.tfrecord", 2, 5 * FRAME + 15, 6 * FRAME + 15)
    report = json.loads(cli("check a.tfrecord --json", code=3).text)
    records = [fault["place"].split(",")[0] for fault in report["faults"]]
    assert records == [f"record {index}" for index in (0, 5, 6, 18, 19)]
    assert (report["ok"], report["exit_code"], report["records"]) == (False, 3, 15)


def test_the_gravest_code_wins(cli):
    good = cli.jsonl("good.jsonl", [{"x": 1}])
    mixed = cli.jsonl("mixed.jsonl", [{"x": 1}, {"x": "a"}])
    (cli / "bad.jsonl").write_text('{"x":\n')
    inputs = [good, mixed, cli / "absent.jsonl", cli / "bad.jsonl"]
    codes = [check(inputs[:count], require="x == 2").exit_code for count in (1, 2, 3, 4)]
    assert codes == [1, 4, 5, 3]
    with pytest.raises(DataError, match=r"absent\.jsonl"):
        check(inputs).raise_for_faults()


@pytest.mark.parametrize("odd", [0, 6543])
def test_one_float_among_integer_labels_is_found(cli, odd):
    records = [{"label": 2.5 if i == odd else i % 10} for i in range(9001)]
    cli.tfrecord("a.tfrecord", records)
    cli.jsonl("a.jsonl", records)
    assert f"a.tfrecord: record {odd}, byte" in cli("check a.tfrecord", code=4).stderr
    (fault,) = faults(cli / "a.jsonl")
    assert f"line {odd + 1}: field 'label': 2.5 is a float, but 9000 other" in fault
    assert not faults(cli / "a.jsonl", cast={"label": "float64"})


def test_json_numbers_and_nulls_are_one_kind(cli):
    prices = [{"price": price} for price in (1, 2.5, 3, None, 4.25)]
    assert not faults(cli.jsonl("a.jsonl", [*prices, {}]))


def test_nested_kinds_are_checked_unless_cast_to_json(cli):
    path = cli.jsonl("a.jsonl", [{"m": {"tags": ["a", "b"]}}, {"m": {"tags": [7]}}])
    (fault,) = faults(path)
    assert "line 2: field 'm/tags': 7 is an integer" in fault
    assert not faults(path, cast={"m": "json"})


def test_a_feature_of_one_value_agrees_with_a_json_scalar(cli):
    paths = [cli.jsonl("a.jsonl", [{"x": 1}]), cli.tfrecord("b.tfrecord", [{"x": 2}])]
    assert not faults(paths)


def test_every_bad_line_is_listed_and_the_rest_are_counted(cli):
    (cli / "a.jsonl").write_text('{"x":1}\n{"x":oops}\n' * 130)
    report = check(cli / "a.jsonl")
    assert [fault.place for fault in report.faults[:100]] == [
        f"line {2 * i}" for i in range(1, 101)
    ]
    assert "30 more" in report.faults[100].cause
    assert (report.records, report.fault_count) == (130, 130)


def test_require_names_each_record_that_fails(cli):
    cli.jsonl("a.jsonl", [{"n": i, "text": "x"} for i in range(10)])
    result = cli("check a.jsonl --require 'n < 8' --require 'len(text) == 1'", code=1)
    assert 'line 9: `n < 8` does not hold for {"n":8}' in result.stderr
    assert "line 10" in result.stderr and "2 faults" in result.stderr
    assert "did you mean 'text'" in cli("check a.jsonl --require 'txet'", code=2).stderr


def test_require_counts_all_failures_and_goes_on_after_an_error(cli):
    path = cli.jsonl("a.jsonl", [{"n": "a"}, *({"n": i} for i in range(500))])
    report = check(path, require="n + 1 > 300")
    assert (report.exit_code, report.fault_count) == (4, 302)


def test_check_after_a_chain_and_on_stdin(cli):
    data = cli.jsonl("a.jsonl", [{"n": i} for i in range(10)]).read_bytes()
    cli("batch a.jsonl --size 5 then check --require 'len(n) == 5'")
    cli("batch a.jsonl --size 4 then check --require 'len(n) == 4'", code=1)
    assert "<stdin>: line 11" in cli("check", stdin=data + b"}\n" + data, code=3).stderr


def test_sidecar_misfits_do_not_stop_the_check(cli):
    source = read(cli.jsonl("a.jsonl", [{"id": i, "label": 1} for i in range(100)]))
    source.write(cli / "shards/t.tfrecord", shards=4)
    (cli / shard(0)).write_bytes((cli / shard(0)).read_bytes()[:-FRAME])
    shutil.copy(cli / shard(2), cli / shard(1))
    flip(cli / shard(3), 20)
    cut, swapped, flipped = faults(cli / "shards")
    assert "24 records, but 25 are declared" in cut and "--no-sidecar" in cut
    assert "first record is not the one" in swapped
    assert "payload checksum" in flipped


def test_a_damaged_sidecar_is_a_fault_and_the_data_is_still_read(cli):
    cli.tfrecord("a.tfrecord", [{"id": 1}])
    (cli / "_a~tfrecord.dscli.json").write_text("{")
    report = check(cli / "a.tfrecord")
    assert (report.exit_code, report.records) == (3, 1)


def test_missing_shards_can_be_allowed(cli):
    four_shards(cli)
    (cli / shard(2)).unlink()
    assert check(cli / "shards").exit_code == 5
    assert check(cli / "shards", allow_missing=True).ok
    assert check(cli / shard(0)).ok


def test_options_that_would_do_nothing_are_refused(cli):
    four_shards(cli)
    assert "stored order" in cli("check shards --shuffle-files", code=2).stderr


def test_a_shard_cut_between_records_fails_its_lock(cli):
    four_shards(cli)
    cli("check shards --write-lock data.lock")
    (cli / shard(2)).write_bytes((cli / shard(2)).read_bytes()[: 20 * FRAME])
    assert check(cli / "shards").ok
    lines = cli("check shards --lock data.lock", code=1).stderr.splitlines()
    assert f"{shard(2)}: the lock data.lock has 25 records, but now there are 20" in lines[0]
    assert len(lines) == 2


def test_a_lock_survives_moving_and_recompressing(cli):
    four_shards(cli)
    check(cli / "shards", write_lock=cli / "data.lock")
    (cli / "moved").mkdir()
    for name in ("shards", "data.lock"):
        shutil.move(cli / name, cli / "moved" / name)
    path = cli / "moved" / shard(1)
    path.write_bytes(gzip.compress(path.read_bytes()))
    cli("check moved/shards --lock moved/data.lock")


def test_a_lock_is_sorted_json_with_the_payloads_sha256(cli):
    four_shards(cli)
    check(cli / "shards", write_lock=cli / "data.lock")
    text = (cli / "data.lock").read_text()
    lock = json.loads(text)
    assert text == json.dumps(lock, indent=2, sort_keys=True) + "\n"
    digest = hashlib.sha256(b"".join(wire.read_payloads(cli / shard(0)))).hexdigest()
    assert lock["files"][0] == {"path": shard(0), "records": 25, "sha256": digest}
    assert lock["fields"]["id"] == {"dtype": "int64", "shape": [1], "present": 100}
    assert cli("count shards --schema data.lock").text == "100\n"


def test_a_lock_says_which_file_and_which_field_changed(cli):
    cli.jsonl("d/a.jsonl", [{"id": 1, "old": "a", "some": 1}, {"id": 2, "old": "b", "some": 1}])
    cli.jsonl("d/gone.jsonl", [])
    check(cli / "d", write_lock=cli / "d/lock.json")
    assert not faults(cli / "d", lock=cli / "d/lock.json")
    cli.jsonl("d/a.jsonl", [{"id": 1.5, "new": [1], "some": 1}, {"id": 2.5, "new": [2]}])
    (cli / "d/gone.jsonl").rename(cli / "d/extra.jsonl")
    report = "\n".join(faults(cli / "d", lock=cli / "d/lock.json"))
    for expected in (
        "a.jsonl: its 2 records are not those in the lock",
        "extra.jsonl: it is not in the lock",
        "gone.jsonl: the lock",
        "field 'id': it was int64, and is now float64",
        "field 'new': it is new, as int64[1]",
        "field 'old': it was string, and is now gone",
        "field 'some': it was in 2 of 2 records, and is now in 1 of 2",
    ):
        assert expected in report


@pytest.mark.parametrize("suffix", ["npy", "npz", "parquet", "arrow", "jsonl.zst"])
def test_a_lock_notices_one_changed_value_in_any_format(cli, suffix):
    path, values = cli / f"data.{suffix}", np.arange(12).reshape(4, 3)
    read(cli.npy("source.npy", values)).write(path)
    check(path, write_lock=cli / "data.lock")
    assert check(path, lock=cli / "data.lock").ok
    values[2, 1] = 99
    read(cli.npy("source.npy", values)).write(path, force=True)
    assert check(path, lock=cli / "data.lock").exit_code == 1


def test_no_lock_is_written_over_data_or_for_faulty_data(cli):
    good, other = cli.jsonl("a.jsonl", [{"x": 1}]), cli.jsonl("b.jsonl", [{"x": "a"}])
    assert not check([good, other], write_lock=cli / "data.lock").ok
    for target, force in ((other, False), (good, True)):
        with pytest.raises(UsageError):
            check(good, write_lock=target, force=force)
    assert cli.names() == ["a.jsonl", "b.jsonl"] and good.read_text() == '{"x": 1}\n'


def test_a_version_1_lock_still_passes_and_is_still_what_is_written(cli):
    folder = shutil.copytree(LOCK_V1, cli / "v1")
    assert check(folder / "data", lock=folder / "data.lock").ok
    assert check(folder / "data", write_lock=folder / "data.lock").lock_written
    assert (folder / "data.lock").read_bytes() == (LOCK_V1 / "data.lock").read_bytes()


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"format_version": 2}', "newer than"), ("[]", "not a lock"), ("{", "not a lock")],
)
def test_a_newer_or_damaged_lock_is_refused(cli, text, cause):
    (cli / "data.lock").write_text(text)
    with pytest.raises(DataError, match=cause):
        check(cli.jsonl("a.jsonl", [1]), lock=cli / "data.lock")


def test_counts_and_checksums_match_the_corpus(cli, shared):
    corpus = shared / "data" / "corpus"
    manifest = json.loads((corpus / "manifest.json").read_text())
    entries = manifest["files"] if isinstance(manifest, dict) else manifest
    locked = 0
    for entry in entries:
        if entry["format"] == "tfrecord" and entry["records"]:
            report = check(corpus / entry["path"], write_lock=cli / "data.lock")
            assert report.records == entry["records"], report.faults
            if report.ok:
                (file,) = json.loads((cli / "data.lock").read_text())["files"]
                assert file["sha256"] == entry["payload_sha256"]
                locked += 1
    assert locked > 5


def test_every_split_of_a_tfds_folder_is_checked(cli):
    source = read(cli.jsonl("a.jsonl", [{"id": i} for i in range(8)]))
    for split in ("train", "test"):
        source.write(cli / "ds", tfds="ds", as_split=split, shards=2)
    assert check(cli / "ds", write_lock=cli / "data.lock").records == 16
    (cli / "ds/ds-test.tfrecord-00001-of-00002").unlink()
    train = cli / "ds/ds-train.tfrecord-00000-of-00002"
    train.write_bytes(b"".join(map(wire.frame, wire.read_payloads(train)[1:])))
    missing, short = faults(cli / "ds")
    assert "ds-test.tfrecord-00001-of-00002: this shard" in missing
    assert "3 records, but 4 are declared" in short
    (cli / "ds/ds-test.tfrecord-00000-of-00002").unlink()
    assert check(cli / "ds").exit_code == 5
