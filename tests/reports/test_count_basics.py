import json

import pytest

pytestmark = pytest.mark.usefixtures("no_new_processes")


def test_counts_steps_and_expectations(cli):
    cli.tfrecord("t.tfrecord", [{"a": i} for i in range(42)])
    assert cli("count t.tfrecord").text == "42\n"
    assert cli("count t.tfrecord --batch 10").text == "5\n"
    assert cli("count t.tfrecord --batch 10 --drop-remainder --expect 4").text == "4\n"
    assert cli("count t.tfrecord --expect 43", code=1).text == "42\n"
    assert cli("count t.tfrecord --expect 40..").text == "42\n"
    assert cli("count t.tfrecord --repeat-filenames").text == "infinite\n"


def test_per_file_and_json(cli):
    cli.jsonl("a.jsonl", [1, 2])
    cli.jsonl("b.jsonl", [3])
    assert cli("count a.jsonl b.jsonl --per-file").text == "2\ta.jsonl\n1\tb.jsonl\n"
    assert json.loads(cli("count a.jsonl b.jsonl --json --batch 2").text) == {
        "records": 3,
        "steps": 2,
        "files": [{"path": "a.jsonl", "records": 2}, {"path": "b.jsonl", "records": 1}],
    }
