import gzip
import json

import numpy as np
import pytest

from support import wire

pytestmark = pytest.mark.usefixtures("no_new_processes")


def test_two_npys_give_their_twenty_values(cli):
    cli.npy("a.npy", np.arange(10, 20))
    cli.npy("b.npy", np.arange(60, 70))
    expected = [*range(10, 20), *range(60, 70)]
    assert cli("concat a.npy b.npy").records == expected
    cli("concat a.npy b.npy -o both.npy")
    assert np.load(cli / "both.npy").tolist() == expected


def test_loose_tfrecord_takes_the_shapes_of_an_npz(cli):
    cli.tfrecord("a.tfrecord", [{"x": [0.5, 1.0, 1.5, 2.0], "y": 7}])
    np.savez(cli / "b.npz", x=np.ones((2, 2, 2), np.float32), y=np.array([8, 9], np.int32))
    cli("concat a.tfrecord b.npz -o all.tfrecord")
    ones = [[1.0, 1.0], [1.0, 1.0]]
    assert cli("concat all.tfrecord").records == [
        {"x": [[0.5, 1.0], [1.5, 2.0]], "y": 7},
        {"x": ones, "y": 8},
        {"x": ones, "y": 9},
    ]
    assert wire.read_examples(cli / "all.tfrecord")[2] == {"x": [1.0] * 4, "y": [9]}


def test_numbers_widen_only_exactly(cli):
    cli.npy("i32.npy", np.array([2**31 - 1], np.int32))
    cli.npy("f32.npy", np.array([0.5], np.float32))
    cli.npy("i64.npy", np.array([2**53 + 1]))
    cli("concat i32.npy f32.npy -o wide.npy")
    assert np.load(cli / "wide.npy").tolist() == [2.0**31 - 1, 0.5]
    error = cli("concat i64.npy f32.npy", code=4).stderr
    assert "i64.npy" in error and "f32.npy" in error and "--cast" in error


def test_a_dimension_that_differs_becomes_variable(cli):
    cli.npy("a.npy", np.zeros((1, 2), int))
    cli.npy("b.npy", np.ones((1, 3), int))
    cli("concat a.npy b.npy -o t.tfrecord")
    assert cli("concat t.tfrecord").records == [[0, 0], [1, 1, 1]]


def test_fields_must_agree_across_formats(cli):
    cli.jsonl("a.jsonl", [{"x": 1, "extra": 2}])
    cli.tfrecord("b.tfrecord", [{"x": 3}])
    assert "--union" in cli("concat a.jsonl b.tfrecord", code=4).stderr
    assert cli("concat a.jsonl b.tfrecord --union").records == [{"x": 1, "extra": 2}, {"x": [3]}]


def test_json_lines_are_copied_byte_for_byte(cli):
    text = '{"b":  1.10, "a": "\\u00e9"}\n[1e5]\n'
    assert cli("concat", stdin=text).text == text


@pytest.mark.parametrize(
    "name",
    [
        "t.tfrecord",
        "t.tfrecord.gz",
        "t.tfrecord.zz",
        "t.jsonl.zst",
        "t.npy",
        "t.npz",
        "t.arrow",
        "t.parquet",
    ],
)
def test_content_is_found_under_any_name_and_on_stdin(cli, name):
    records = [{"a": i, "b": [i, i + 0.5], "c": f"é{i}"} for i in range(5)]
    cli.jsonl("in.jsonl", records)
    cli(f"concat in.jsonl -o {name}")
    assert cli(f"concat {name}").records == records
    assert cli("count", stdin=(cli / name).read_bytes()).text == "5\n"


def test_globs_folders_and_shard_sets_sort_naturally(cli):
    for number in (10, 2, 1):
        cli.jsonl(f"d/s{number}.jsonl", [number])
    (cli / "d/README.md").write_text("not data")
    assert cli("concat d").records == cli("concat '**/s*.jsonl'").records == [1, 2, 10]
    cli("concat d --shards 2 -o out/t.tfrecord.gz")
    assert cli.names("out")[1:] == ["t.tfrecord-00000-of-00002.gz", "t.tfrecord-00001-of-00002.gz"]
    assert cli("concat out/t.tfrecord.gz@2").records == [1, 2, 10]
    assert cli.shell("dscli concat out/*").records == [1, 2, 10]
    assert gzip.decompress((cli / "out/t.tfrecord-00001-of-00002.gz").read_bytes())
    cli("concat 'nothing*'", code=5)


def test_fields_cast_and_repeat(cli):
    cli.tfrecord("a.tfrecord", [{"x": [1, 2, 3, 4], "y": 7, "z": "skip"}])
    line = "concat a.tfrecord --fields x,y --cast x=uint8[2,2] --cast y=int32[] --repeat 2"
    assert cli(line).records == [{"x": [[1, 2], [3, 4]], "y": 7}] * 2
    cli(f"{line} -o t.npz")
    assert np.load(cli / "t.npz")["x"].dtype == np.uint8
    assert "'x'" in cli("concat a.tfrecord --fields xx", code=2).stderr


def test_an_output_is_replaced_only_by_force(cli):
    cli.jsonl("a.jsonl", [1])
    cli.jsonl("out.jsonl", [2])
    assert "--force" in cli("concat a.jsonl -o out.jsonl", code=2).stderr
    cli("concat a.jsonl -o out.jsonl --force")
    assert json.loads((cli / "out.jsonl").read_text()) == 1
    cli("concat a.jsonl -o a.jsonl --force", code=2)
    assert cli.names() == ["a.jsonl", "out.jsonl"]


@pytest.mark.slow
def test_the_arrow_pipe_keeps_types_and_loose_values(cli):
    cli.npy("a.npy", np.arange(6, dtype=np.uint16).reshape(3, 2))
    cli.shell("dscli concat a.npy --to arrow | dscli concat -o b.npy")
    assert (cli / "b.npy").read_bytes() == (cli / "a.npy").read_bytes()
    text = '{"a":1}\n{"a":"x","b":123456789012345678901234567890}\n'
    (cli / "a.jsonl").write_text(text)
    assert cli.shell("dscli concat a.jsonl --to arrow | dscli concat").text == text


def test_a_flipped_bit_is_exit_3_with_file_record_and_byte(cli):
    data = bytearray(cli.tfrecord("t.tfrecord", [{"a": i} for i in range(5)]).read_bytes())
    size = len(data) // 5
    data[2 * size + 20] ^= 1
    (cli / "t.tfrecord").write_bytes(data)
    result = cli("concat t.tfrecord -o copy.tfrecord", code=3)
    assert f"t.tfrecord: record 2, byte {2 * size}: payload checksum mismatch" in result.stderr
    assert cli.names() == ["t.tfrecord"]


@pytest.mark.parametrize("flag", ["--shuffle-files", "--cycle-length 2"])
def test_ordered_data_refuses_reordering_and_writes_nothing(cli, flag):
    cli.jsonl("a.jsonl", [1, 2])
    cli("concat a.jsonl --ordered --shards 2 -o t.jsonl")
    before = cli.names()
    result = cli(f"concat t.jsonl@2 {flag} -o out/x.jsonl", code=2)
    assert "--no-ordering-guard" in result.stderr
    assert cli.names() == before
    assert "warning" in cli(f"concat t.jsonl@2 {flag} --no-ordering-guard").stderr
