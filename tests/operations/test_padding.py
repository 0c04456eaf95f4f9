"""Padding, buckets and unbatch."""

import json
import random

import numpy as np
import pytest

import dscli
from dscli.runtime.errors import DataError, TypeConflictError, UsageError

from support import wire

pytestmark = pytest.mark.usefixtures("no_new_processes")

RAGGED = [{"id": 0, "x": [5, 0]}, {"id": 1, "x": [5]}, {"id": 2, "x": []}]


@pytest.fixture
def printed(cli):
    def records_of(dataset):
        dataset.write(cli / "printed.jsonl", force=True)
        return [json.loads(line) for line in (cli / "printed.jsonl").read_text().splitlines()]

    return records_of


@pytest.fixture
def loose(cli):
    return lambda *records, **options: dscli.read(cli.jsonl("in.jsonl", records), **options)


@pytest.fixture(params=["loose", "declared"])
def either(request, cli, loose):
    def declared(*records):
        loose(*records).write(cli / "declared.tfrecord", force=True)
        return dscli.read(cli / "declared.tfrecord")

    return loose if request.param == "loose" else declared


def test_trailing_zeros_and_empty_lists_survive_a_tfrecord(cli):
    cli.jsonl("a.jsonl", RAGGED)
    cli("batch a.jsonl --size 3 --pad -o b.tfrecord")
    stored = {"id": [0, 1, 2], "x": [5, 0, 5, 0, 0, 0], "x_length": [2, 1, 0]}
    assert wire.read_examples(cli / "b.tfrecord") == [stored]
    assert cli("unbatch b.tfrecord").records == RAGGED
    assert cli("unbatch b.tfrecord --no-sidecar --unpad").records == RAGGED


def test_json_tells_nothing_of_padding(cli):
    padded = cli("batch --size 3 --pad", cli.jsonl("a.jsonl", RAGGED)).stdout
    assert cli("unbatch", stdin=padded).records[1] == {"id": 1, "x": [5, 0], "x_length": 1}
    assert cli("unbatch --unpad", stdin=padded).records == RAGGED


def test_the_arrow_pipe_tells_of_padding(cli):
    cli.jsonl("a.jsonl", RAGGED)
    script = "dscli batch a.jsonl --size 2 --pad --to arrow | dscli unbatch"
    assert cli.shell(script).records == RAGGED


@pytest.mark.mostly_slow(every=5)
@pytest.mark.parametrize("store", [None, "tfrecord", "parquet", "arrow"])
@pytest.mark.parametrize("shape", ["fields", "bare", "named value"])
def test_unbatch_undoes_batch(cli, either, printed, store, shape):
    rng = random.Random(f"{store} {shape}")

    def some(*items):
        return rng.choices(items, k=rng.randrange(4))

    make = {
        "fields": lambda: {"n": 1, "i": some(0, 7), "f": some(0.0, 0.5), "s": some("", "é")},
        "bare": lambda: some(0, 5),
        "named value": lambda: {"value": some(False, True)},
    }[shape]
    records = [make() for _ in range(23)]
    filler = True if shape == "named value" else 9
    for number, options in enumerate([{}, {"pad": True}, {"pad_value": filler}]):
        batches = either(*records).batch(rng.randrange(1, 6), **options)
        if store:
            batches.write(cli / f"{number}.{store}")
            batches = dscli.read(cli / f"{number}.{store}")
        batches.unbatch().write(cli / f"back{number}.tfrecord")
        assert printed(dscli.read(cli / f"back{number}.tfrecord")) == records


def test_padding_is_followed_through_other_stages(either, printed):
    padded = either(*RAGGED).batch(2, pad=True)
    assert printed(padded.batch(2).unbatch().unbatch()) == RAGGED
    renamed = padded.select(rename={"x": "y"}).select(rename={"x_length": "n"}, drop="id")
    assert printed(renamed.filter("len(n)").unbatch()) == [{"y": r["x"]} for r in RAGGED]
    assert printed(padded.select(keep="x").unbatch())[1] == {"x": [5, 0]}


def test_a_length_of_the_users_own_cuts_nothing(either, printed):
    records = [{"x": [1, 2], "x_length": 1}] * 2
    assert printed(either(*records).batch(2).unbatch()) == records


def test_values_and_lengths(cli):
    cli.jsonl("a.jsonl", [{"n": [1, 2, 3], "s": ["a"], "t": [], "b": [True]}, {"t": ["c"]}])
    options = "--pad-value -1 --pad-value 's=<pad>' --pad-to n=2 --truncate --pad-to s=2"
    assert cli(f"batch a.jsonl --size 2 {options}").records == [
        {
            "n": [[1, 2], [-1, -1]],
            "n_length": [2, 0],
            "s": [["a", "<pad>"], ["<pad>", "<pad>"]],
            "s_length": [1, 0],
            "t": [[""], ["c"]],
            "t_length": [0, 1],
            "b": [[True], [False]],
            "b_length": [1, 0],
        }
    ]


def test_a_batch_of_empty_lists_is_padded_with_the_fields_kind(either, printed):
    batches = either({"s": []}, {"s": ["a"]}).batch(1, pad_to={"s": 2})
    assert [batch["s"] for batch in printed(batches)] == [[["", ""]], [["a", ""]]]


def test_pad_to_makes_an_array_of_the_declared_dtype(cli, loose):
    records = loose(*RAGGED, cast={"x": "int16[-1]"})
    records.batch(1, pad_to={"x": 3}, pad_value=-1).write(cli / "a.npz")
    wanted = np.array([[[5, 0, -1]], [[5, -1, -1]], [[-1, -1, -1]]], "int16")
    np.testing.assert_array_equal(np.load(cli / "a.npz")["x"], wanted, strict=True)


def test_fixed_shapes_gain_no_length(cli, printed):
    array = dscli.read(cli.npy("a.npy", np.ones((2, 2), "uint8")))
    assert printed(array.batch(2, pad=True)) == [[[1, 1], [1, 1]]]
    longer = array.batch(2, pad_to={"value": 3})
    assert printed(longer) == [{"value": [[1, 1, 0], [1, 1, 0]], "value_length": [2, 2]}]
    assert printed(longer.unbatch()) == [[1, 1], [1, 1]]


def test_nested_lists_and_lists_of_objects(either, printed):
    first = {"g": [[1, 2], [3, 4]], "o": [{"k": "a", "n": 1}]}
    padded = either(first, {"g": [[5]], "o": []}).batch(2, pad=True)
    (batch,) = printed(padded)
    assert batch["g"] == [[[1, 2], [3, 4]], [[5, 0], [0, 0]]]
    assert batch["o"] == [first["o"], [{"k": "", "n": 0}]]
    assert printed(padded.unbatch()) == [first, {"g": [[5, 0]], "o": []}]


def test_loose_features(cli, printed):
    path = cli.tfrecord("a.tfrecord", [{"k": 1, "f": [0.5, 1.5], "s": "a"}, {"k": 1, "f": [2.5]}])
    assert printed(dscli.read(path).group("k", pad_value=-1)) == [
        {
            "f": [[0.5, 1.5], [2.5, -1.0]],
            "f_length": [2, 1],
            "k": [1],
            "s": [["a"], [""]],
            "s_length": [1, 0],
        }
    ]
    path = cli.tfrecord("b.tfrecord", [{"k": 1, "v": [2, 3]}, {"k": 4, "v": [5]}])
    assert printed(dscli.read(path).unbatch()) == [
        {"k": k, "v": v} for k, v in [(1, 2), (1, 3), (4, 5)]
    ]


def test_group_pads_and_unbatch_repeats_the_key(cli):
    records = [{"user": "a", **record} for record in RAGGED]
    cli.jsonl("a.jsonl", records)
    (group,) = cli("group a.jsonl --by user --pad-to x=3").records
    assert (group["user"], group["x"][1]) == ("a", [5, 0, 0])
    assert cli("group a.jsonl --by user --pad then unbatch").records == records


@pytest.mark.parametrize(
    ("options", "error", "complaint"),
    [
        ({"pad_to": {"x": 1}}, TypeConflictError, "--truncate"),
        ({"pad_to": {"xx": 1}}, UsageError, "did you mean 'x'"),
        ({"pad_to": {"x": 0}}, UsageError, "from 1"),
        ({"pad_to": {"id": 4}}, (UsageError, TypeConflictError), "only lists"),
        ({"pad_to": {"x": 2**31 - 1}}, DataError, "2 GiB"),
        ({"pad_value": {"x": "a"}}, TypeConflictError, "--pad-value"),
        ({"truncate": True}, UsageError, "needs --pad-to"),
        ({"bucket_by": "x"}, UsageError, "needs --boundaries"),
        ({"boundaries": [2]}, UsageError, "needs --bucket-by"),
        ({"bucket_by": "x", "boundaries": [2, 2]}, UsageError, "ascend"),
        ({"bucket_by": "y", "boundaries": [2]}, UsageError, "no record has"),
    ],
)
def test_refused_options(either, printed, options, error, complaint):
    with pytest.raises(error, match=complaint):
        printed(either(*RAGGED).batch(3, **options))


@pytest.mark.parametrize(
    ("records", "options", "complaint"),
    [
        ([{"x": [1], "x_length": 1}], {}, "overwrite"),
        ([{"x": [1]}, {"x": 2}], {}, "mixed"),
        ([{"x": [[1], 2]}], {}, "mixed"),
        ([{"a": {"x": [1]}}], {"pad_to": {"a/x": 2}}, "listed whole"),
    ],
)
def test_what_cannot_be_padded(loose, printed, records, options, complaint):
    with pytest.raises(TypeConflictError, match=complaint):
        printed(loose(*records).batch(2, pad=True, **options))


def test_a_value_must_fit_the_dtype(loose, printed):
    for cast in ("uint8", "uint8[-1]"):
        with pytest.raises(TypeConflictError, match="--pad-value"):
            printed(loose(*RAGGED, cast={"x": cast}).batch(3, pad_value=-1))


def test_unbatch_needs_lists_of_one_length(cli, loose, printed):
    cli.jsonl("a.jsonl", [{"a": [1, 2], "m": {"b": [3, 4]}, "c": [5, 6, 7]}])
    assert "line 1: field 'c'" in cli("unbatch a.jsonl", code=4).stderr
    assert cli("unbatch a.jsonl --keep c").records[1] == {"a": 2, "m": {"b": 4}, "c": [5, 6, 7]}
    with pytest.raises(TypeConflictError, match="no list"):
        printed(loose({"a": 1}).unbatch())
    for length in (3, -1, "a"):
        with pytest.raises(TypeConflictError, match="cannot be cut"):
            printed(loose({"x": [[1, 2]], "x_length": [length]}).unbatch(unpad=True))


def test_unbatch_splits_an_array(cli):
    array = np.arange(24, dtype="float16").reshape(2, 3, 4)
    dscli.read(cli.npy("a.npy", array)).unbatch().write(cli / "b.npy")
    np.testing.assert_array_equal(np.load(cli / "b.npy"), array.reshape(6, 4), strict=True)


def test_buckets_on_the_command_line(cli):
    cli.jsonl("a.jsonl", [{"x": [n] * n} for n in (1, 4, 0, 2, 3)])
    batches = cli("batch a.jsonl --bucket-by x --boundaries 2,4 --size 2,3,1 --pad").records
    assert [batch["x_length"] for batch in batches] == [[4], [1, 0], [2, 3]]
    assert (
        "each bucket"
        in cli("batch a.jsonl --bucket-by x --boundaries 2 --size 1,2,3", code=2).stderr
    )
    assert "--bucket-by" in cli("batch a.jsonl --size 1,2", code=2).stderr


@pytest.mark.parametrize("memory", [1, 2**30])
def test_buckets_come_in_tensorflows_order(shared, loose, printed, memory):
    cases = map(json.loads, (shared / "data" / "orders.jsonl").read_text().splitlines())
    cases = [case for case in cases if case["op"] == "bucket"]
    assert cases
    for case in cases:
        records = [{"id": n, "x": [0] * size} for n, size in enumerate(case["record_lengths"])]
        batches = loose(*records, settings=dscli.Settings(memory=memory)).batch(
            case["sizes"],
            bucket_by="x",
            boundaries=case["boundaries"],
            drop_remainder=case["drop_remainder"],
        )
        assert [batch["id"] for batch in printed(batches)] == case["expected"], case["id"]


def test_records_that_grow_come_in_small_batches(cli, loose):
    text = {"text": "x" * 10_000, "n": list(range(2000))}
    repeated = dscli.read(cli.jsonl("text.jsonl", [text])).unbatch()
    padded = loose(*[{"x": [1]}] * 500).batch(1, pad_to={"x": 4096})
    for dataset, count in ((repeated, 2000), (padded, 500)):
        with dataset._stream.open() as batches:
            sizes = [(len(rows), rows.nbytes) for rows in batches]
        assert sum(rows for rows, _ in sizes) == count
        assert max(size for _, size in sizes) < 2 << 20


def test_a_key_with_a_slash_does_not_lie_in_its_namesake(cli, printed):
    path = cli.tfrecord("a.tfrecord", [{"image": "a", "image/label": 1}] * 2)
    grouped = dscli.read(path, scalars=True).group("image/label")
    assert printed(grouped) == [{"image": ["a", "a"], "image/label": 1}]


def test_records_stored_whole_as_json_keep_their_fields(cli, loose, printed):
    loose({"a": 1}, [2]).write(cli / "a.tfrecord")
    dscli.read(cli / "a.tfrecord").select(set={"b": "3"}).batch(2).write(cli / "b.arrow")
    wanted = {"a": [1, None], "b": [3, 3], "value": [None, [2]]}
    assert printed(dscli.read(cli / "b.arrow")) == [wanted]
