"""`pack --for transformers`. tests/judges compares a model's loss."""

import random
from itertools import pairwise

import pyarrow.parquet as pq
import pytest

CHATS = [
    {"tokens": [5, 6, 7], "labels": [-100, -100, 7], "loss_mask": [0, 0, 1]},
    {"tokens": [8, 9], "labels": [8, 9], "loss_mask": [1, 1]},
]


@pytest.mark.parametrize("source", ["a.jsonl", "b.parquet", "b.tfrecord"])
@pytest.mark.parametrize("second", ["labels", "loss_mask"])
def test_a_row(inline, source, second):
    inline(f"concat -o b.{source[2:]}", inline.jsonl("a.jsonl", CHATS))
    fields = f"--fields tokens,{second} --field tokens,{second}"
    inline(f"pack {source} {fields} --length 8 --pad-value 1 --for transformers -o c.parquet")
    table = pq.read_table(inline / "c.parquet")
    assert table.to_pylist() == [
        {
            "input_ids": [5, 6, 7, 8, 9, 1, 1, 1],
            "labels": [-100, -100, 7, -100, 9, -100, -100, -100],
            "position_ids": [0, 1, 2, 0, 1, 0, 1, 2],
        }
    ]
    assert {str(field.type.value_type) for field in table.schema} == {"int64"}


@pytest.mark.parametrize("options", ["--window 7", "--method concat", "--cast tokens=uint16[-1]"])
def test_plain_tokens_are_their_own_labels(inline, options):
    rng = random.Random(options)
    lists = [[rng.randrange(1, 60000) for _ in range(rng.randrange(25))] for _ in range(60)]
    inline.jsonl("a.jsonl", [{"tokens": tokens} for tokens in lists])
    found = []
    for row in inline(f"pack a.jsonl --length 16 --for transformers {options}").records:
        starts = [at for at, position in enumerate(row["position_ids"]) if position == 0]
        assert starts[0] == 0
        for start, end in pairwise([*starts, 16]):
            ids, labels, positions = (row[name][start:end] for name in row)
            assert positions == list(range(end - start))
            assert labels == ([-100, *ids[1:]] if any(ids) else [-100] * len(ids))
            found += filter(None, ids)
    assert sorted(found) == sorted(token for tokens in lists for token in tokens)


def test_windows_need_not_agree_on_labels(inline):
    inline.jsonl("a.jsonl", [{"tokens": [1, 2], "y": [3, 4]}, {"tokens": [1, 2], "y": [-100, 4]}])
    rows = inline("pack a.jsonl --field tokens,y --length 3 --window 1 --for transformers").records
    assert [row["labels"] for row in rows] == [[-100, 4, -100]] * 2


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--length 2", 4, "--too-long drop"),
        ("--length 2 --too-long truncate", 0, "truncated 1 list"),
        ("--length 4 --method concat", 4, "at a row's end"),
        ("--length 4 --method concat --too-long cut", 0, "into 2 rows"),
        ("--length 4 --no-segments", 2, "--no-segments"),
        ("--length 4 --pad-value labels=0", 2, "cannot name"),
        ("--length 4 --pad-value 0.5", 2, "a token's id"),
        ("--length 4 --field loss_mask", 2, "labels or a loss mask"),
    ],
)
def test_what_would_train_wrongly_is_refused(inline, options, code, message):
    inline.jsonl("a.jsonl", CHATS[::-1])
    line = "pack a.jsonl --fields tokens,labels --field tokens,labels --for transformers"
    assert message in inline(f"{line} {options} -o b.parquet", code=code).stderr
    assert (inline / "b.parquet").exists() == (code == 0)


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("tokens", "add it to --field"),
        ("labels,tokens", "-100 is no token's id"),
        ("words,labels", "no token's id"),
        ("tokens,words", "nor -100"),
    ],
)
def test_other_lists_are_refused(inline, field, message):
    inline.jsonl("a.jsonl", [{"tokens": [1, 2], "labels": [-100, 2], "words": ["a", "b"]}])
    kept = "" if field == "tokens" else f"--fields {field}"
    error = inline(f"pack a.jsonl {kept} --field {field} --length 4 --for transformers", code=4)
    assert message in error.stderr and "line 1" in error.stderr
    assert "takes transformers" in inline("pack a.jsonl --length 4 --for keras", code=2).stderr


@pytest.mark.parametrize(("first", "field"), [("", "tokens"), ("--for transformers", "input_ids")])
def test_packed_rows_are_not_packed_again(inline, first, field):
    inline.jsonl("a.jsonl", [{"tokens": [5, 6], "position_ids": [0, 1]}] * 2)
    inline(f"pack a.jsonl --length 4 {first} -o b.parquet")
    fields = field + ",labels" * bool(first)
    line = f"pack b.parquet --length 8 --field {fields} --for transformers"
    assert "packed already" in inline(line, code=4).stderr


@pytest.mark.slow
@pytest.mark.parametrize("method", ["best-fit", "concat"])
def test_a_cluster_gives_the_same_rows(inline, cluster, method):
    plain, chat = {"tokens": [8, 9], "labels": [8, 9]}, {"tokens": [5, 6], "labels": [-100, 6]}
    one = {"tokens": [4], "labels": [4]}
    for number, records in enumerate([[one], [plain, chat], [one, chat]]):
        inline.jsonl(f"in/{number}.jsonl", records)
    line = f"pack {inline / 'in'} --field tokens,labels --length 3 --for transformers"
    inline(f"{line} --method {method} --cluster {cluster.scheduler.address} -o b.jsonl")
    assert inline("cat b.jsonl").records == inline(f"{line} --method {method}").records
