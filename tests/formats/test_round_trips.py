"""What goes in comes out: through every format, whatever the threads and buffers."""

import io
import json
import random
from pathlib import Path

import numpy as np
import pytest

from support.generate import random_maker
from support.platforms import HAS_FLOAT128
from support.values import by_value, lines, printed_features, printed_sequence
from support.wire import (
    Example,
    SequenceExample,
    example,
    floats,
    frame,
    ints,
    payloads_of,
    strings,
)
from support.workdir import ok, run

pytestmark = pytest.mark.filterwarnings("ignore:Stored array in format 3.0")

NUMBERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
NESTED = np.dtype([("p", [("x", ">f8"), ("tag", "S3")], (2,)), ("on", "?"), ("名", "U2", (2,))])
ALIGNED = np.dtype([("id", "u1"), ("box", "<f4", (2, 2)), ("t", "<f8")], align=True)
DTYPES = [*NUMBERS, ">i4", ">f2", ">c16", "?", "U5", ">U2", "S4", "V3", "M8[ns]", "m8[s]"]
DTYPES += ["g"] if HAS_FLOAT128 else []
DTYPES += [NESTED, ALIGNED, np.dtype([("only", "i2")]), np.dtype([("a/b", "f4"), ("value", "u8")])]


def random_array(rng, dtype, shape):
    """Numbers are random bits, so NaNs have payloads."""
    array = np.zeros(shape, dtype)
    for name in dtype.names or ():
        array[name] = random_array(rng, dtype[name].base, array[name].shape)
    if dtype.kind == "U":
        array[...] = rng.choice(["", "é", "a\0b", "\U0001f600x"], shape)
    elif dtype.kind == "b" or dtype.char == "g":
        array[...] = rng.integers(0, 2, shape)
    elif not dtype.names and array.size:
        array = np.frombuffer(rng.bytes(array.nbytes), dtype).reshape(shape)
    return array


def bits_of(array):
    """Without the padding of structs and long doubles."""
    if array.dtype.names:
        return [bits_of(array[name]) for name in array.dtype.names]
    return array.tolist() if array.dtype.char == "g" else array.tobytes()


@pytest.mark.mostly_slow(every=9)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("through", ["t.tfrecord", "t.arrow", "t.parquet", "pipe"])
def test_an_array_keeps_its_dtype_shape_and_bits(dtype, through):
    rng = np.random.default_rng(0)
    for shape in [(300,), (3, 1), (4, 2, 3), (0, 2), (2, 0, 3)]:
        array = random_array(rng, np.dtype(dtype), shape)
        np.save("in.npy", array)
        if through == "pipe":
            ok("cat", "-o", "out.npy", "--force", stdin=ok("cat", "in.npy", "--to", "arrow").stdout)
        else:
            ok("cat", "in.npy", "-o", through, "--force")
            ok("cat", through, "-o", "out.npy", "--force")
        back = np.load("out.npy")
        assert (back.dtype, back.shape) == (array.dtype, array.shape)
        assert bits_of(back) == bits_of(array), shape


@pytest.mark.parametrize("dtype", NUMBERS)
def test_an_array_survives_json_given_its_dtype(dtype):
    array = random_array(np.random.default_rng(1), np.dtype(dtype), (200, 3))
    np.save("in.npy", array)
    back = ok(
        "cat",
        "--cast",
        f"value={array.dtype.name}[3]",
        "--to",
        "npy",
        stdin=ok("cat", "in.npy").stdout,
    )
    np.testing.assert_array_equal(np.load(io.BytesIO(back.stdout)), array, strict=True)


def test_an_archive_keeps_its_members():
    rng = np.random.default_rng(2)
    members = {
        f"m{n}": random_array(rng, np.dtype(dtype), (5, 2)) for n, dtype in enumerate(DTYPES)
    }
    members["fortran"] = np.asfortranarray(rng.random((5, 3, 4)))
    np.savez_compressed("in.npz", **members)
    ok("cat", "in.npz", "-o", "t.tfrecord")
    ok("cat", "t.tfrecord", "-o", "out.npz")
    with np.load("out.npz") as back:
        assert list(back) == list(members)
        for name, array in members.items():
            assert (back[name].dtype, bits_of(back[name])) == (array.dtype, bits_of(array)), name


CALL = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "arguments": {"q": 2}}]}
KEPT = {
    "timestamp": [{"t": 1700000000.123456}, {"t": 0.1}],
    "largest integers": [{"u": 2**64 - 1, "i": -(2**63)}, {"u": 0, "i": 2**63 - 1}],
    "booleans": [{"b": True, "list": [False, True]}, {"b": False, "list": []}],
    "nesting": [{"a": {"b": {"c": 1}, "d": "x"}}, {"a": {"b": None}}, {"a": None}, {}],
    "ragged": [{"r": [[1], [], [2, 3]], "deep": [[[0.5], []], []]}, {"r": [], "deep": [[]]}],
    "ragged float64": [{"r": [[1700000000.123456], []]}, {"r": [[], [1e300, 2.5]]}],
    "bytes": [{"b": {"$b64": "/9j/"}}, {"b": "text"}, {"b": ""}],
    "like objects": [{"m": [{"k": "a", "v": [1]}, {"k": "b", "v": []}]}, {"m": []}],
    "chat": [{"messages": [{"role": "user", "content": "hi"}]}, {"messages": [CALL]}],
    "empty things": [
        {"o": {}, "l": [], "s": "", "n": None},
        {"o": {}, "l": [], "s": "", "n": None},
    ],
    "odd keys": [{"": 1, "a/b": 2, "é\n": {"": 3}}],
    "bare": [[1, 2], None, [3]],
    "bare and objects": [{"a": 1}, 2, "three"],
    "null among numbers of objects": [{"m": [{"v": 1}, {"v": None}]}],
    "null among strings": [{"s": ["a", None]}],
}


@pytest.mark.parametrize("name", KEPT)
def test_json_survives_tfrecord(name):
    ok("cat", "-o", "t.tfrecord", stdin=lines(KEPT[name]))
    assert json.dumps(ok("cat", "t.tfrecord").records) == json.dumps(KEPT[name])


@pytest.mark.parametrize(
    ("name", "record", "cause"),
    [
        ("t.tfrecord", {"a": {"b": 1}, "a/b": 2}, "share this key"),
        ("t.tfrecord", {"a": [1, None]}, "--fill"),
        ("t.npy", {"": 1, "b": 2}, "empty name"),
        ("t.npz", {"a": {"": 1, "b": 2}}, "empty name"),
        ("t.npy", {"a": "end\0"}, "zero bytes"),
        ("t.npy", {"a": [[1], [2, 3]]}, "--pad-to"),
    ],
)
def test_what_a_format_would_lose_is_refused(name, record, cause):
    result = run("cat", "-o", name, stdin=lines([record]))
    assert result.code == 4 and cause in result.stderr and not Path(name).exists()


def test_plain_protobuf_reads_the_layout():
    record = {"n": True, "x": 0.5, "t": 1700000000.123456, "o": {"s": "é"}, "r": [[1], [2, 3]]}
    out = ok("cat", "--to", "tfrecord", stdin=lines([record, {**record, "r": []}])).stdout
    features = Example.FromString(payloads_of(out)[0]).features
    assert features.feature.pop("t").bytes_list.value == [np.float64(record["t"]).tobytes()]
    assert printed_features(features) == {
        "n": [1],
        "x": [0.5],
        "o/s": ["é"],
        "r/ragged_flat_values": [1, 2, 3],
        "r/ragged_row_lengths_0": [1, 2],
    }


def test_sequence_examples_are_written():
    records = [
        {"context": {"id": [7]}, "feature_lists": {"w": [["a", "b"], []], "x": [[0.5], None]}},
        {"context": {}, "feature_lists": {"w": []}},
    ]
    out = ok("cat", "--to", "tfrecord:sequence", stdin=lines(records)).stdout
    assert [
        printed_sequence(SequenceExample.FromString(one)) for one in payloads_of(out)
    ] == records
    assert ok("cat", stdin=out).records == records


def random_records(seed):
    rng = random.Random(seed)
    make = random_maker(rng)
    return [make() for _ in range(rng.choice([1, 3, 12]))]


@pytest.mark.mostly_slow(every=5)
@pytest.mark.parametrize("name", ["t.tfrecord", "t.parquet", "t.arrow", "t.npy", "t.npz"])
def test_random_json_is_kept_or_refused(name, seeds):
    kept = 0
    for seed in seeds(60):
        records = random_records(seed)
        Path("in.jsonl").write_bytes(lines(records))
        written = run("cat", "in.jsonl", "-o", name, "--force")
        if written.code:
            assert written.code == 4, (seed, written)
            continue
        back = ok("cat", name).records
        is_table = name != "t.tfrecord"
        if name == "t.npy" and isinstance(records[0], dict) and len(records[0]) == 1:
            records = [next(iter(record.values())) for record in records]
        elif name == "t.npz" and not isinstance(records[0], dict):
            records = [{"value": record} for record in records]
        assert by_value(back, drop_nulls=is_table) == by_value(records, drop_nulls=is_table), seed
        kept += 1
    assert kept > 10


def random_examples(seed):
    rng = random.Random(seed)
    pool = [
        ints(),
        ints(1),
        ints(2**24 + 1),
        ints(1, 2),
        floats(),
        floats(0.5),
        strings(b"\xff"),
        strings(),
        {},
    ]
    choices = {key: rng.sample(pool, rng.randint(1, 2)) for key in rng.sample(["a", "b", "a/b"], 2)}
    records = [
        {key: rng.choice(some) for key, some in choices.items() if rng.random() < 0.95}
        for _ in range(5)
    ]
    return frame(*map(example, records))


@pytest.fixture
def unjoined_batches(monkeypatch):
    """With a tiny buffer, a writer's first guess at the types then rests on two records."""
    monkeypatch.setattr("dscli.writing.writer.BATCH_BYTES", 0)
    monkeypatch.setattr("dscli.reading.fetch.coalesced", lambda batches, *size: batches)


def outcome_of(data, *options):
    Path("in").write_bytes(data)
    result = run("cat", "in", "-o", "out", "--force", *options)
    return result.code or [path.read_bytes() for path in sorted(Path().glob("*out*"))]


@pytest.mark.mostly_slow(every=5)
@pytest.mark.parametrize("to", ["tfrecord", "npy", "npz", "parquet", "tfrecord:sequence"])
def test_settling_does_not_depend_on_the_first_batch(to, seeds, unjoined_batches):
    for seed in seeds(30):
        records = random_records(seed)
        if to == "tfrecord:sequence":
            records = [{"context": record} for record in records]
        data = lines(records) if seed % 3 else random_examples(seed)
        options = ["--to", to, *["--float32"] * (seed % 2)]
        whole = outcome_of(data, *options, "--threads", 1)
        assert outcome_of(data, *options, "--override-buffer-size", 5, "--threads", 3) == whole, (
            seed
        )


@pytest.mark.parametrize("late", [floats(), strings()])
def test_a_late_empty_feature_counts_as_an_early_one_does(late, unjoined_batches):
    data = frame(*map(example, [{"a": ints(1)}, {"a": ints()}, {"a": late}]))
    whole = outcome_of(data, "--to", "parquet")
    assert outcome_of(data, "--to", "parquet", "--override-buffer-size", 5) == whole


def test_a_feature_that_starts_without_a_kind_stays_a_list(unjoined_batches):
    records = [{"a": {}, "b": ints(1)}] * 2 + [{"a": ints(7), "b": ints(1)}]
    outcome_of(frame(*map(example, records)), "--to", "parquet", "--override-buffer-size", 5)
    assert [record["a"] for record in ok("cat", "out").records] == [None, None, [7]]


def test_integers_among_float_features_are_never_rounded(unjoined_batches):
    data = frame(*map(example, [{"a": floats(0.5)}] * 2 + [{"a": ints(123456790)}]))
    assert outcome_of(data, "--to", "npy", "--override-buffer-size", 5) == 4
    exact = ok("cat", "in", "--cast", "a=float64", "--to", "npy").stdout
    assert np.load(io.BytesIO(exact))[2] == 123456790


@pytest.mark.parametrize("late", [b"true", b"[1.5]", b"1700000001"])
def test_float32_takes_a_late_value_as_it_takes_an_early_one(late, unjoined_batches):
    data = b'{"a":0.123456789012}\n' * 2 + b'{"a":%s}\n' % late
    options = ["--to", "tfrecord", "--float32"]
    whole = outcome_of(data, *options)
    assert (whole == 4) == (late == b"true")
    assert outcome_of(data, *options, "--override-buffer-size", 5) == whole


@pytest.mark.mostly_slow(every=4, start=1)
@pytest.mark.parametrize(
    "name",
    [
        "t.tfrecord",
        "t.tfrecord.gz",
        "t.jsonl.zst",
        "t.jsonl.zz",
        "t.npy",
        "t.npz",
        "t.parquet",
        "t.arrow",
    ],
)
def test_output_bytes_do_not_depend_on_threads_or_buffers(name):
    rng = random.Random(0)
    records = [{"id": n, "x": [rng.random()] * 4, "s": "é" * (n % 9)} for n in range(15_000)]
    Path("in.jsonl").write_bytes(lines(records))
    outputs = set()
    for threads, size in [(1, "64MiB"), (4, "10kB"), (2, "333333")]:
        ok(
            "cat",
            "in.jsonl",
            "-o",
            name,
            "--force",
            "--threads",
            threads,
            "--override-buffer-size",
            size,
        )
        outputs.add(Path(name).read_bytes())
    assert len(outputs) == 1
    assert ok("cat", name).records == records


EARLY = b'{"a":1,"l":[1,2]}\n' * 300_000


@pytest.mark.parametrize("source", ["in.jsonl", "-"])
def test_a_late_change_settles_as_if_it_came_first(source):
    late = b'{"a":1700000000.123456,"l":[],"new":"x"}\n'
    Path("in.jsonl").write_bytes(EARLY + late)
    ok("cat", source, "-o", "late.tfrecord", stdin=EARLY + late if source == "-" else b"")
    ok("cat", "-o", "first.tfrecord", stdin=late + EARLY[:18])
    last, first = payloads_of(Path("first.tfrecord").read_bytes())
    written = Path("late.tfrecord").read_bytes()
    assert len(written) == 300_000 * (len(first) + 16) + len(last) + 16
    assert payloads_of(written[-len(first) - len(last) - 32 :]) == [first, last]
    to_stdout = ok("cat", source, "--to", "tfrecord", stdin=EARLY + late if source == "-" else b"")
    assert to_stdout.stdout == written


@pytest.mark.parametrize("source", ["in.jsonl", "-"])
def test_a_late_conflict_names_both_places(source):
    data = EARLY + b'{"a":"one"}\n'
    Path("in.jsonl").write_bytes(data)
    result = run("cat", source, "-o", "out/t.tfrecord", stdin=data if source == "-" else b"")
    assert result.code == 4 and not Path("out").exists()
    assert all(part in result.stderr for part in ("line 300001", "line 1;", "--cast a=json"))
