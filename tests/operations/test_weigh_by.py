"""`mix --weigh-by`, whose weights are shares of tokens."""

from itertools import chain
from os.path import abspath

import numpy as np
import pytest

import dscli

WEIGHTS = np.array([0.6, 0.2, 0.2])
LINE = "mix 0.jsonl 1.jsonl 2.jsonl --weigh-by tokens --weights 0.6,0.2,0.2"
pytestmark = pytest.mark.filterwarnings("ignore::dscli.DscliWarning")


@pytest.fixture
def inputs(inline):
    draw, every = np.random.default_rng(0), []
    for number, (size, median) in enumerate([(600, 3), (40, 70), (200, 10)]):
        lengths = draw.lognormal(np.log(median), 0.8, size).astype(int).tolist()
        every.append([{"of": number, "id": at, "tokens": [7] * n} for at, n in enumerate(lengths)])
        inline.jsonl(f"{number}.jsonl", every[-1])
    return every


def mixed(names="0.jsonl 1.jsonl 2.jsonl", settings=None, **options):
    first, *others = (dscli.read(abspath(name), settings=settings) for name in names.split())
    return first.mix(*others, **{"weights": WEIGHTS.tolist(), "weigh_by": "tokens", **options})


def ids(records):
    return [(int(each["of"]), int(each["id"])) for each in records]


@pytest.mark.parametrize("flags", ["--count 30000", "--count 30000 --seed -5", "--stop-on-empty"])
def test_every_prefix_has_the_shares_and_each_input_its_order(inline, inputs, flags):
    records = inline(f"{LINE} {flags}").records
    lengths = np.array([[len(r["tokens"]) * (r["of"] == n) for n in range(3)] for r in records])
    given = lengths.cumsum(0)
    assert np.abs(given - given.sum(1)[:, None] * WEIGHTS).max() <= lengths.max()
    for number, own in enumerate(inputs):
        taken = [each for each in records if each["of"] == number]
        assert taken == (own * 20)[: len(taken)]
    if "count" in flags:
        assert given[-2].sum() < 30000 <= given[-1].sum()
    else:
        assert ids(records).count((0, 599)) == 1


def test_the_order_is_pinned_and_depends_only_on_the_lengths_and_the_seed(inline, inputs):
    order = ids(mixed(count=9000))
    assert "".join(str(of) for of, _ in order[:30]) == "002000000000000002000012000000"
    assert ids(mixed(count=9000, seed=1)) != order
    for number, name in enumerate(["a.parquet", "b.tfrecord", "c.arrow"]):
        dscli.read(f"{number}.jsonl").write(name)
    assert ids(mixed("a.parquet b.tfrecord c.arrow", count=9000)) == order
    dscli.read("0.jsonl").write("many.jsonl", shards=37)
    assert ids(mixed("many*.jsonl* 1.jsonl 2.jsonl", count=9000)) == order
    assert ids(mixed(count=9000).indexed(cache="cache")) == order
    assert [each["id"] for each in mixed(count=9000).select("id")] == [at for _, at in order]
    assert int(inline(f"{LINE} -n 9000 then count").stdout) == len(order)


def test_an_input_with_too_few_tokens_is_refused_and_one_with_about_enough_is_not(inline, inputs):
    assert "0.jsonl) ran dry after 600 records" in inline(f"{LINE} -o out.jsonl", code=1).stderr
    assert not (inline / "out.jsonl").exists()
    totals = [str(sum(len(each["tokens"]) for each in own) + 9) for own in inputs]
    line = "mix 0.jsonl 1.jsonl 2.jsonl --weigh-by tokens"
    for flags in "", f"--weights {','.join(totals)}":
        assert sorted(ids(inline(f"{line} {flags}").records)) == ids(chain(*inputs))


@pytest.mark.parametrize(
    ("records", "code", "message"),
    [
        ([{"token": [1]}], 2, "b.jsonl: no record has the field 'tokens'; did you mean"),
        ([{"tokens": [1]}, {}], 4, "line 2"),
        ([{"tokens": "text"}], 4, "--weigh-by needs a list, such as tokenize makes"),
        ([{"tokens": []}] * 3, 1, "has only empty lists"),
        ([], 1, "has no records for --count to repeat"),
    ],
)
def test_bad_inputs(inline, records, code, message):
    inline.jsonl("a.jsonl", [{"tokens": [1, 2]}])
    inline.jsonl("b.jsonl", records)
    line = "mix a.jsonl b.jsonl --weigh-by tokens --count 99 -o out.jsonl"
    assert message in inline(line, code=code).stderr and not (inline / "out.jsonl").exists()


@pytest.mark.slow
def test_a_cluster_gives_the_bytes_of_one_machine(inline, inputs, cluster):
    dscli.read("0.jsonl").write("many/a.parquet", shards=5)
    dscli.read("1.jsonl").write("b.parquet")
    inline.jsonl("none.jsonl", [])

    def datasets(settings):
        yield mixed(settings=settings, count=50_000, seed=4)
        yield mixed(settings=settings, count=0)
        yield mixed("many b.parquet many", settings, stop_on_empty=True).select("id")
        yield mixed("0.jsonl none.jsonl 2.jsonl", settings, weights=None)
        first = dscli.read(inline / "0.jsonl", settings=settings)
        yield first.shuffle().mix(first, weigh_by="tokens").repeat(2)

    spread = datasets(dscli.Settings(cluster=cluster))
    for here, there in zip(datasets(None), spread, strict=True):
        here.write("here.jsonl", force=True)
        there.write("there.jsonl", force=True)
        assert (inline / "here.jsonl").read_bytes() == (inline / "there.jsonl").read_bytes()
