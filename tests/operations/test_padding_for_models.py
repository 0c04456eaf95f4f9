"""Left padding, masks, and labels in padded batches."""

import random

import pytest

ROWS = [{"x": [5, 6, 7]}, {"x": [8]}, {"x": []}]
CHATS = [
    {"tokens": [5, 6, 7], "labels": [-100, -100, 7]},
    {"tokens": [8], "labels": [8]},
    {"tokens": [1, 2], "labels": [3, 4]},
    {"tokens": [3], "labels": [4]},
]


def stored(inline, records, suffix):
    inline(f"concat -o in.{suffix}", inline.jsonl("a.jsonl", records))
    return f"in.{suffix}"


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "tfrecord"])
def test_the_side_and_the_mask(inline, suffix):
    line = f"batch {stored(inline, ROWS, suffix)} --size 3"
    assert inline(f"{line} --pad-side left --pad-mask --pad-value 1").text == (
        '{"x":[[5,6,7],[1,1,8],[1,1,1]],"x_length":[3,1,0],'
        '"x_mask":[[true,true,true],[false,false,true],[false,false,false]]}\n'
    )
    (cut,) = inline(f"{line} --pad-mask --pad-to x=2 --truncate").records
    assert cut["x"] == [[5, 6], [8, 0], [0, 0]]
    assert cut["x_mask"] == [[True, True], [True, False], [False, False]]
    assert inline(f"{line} --pad-side right").text == inline(f"{line} --pad").text


def test_nested_lists_are_padded_left_on_every_axis(inline):
    inline.jsonl("a.jsonl", [{"x": [[1], [2, 3]]}, {"x": [[4]]}])
    (batch,) = inline("batch a.jsonl --size 2 --pad-side left --pad-mask").records
    assert batch["x"] == [[[0, 1], [2, 3]], [[0, 0], [0, 4]]]
    assert batch["x_mask"] == [[True, True], [False, True]]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_what_cannot_be_padded_so(inline, suffix):
    line = f"batch {stored(inline, [{'x': [1], 'x_mask': 1}, {'x': [], 'x_mask': 1}], suffix)}"
    assert "'x_mask'" in inline(f"{line} --size 2 --pad-mask", code=4).stderr
    assert "left or right" in inline(f"{line} --size 2 --pad-side top", code=2).stderr
    assert "needs --unpad" in inline("unbatch a.jsonl --pad-side left", code=2).stderr


@pytest.mark.mostly_slow(every=7)
@pytest.mark.parametrize("source", ["jsonl", "parquet"])
@pytest.mark.parametrize("store", ["", "tfrecord", "parquet", "jsonl"])
@pytest.mark.parametrize("options", ["--pad-side left", "--pad-mask", "--pad-side left --pad-mask"])
@pytest.mark.parametrize("bare", [False, True])
def test_unbatch_undoes_it(inline, source, store, options, bare):
    rng = random.Random(f"{source} {store} {options}")

    def some(*items):
        return rng.choices(items, k=rng.randrange(5))

    records = [
        some(0, 5, 9) if bare else {"i": some(0, 7, 9), "s": some("", "é"), "b_mask": some(True)}
        for _ in range(30)
    ]
    line = f"batch {stored(inline, records, source)} --size 4 --pad-value 9 {options}"
    if store:
        inline(f"{line} -o b.{store}")
        line = f"unbatch b.{store}" + " --unpad" * (store == "jsonl")
    result = inline(line if store else f"{line} then unbatch")
    assert result.records == (
        [{"value": x} for x in records] if bare and store == "jsonl" else records
    )
    assert not result.stderr


def test_unpad_stops_where_the_side_is_in_doubt(inline):
    inline.jsonl("a.jsonl", [{"x": [[1, 2], [9, 3]], "x_length": [2, 1]}])
    assert "either side" in inline("unbatch a.jsonl --unpad", code=2).stderr
    for side, kept in (("left", [3]), ("right", [9])):
        assert inline(f"unbatch a.jsonl --unpad --pad-side {side}").records[1] == {"x": kept}
    full, left = ({"x": [[0, 0, 1, 2]], "x_length": [length]} for length in (4, 2))
    inline.jsonl("late.jsonl", [full] * 1000 + [left])
    error = inline("unbatch late.jsonl --unpad -o b.jsonl", code=4).stderr
    assert "padded on the left" in error and "line 1001" in error
    inline.jsonl(
        "own.jsonl", [{"x": [[1, 2, 0]], "x_length": [2], "x_mask": [[False, True, False]]}]
    )
    assert "not the mask" in inline("unbatch own.jsonl --unpad", code=4).stderr


def test_sides_that_meet_are_refused(inline):
    inline.jsonl("a.jsonl", ROWS)
    for side in ("left", "right"):
        inline(f"batch a.jsonl --size 3 --pad-side {side} -o {side}.parquet")
    assert (
        "some on the right"
        in inline("zip a=left.parquet b=right.parquet then unbatch", code=2).stderr
    )
    assert inline("zip a=left.parquet b=left.parquet then unbatch").records[1]["b"] == ROWS[1]
    for line in (
        "concat left.parquet right.parquet",
        "concat left.parquet -o right.parquet --append",
    ):
        assert "different sides" in inline(line, code=4).stderr
    inline("concat left.parquet -o left.jsonl")
    assert "looks padded" in inline("concat right.parquet left.jsonl then unbatch", code=4).stderr
    inline("unbatch left.parquet --unpad --pad-side right", code=2)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "tfrecord"])
def test_labels_are_padded_with_what_a_trainer_ignores(inline, suffix):
    line = f"batch {stored(inline, CHATS, suffix)} --size 2 --pad-value 2"
    first, second = inline(line).records
    assert (first["tokens"][1], first["labels"][1]) == ([8, 2, 2], [8, -100, -100])
    assert second["labels"] == [[3, 4], [4, -100]]  # though this batch has no -100 of its own
    assert inline(f"{line} --pad-value labels=-1").records[1]["labels"][1] == [4, -1]


def test_labels_that_leave_nothing_out_are_known_by_their_tokens(inline):
    lists = [[5, 6], [7]]
    inline.jsonl(
        "a.jsonl", [{"a": x, "a_labels": x, "labels": [1] * len(x), "b": x} for x in lists]
    )
    (batch,) = inline("batch a.jsonl --size 2 --pad").records
    assert [batch[name][1][1] for name in ("a", "a_labels", "labels", "b")] == [0, -100, 0, 0]
    (row,) = inline("pack a.jsonl --field a,a_labels,labels,b --length 4").records
    assert [row[name][3] for name in ("a", "a_labels", "labels", "b")] == [0, -100, 0, 0]


def test_only_labels_are_taken_for_labels(inline):
    inline.jsonl("sound.jsonl", [{"x": [-3, 4]}, {"x": [1]}, {"x": [-100, 4]}, {"x": [1]}])
    assert inline("batch sound.jsonl --size 2 --pad").records[1]["x"][1] == [1, 0]
    inline.jsonl("late.jsonl", [{"x": [1]}] * 1000 + [{"x": [-100, 4]}, {"x": [1]}])
    assert "--pad-value x=-100" in inline("batch late.jsonl --size 2 --pad", code=4).stderr
    for value in ("x=-100", "-100", "x=0"):
        last = inline(f"batch late.jsonl --size 2 --pad-value={value}").records[-1]
        assert last["x"][1] == [1, int(value.removeprefix("x="))]


@pytest.mark.slow
def test_a_cluster_pads_alike(inline, cluster):
    for number, record in enumerate(CHATS * 2):
        inline.jsonl(f"in/{number}.jsonl", [record])
    line, there = f"batch {inline / 'in'} --size 2 --pad-side left", cluster.scheduler.address
    inline(f"{line} --cluster {there} -o b.jsonl")
    assert inline("cat b.jsonl").records == inline(line).records
    inline(f"unbatch {inline / 'b.jsonl'} --unpad --cluster {there} -o c.jsonl")
    assert inline("cat c.jsonl").records == CHATS * 2
