import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("no_new_processes")


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("shape", [(4,), (4, 3), (4, 2, 3)])
def test_stack_equals_numpy(cli, axis, shape):
    a, b = np.random.default_rng(0).random((2, *shape), dtype=np.float32)
    cli.npy("a.npy", a)
    cli.npy("b.npy", b)
    cli(f"zip a.npy b.npy --stack {axis} -o out.npy")
    expected = np.array([np.stack(pair, axis) for pair in zip(a, b, strict=True)])
    found = np.load(cli / "out.npy")
    assert found.dtype == expected.dtype and np.array_equal(found, expected)


def test_stack_of_loose_lists(cli):
    cli.jsonl("a.jsonl", [[1, 2]])
    cli.jsonl("b.jsonl", [[3, 4]])
    assert cli("zip a.jsonl b.jsonl --stack -1").records == [[[1, 3], [2, 4]]]


@pytest.mark.parametrize("write", ["npy", "jsonl"])
def test_unequal_lengths_are_exit_1(cli, write):
    getattr(cli, write)(f"a.{write}", [1, 2, 3])
    getattr(cli, write)(f"b.{write}", [4, 5])
    error = cli(f"zip a.{write} b.{write} -o out.jsonl", code=1).stderr
    assert f"b.{write}) ran out after 2 records" in error
    assert not (cli / "out.jsonl").exists()
    pairs = [{"a": 1, "b": 4}, {"a": 2, "b": 5}]
    assert cli(f"zip a.{write} b.{write} --shortest").records == pairs


def test_names_nest_and_clashes_are_exit_4(cli):
    cli.jsonl("a.jsonl", [{"x": 1}])
    cli.jsonl("b.jsonl", [{"x": 2}])
    assert "'x'" in cli("zip a.jsonl b.jsonl", code=4).stderr
    assert cli("zip a.jsonl other=b.jsonl").records == [{"x": 1, "other": {"x": 2}}]


def test_workers_take_pairs_and_the_guard_holds(cli):
    cli.npy("a.npy", np.arange(5))
    cli.npy("b.npy", np.arange(5) * 10)
    assert cli("zip a.npy b.npy --worker 1/2").records == [{"a": 1, "b": 10}, {"a": 3, "b": 30}]
    for flag in ("--shuffle-files", "--order tfds", "--interleave-sort name"):
        assert "--no-ordering-guard" in cli(f"zip a.npy b.npy {flag}", code=2).stderr


def test_the_stream_so_far_is_the_first_input(cli):
    cli.npy("a.npy", np.arange(4))
    cli.npy("b.npy", np.arange(2))
    found = cli("batch a.npy --size 2 then zip b.npy").records
    assert found == [{"a": [0, 1], "b": 0}, {"a": [2, 3], "b": 1}]
