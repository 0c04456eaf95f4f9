import numpy as np
import pytest

import dscli

from support import wire

pytestmark = pytest.mark.usefixtures("no_new_processes")


def test_json_lines_pass_byte_for_byte(cli):
    lines = b'{"n": 1.50, "s":"\\u00e9"}\n{"n":0}\n{ "n":3 }\n'
    assert cli("filter --where 'n > 1'", stdin=lines).stdout == lines.replace(b'{"n":0}\n', b"")


def test_examples_pass_byte_for_byte(cli):
    source = cli.tfrecord("in.tfrecord", [{"id": n, "name": f"n{n}"} for n in range(10)])
    cli("filter in.tfrecord --where 'id % 3 == 0' --where \"name != 'n6'\" -o out.tfrecord")
    payloads = wire.read_payloads(source)
    assert wire.read_payloads(cli / "out.tfrecord") == [payloads[n] for n in (0, 3, 9)]


def test_a_bare_array_keeps_its_type_and_is_counted_anew(cli):
    array = np.arange(12, dtype="uint8").reshape(6, 2)
    cli.npy("a.npy", array)
    cli("filter a.npy --where 'sum(value) > 9' -o b.npy")
    np.testing.assert_array_equal(np.load(cli / "b.npy"), array[3:], strict=True)
    assert cli("filter a.npy --where 'value[0] == 2' then count").text == "1\n"


def test_code_is_refused_and_never_run(cli):
    cli.jsonl("a.jsonl", [{"x": 1}])
    cli("filter a.jsonl --where", '__import__("os")', code=2)
    cli("filter a.jsonl --where", '__import__("os").mkdir("made")', code=2)
    assert cli.names() == ["a.jsonl"]


def test_a_misspelt_field_is_named_with_the_nearest_real_one(cli):
    cli.jsonl("a.jsonl", [{"label": 1, "other": 2}])
    result = cli("filter a.jsonl --where 'lable > 0'", code=2)
    assert "'lable'; did you mean 'label'" in result.stderr
    assert not result.stdout


def test_an_error_gives_the_place_and_leaves_no_output(cli):
    cli.jsonl("a.jsonl", [{"x": 5}, {}])
    message = cli("filter a.jsonl --where 'x > 3' -o b.jsonl", code=4).stderr
    assert "a.jsonl: line 2: field 'x'" in message
    assert "`x is not None`" in message
    assert cli.names() == ["a.jsonl"]


def test_batches_in_which_nothing_passes_do_not_end_the_stream(cli):
    source = cli.jsonl("a.jsonl", [{"n": n, "text": "x" * 200} for n in range(20_000)])
    kept = dscli.read(source).filter("n in (5, 19999)").select(keep="n").batch(5)
    kept.write(cli / "b.jsonl")
    assert (cli / "b.jsonl").read_text() == '{"n":[5,19999]}\n'
