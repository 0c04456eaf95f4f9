"""`pack` keeps every token once, with right segment ids and positions."""

import random
from itertools import accumulate, groupby, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dscli


def numbered(lengths):
    return [list(range(*ends)) for ends in pairwise(accumulate(lengths, initial=1))]


def segments_of(rows, length):
    """Each segment's tokens, once the rows are seen to be sound."""
    found = []
    for row in rows:
        ids = row["tokens_segment_ids"]
        assert {len(each) for each in row.values()} == {length}
        columns = zip(ids, row["tokens_positions"], row["tokens"], row["labels"], strict=True)
        runs = [(id, list(run)) for id, run in groupby(columns, lambda cell: cell[0])]
        if runs[-1][0] == 0:
            assert set(runs.pop()[1]) == {(0, 0, 0, -100)}
        assert [id for id, _ in runs] == list(range(1, len(runs) + 1)) != []
        for _, run in runs:
            assert [cell[1] for cell in run] == list(range(len(run)))
            assert all(cell[3] == -cell[2] for cell in run)
            found.append([cell[2] for cell in run])
    return found


@pytest.mark.mostly_slow(every=3)
@pytest.mark.parametrize("seed", range(40))
def test_every_token_is_kept_once(inline, seed):
    draw = random.Random(seed)
    length, policy = draw.choice([1, 2, 7, 32]), draw.choice(["cut", "cut", "truncate", "drop"])
    lists = numbered(int(draw.expovariate(1.5 / length)) for _ in range(draw.randrange(9, 200)))
    inline.jsonl("a.jsonl", [{"tokens": each, "labels": [-n for n in each]} for each in lists])
    source = draw.choice(["a.jsonl", "b.parquet", "b.tfrecord"])
    inline(f"concat a.jsonl -o b.{source[2:]}")
    line = f"pack {source} --length {length} --field tokens,labels --pad-value labels=-100"
    line += f" --too-long {policy}"
    if policy != "cut":
        lists = [each[:length] for each in lists if len(each) <= length or policy != "drop"]

    best = f"{line} --window {draw.choice([1, 5, 10_000])}"
    rows = inline(best).records
    pieces = [each[at : at + length] for each in lists for at in range(0, len(each), length)]
    assert sorted(segments_of(rows, length)) == pieces
    assert inline(f"{best} --memory 300 --threads 1").records == rows

    rows = inline(f"{line} --method concat").records
    segments, tokens = segments_of(rows, length), [n for each in lists for n in each]
    assert [n for each in segments for n in each] == tokens
    starts = {each[0] for each in lists if each} | set(tokens[::length])
    assert [each[0] for each in segments] == sorted(starts)
    whole = inline(f"{line} --method concat --drop-remainder").records
    assert whole == rows[: len(tokens) // length]


@pytest.mark.parametrize("sigma", [1.0, 1.5])
def test_best_fit_fills_its_rows_and_does_not_sort_them(inline, sigma):
    lengths = np.random.default_rng(0).lognormal(4, sigma, 20_000).astype(np.int32) + 1
    lists = pa.ListArray.from_arrays(np.r_[0, lengths.cumsum()], np.ones(lengths.sum(), np.uint8))
    pq.write_table(pa.table({"tokens": lists}), "a.parquet")
    note = inline("pack a.parquet --length 512 -o b.npz").stderr
    packed = np.load("b.npz")
    assert (packed["tokens"].dtype, packed["tokens_positions"].dtype) == (np.uint8, np.int32)
    assert packed["tokens"].sum() == lengths.sum() and packed["tokens"].mean() >= 0.995
    assert f"{int(packed['tokens'].mean() * 1000) / 10:g}% real tokens" in note
    longest = packed["tokens_positions"].max(axis=1)[:1000]
    assert abs(np.corrcoef(longest, np.arange(1000))[0, 1]) < 0.15


def test_the_order_is_pinned(inline):
    inline.jsonl("a.jsonl", [{"tokens": each} for each in numbered([1, 3, 6, 2, 2, 1])])
    rows = [row["tokens"] for row in inline("pack a.jsonl --length 4 --no-segments").records]
    assert rows == [[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12], [13, 14, 15, 0]]


def test_notes_say_what_is_left_out(inline):
    inline.jsonl("a.jsonl", [{"id": 1, "tokens": [1, 2, 3, 4, 5]}, {"tokens": []}, {"tokens": [6]}])
    notes = inline("pack a.jsonl --length 3 --too-long truncate --method concat --drop-remainder")
    for part in ("'id'", "1 empty list", "losing 2 tokens", "remainder of 1 token", "100% real"):
        assert part in notes.stderr
    with pytest.warns(dscli.DscliWarning, match="leaves out 'id'"):
        list(dscli.read("a.jsonl").pack(3))


def test_foreign_examples_and_endless_streams(inline):
    inline.tfrecord(
        "a.tfrecord", [{"tokens": [7], "w": [0.5]}, {"tokens": [8, 9], "w": [1.0, 2.0]}]
    )
    (row,) = dscli.read("a.tfrecord").pack(4, field="tokens,w", segments=False)
    assert (row["w"].tolist(), row["w"].dtype) == ([0.5, 1, 2, 0], np.float32)
    assert dscli.read("a.tfrecord").repeat().pack(4, window=9).head(50).count() == 50


@pytest.mark.parametrize(
    ("second", "options", "code", "message"),
    [
        ({"tokens": [1, 2, 3]}, "--too-long error", 4, "line 2: field 'tokens': it has 3 items"),
        ({"tokens": [1], "b": []}, "--field tokens,b", 4, "it has 0 items, but 'tokens' has 1"),
        ({"tokens": "ab"}, "", 4, "needs a flat list"),
        ({"tokens": [[1]]}, "", 4, "needs a flat list"),
        ({}, "", 4, "--fill 'tokens=[]'"),
        ({}, "--fill tokens=[]", 0, "1 empty list"),
        ({}, "--field token", 2, "no record has the field"),
        ({}, "--cast tokens=uint16[-1] --pad-value -1", 4, "--pad-value"),
        ({}, "--pad-value b=1", 2, "not in --field"),
        ({}, "--drop-remainder", 2, "needs --method concat"),
        ({}, "--method concat --window 5", 2, "needs --method best-fit"),
        ({}, "--method first", 2, "best-fit or concat"),
        ({}, "--length 9999999999", 2, "--max-record-size"),
        ({}, "--ordered", 2, "would change its order"),
    ],
)
def test_refusals(inline, second, options, code, message):
    inline.jsonl("a.jsonl", [{"tokens": [1], "b": [1]}, second])
    options += " --length 2" * ("--length" not in options)
    result = inline(f"pack a.jsonl {options} -o b.tfrecord", code=code)
    assert message in result.stderr and (inline / "b.tfrecord").exists() == (code == 0)


PAIRS = [
    {"ids": [5, 6, 7], "targets": [-100, -100, 7], "loss_mask": [False, False, True]},
    {"ids": [8, 9], "targets": [8, 9], "loss_mask": [True, True]},
]
ALL = "--field ids,targets,loss_mask --no-segments"


@pytest.mark.parametrize("source", ["a.jsonl", "b.parquet", "b.tfrecord"])
@pytest.mark.parametrize("method", ["best-fit", "concat"])
def test_padding_is_no_target(inline, source, method):
    inline(f"concat -o b.{source[2:]}", inline.jsonl("a.jsonl", PAIRS))
    line = f"pack {source} {ALL} --length 6 --method {method} --pad-value 1"
    assert inline(line).text == (
        '{"ids":[5,6,7,8,9,1],"targets":[-100,-100,7,8,9,-100],'
        '"loss_mask":[false,false,true,true,true,false]}\n'
    )
    assert inline(f"{line} --pad-value targets=-1").records[0]["targets"][-1] == -1


def test_every_row_of_labels_is_padded_alike(inline):
    inline.jsonl("a.jsonl", PAIRS[::-1])
    line = f"pack a.jsonl {ALL} --length 4"
    assert [row["targets"] for row in inline(line).records] == [
        [8, 9, -100, -100],
        [-100, -100, 7, -100],
    ]
    assert "--pad-value targets=-100" in inline(f"{line} --window 1 -o b.jsonl", code=4).stderr


@pytest.mark.slow
@pytest.mark.parametrize("method", ["best-fit", "concat"])
def test_a_cluster_pads_labels_alike(inline, cluster, method):
    for number, record in enumerate([PAIRS[1], PAIRS[0], PAIRS[1], PAIRS[1]]):
        inline.jsonl(f"in/{number}.jsonl", [record])
    line = f"pack {inline / 'in'} {ALL} --length 4 --method {method}"
    there = f"--cluster {cluster.scheduler.address}"
    inline(f"{line} {there} -o b.jsonl")
    assert inline("cat b.jsonl").records == inline(line).records
    inline(f"pack {inline / 'in'} {ALL} --length 4 --window 1 {there} -o c.jsonl", code=4)
    assert not (inline / "c.jsonl").exists()


@pytest.mark.parametrize("field", ["targets", "loss_mask"])
def test_an_answer_is_neither_cut_nor_left_without_its_labels(inline, field):
    inline.jsonl("a.jsonl", PAIRS)
    line = f"pack a.jsonl --fields ids,{field} --length 2"
    assert "--too-long" in inline(f"{line} --field ids,{field}", code=4).stderr
    assert len(inline(f"{line} --field ids,{field} --too-long cut").records) == 3
    assert f"field '{field}'" in (error := inline(f"{line} --field ids", code=4).stderr)
    assert "add it to --field" in error


def test_other_lists_are_cut_padded_and_left_out_as_tokens_are(inline):
    record = {"sound": [-100, -3, 4], "attention_mask": [1] * 3, "special_tokens_mask": [1, 0, 0]}
    inline.jsonl("a.jsonl", [record])
    rows = inline("pack a.jsonl --field sound --length 2").records
    assert [row["sound"] for row in rows] == [[-100, -3], [4, 0]]
