"""`select --enumerate`."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import dscli


@pytest.fixture(autouse=True)
def files(inline, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(inline / "cache"))
    for number in range(3):
        inline.jsonl(f"in/{number}.jsonl", [{"id": 10 * number + n} for n in range(10)])


def test_positions_run_through_files_and_epochs_and_are_int64(inline):
    inline("filter in --where id%2 then repeat --times 2 then select --enumerate i -o a.parquet")
    table = pq.read_table("a.parquet")
    assert table.to_pydict() == {"id": [*range(1, 30, 2)] * 2, "i": [*range(30)]}
    assert table.schema.field("i").type == "int64"


def test_a_later_filter_leaves_the_positions_as_they_are(inline):
    inline("concat in -o a.parquet")
    line = "select a.parquet --enumerate i then filter --where id>27 then select --keep i"
    assert inline(line).records == [{"i": 28}, {"i": 29}]


def test_it_comes_after_renaming_and_before_setting(inline):
    line = "take in --skip 28 then select --rename id=old --enumerate id --set fold=id%2"
    assert inline(line).records == [
        {"old": 28, "id": 0, "fold": 0},
        {"old": 29, "id": 1, "fold": 1},
    ]
    assert inline("select in --enumerate m/i --keep id then head -n 1").records == [
        {"id": 0, "m": {"i": 0}}
    ]
    assert inline("select --enumerate i", stdin="7\n").records == [{"value": 7, "i": 0}]
    assert "name is empty" in inline("select in --enumerate ''", code=2).stderr


@pytest.mark.slow
def test_a_pipe_that_goes_quiet_is_passed_on(cli):
    script = """(echo '{}'; while [ ! -s out ]; do sleep 0.02; done) | dscli select --enumerate i"""
    cli.shell(f"{script} > out")
    assert (cli / "out").read_text() == '{"i":0}\n'


@pytest.mark.slow
@pytest.mark.parametrize(
    "stage",
    [
        "select --enumerate i",
        "batch --size 4 --step 3",
        "select --set k=id%2 then group --by k --window 3 --step 2",
        "select --set k=id<7 then sample --balance k --count 40",
    ],
)
def test_a_checkpoint_notices_that_an_earlier_file_has_changed(inline, stage):
    line = f"filter in --where id%3 then {stage} then map --function builtins:dict"
    for first in range(10), range(4):
        inline.jsonl("in/0.jsonl", [{"id": n} for n in first])
        inline(f"{line} --checkpoint kept --run-report report.json -o out.jsonl --force")
        plain = inline(line)
        assert (inline / "out.jsonl").read_text() == plain.text
        steps = json.loads((inline / "report.json").read_text())["steps"]
        assert steps[-2]["records_in"] == sum(n % 3 > 0 for n in (*first, *range(10, 30)))
        assert steps[-2]["records_out"] == len(plain.records)


def test_random_access_needs_no_copy(inline, caplog):
    caplog.set_level("INFO", "dscli")
    data = dscli.read("in").filter("id % 3").shuffle(seed=4).select(enumerate="i")
    for chain in data, data.filter("i % 2").select(enumerate="j"):
        records, source = list(chain), chain.indexed()
        assert [source[at] for at in reversed(range(len(source)))] == records[::-1]
    assert "copy" not in caplog.text
    with pytest.raises(dscli.UsageError, match="did you mean 'id'"):
        dscli.read("in").select("idd", enumerate="i").indexed()[0]


def test_a_loader_shuffles_records_with_their_positions():
    data = dscli.read("in").select(enumerate="i")
    batches = list(dscli.Loader(data, 10, seed=1))
    positions = np.concatenate([batch["i"] for batch in batches]).tolist()
    assert sorted(positions) == [*range(30)] != positions
    assert all(np.array_equal(batch["i"], batch["id"]) for batch in batches)
