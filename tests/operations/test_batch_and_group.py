import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("no_new_processes")


def test_batches_of_two(cli):
    cli.npy("a.npy", np.arange(5))
    assert cli("batch a.npy --size 2").records == [[0, 1], [2, 3], [4]]
    assert cli("batch a.npy --size 2 --drop-remainder").records == [[0, 1], [2, 3]]
    assert "--drop-remainder" in cli("batch a.npy --size 2 -o b.npy", code=4).stderr


def test_batches_span_epochs(cli):
    for result in (
        cli("batch --size 2 --repeat 3", stdin="0\n1\n2\n3\n4\n"),
        cli("batch --size 2 --repeat 3", cli.npy("a.npy", np.arange(5))),
    ):
        assert len(result.records) == 8
        assert result.records[2] == [4, 0]


def test_a_loose_object_is_listed_whole_and_declared_nesting_is_not(cli):
    cli.jsonl("a.jsonl", [{"m": {"x": 1}, "t": [1]}, {"m": {"x": 2}, "t": [2, 3]}])
    assert cli("batch a.jsonl --size 2").records == [
        {"m": [{"x": 1}, {"x": 2}], "t": [[1], [2, 3]]}
    ]
    cli("concat a.jsonl -o a.tfrecord")
    cli("batch a.tfrecord --size 2 -o b.tfrecord")
    assert cli("concat b.tfrecord").records == [{"m": {"x": [1, 2]}, "t": [[1], [2, 3]]}]


def test_an_endless_producer_and_a_short_reader_end_at_once_and_silently(cli):
    result = cli.shell("""yes '{"a":1}' | dscli batch --size 2 | head -1; exit ${PIPESTATUS[1]}""")
    assert (result.text, result.stderr) == ('{"a":[1,1]}\n', "")


def test_group_by_person(cli):
    persons = ["person1", "person2", "person1", "person3", "person3"]
    cli.jsonl("a.jsonl", [{"person": p, "value": i} for i, p in enumerate(persons, 1)])
    assert cli("group a.jsonl --by person --window 10").records == [
        {"person": "person1", "value": [1, 3]},
        {"person": "person2", "value": [2]},
        {"person": "person3", "value": [4, 5]},
    ]


def test_keys_of_any_type_are_equal_by_value(cli):
    keys = [1, {"a": 1, "b": [2]}, 1.0, True, {"b": [2.0], "a": 1}, None]
    cli.jsonl("a.jsonl", [*({"k": key, "i": i} for i, key in enumerate(keys)), {"i": 6}])
    found = cli("group a.jsonl --by k").records
    assert [record["i"] for record in found] == [[0, 2], [1, 4], [3], [5, 6]]
    assert found[-1]["k"] is None


def test_a_misspelt_key_is_exit_2_before_any_output(cli):
    cli.jsonl("a.jsonl", [{"person": 1}] * 4)
    result = cli("group a.jsonl --by persno --window 2", code=2)
    assert "did you mean 'person'" in result.stderr and not result.stdout
