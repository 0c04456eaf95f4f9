"""A Loader's batches of like length."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import dscli
from dscli import Loader
from dscli.loading import cache, grouping
from dscli.loading.lengths import Lengths

pytestmark = pytest.mark.usefixtures("own_cache")


def lists(lengths):
    return [np.ones(length, np.uint8) for length in np.ceil(lengths).astype(int)]


@pytest.fixture
def ds(inline):
    lengths = np.random.default_rng(0).integers(0, 30, 203).tolist()
    inline.jsonl("a.jsonl", [{"id": at, "tokens": [1] * n} for at, n in enumerate(lengths)])
    return dscli.read("a.jsonl")


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(grouping, "_MOST", 50)


def ids(loader):
    return [batch["id"].tolist() for batch in loader]


@pytest.mark.parametrize(("fields", "sigma"), [(["tokens"], 1), (["chosen", "rejected"], 0.7)])
def test_nine_tenths_are_real_and_each_epoch_has_other_batches_in_no_order(fields, sigma):
    draw, count = np.random.default_rng(1), 8000
    columns = {name: lists(draw.lognormal(4, sigma, count)) for name in fields}
    data = dscli.from_records({"id": np.arange(count), **columns})
    batches = list(loader := Loader(data, 16, group_by_length=fields, pad=True))
    for name in fields:
        assert sum(b[name].sum() for b in batches) >= 0.9 * sum(b[name].size for b in batches)
    widths = np.array([batch[fields[0]].shape[1] for batch in batches]).argsort().argsort()
    assert abs(np.corrcoef(widths[1:], widths[:-1])[0, 1]) < 0.15
    first, second = [batch["id"].tolist() for batch in batches], ids(loader)
    assert sorted(np.ravel(first)) == sorted(np.ravel(second)) == list(range(count))
    assert len({*map(frozenset, first)} & {*map(frozenset, second)}) < len(first) / 20
    lengths = np.array([batch[f"{fields[0]}_length"] for batch in batches])
    assert (
        0.4 < (lengths[:, 0] < lengths[:, -1]).sum() / (lengths[:, 0] != lengths[:, -1]).sum() < 0.6
    )


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("size", [1, 7, 12, 100, 202, 300])
@pytest.mark.parametrize("fields", ["tokens", "tokens,other"])
def test_each_record_comes_once(ds, small_windows, shuffle, size, fields):
    data = ds.select(set={"other": "list(range(id % 7))"})
    options = {"group_by_length": fields, "shuffle": shuffle}
    batches = list(Loader(data, size, remainder="pad", **options))
    assert sorted(np.concatenate([b["id"][b["_valid"]] for b in batches])) == list(range(203))
    if size < 203:
        first, second = ids(loader := Loader(data, size, **options)), ids(loader)
        assert len(set(np.ravel(first))) == 203 - 203 % size and (first != second) == shuffle


def test_it_resumes_on_other_ranks_and_replay_agrees(inline, ds, small_windows):
    def loader(**options):
        return Loader(ds, 6, seed=2, group_by_length="tokens", pad=True, **options)

    whole = loader()
    every = [*whole, *whole]
    whole.seek(40)
    state = json.loads(json.dumps(whole.state_dict()))
    for rank in range(3):
        (own := loader(rank=rank, world_size=3)).load_state_dict(state)
        rest = [batch["tokens"].tolist() for batch in pickle.loads(pickle.dumps(own))]
        assert rest == [batch["tokens"][2 * rank : 2 * rank + 2].tolist() for batch in every[40:]]
    line = f"replay a.jsonl --batch 6 --seed 2 --group-by-length tokens --step {10**18}"
    assert [each["id"] for each in inline(line).records] == whole.batch_at(10**18)["id"].tolist()
    plain = Loader(ds, 6, seed=2)
    for other, foreign in (plain, state), (whole, plain.state_dict()):
        with pytest.raises(dscli.ExpectationError, match="the state is for group_by_length="):
            other.load_state_dict(foreign)


def test_the_lengths_are_read_once_and_again_if_the_cache_is_damaged(ds, monkeypatch):
    passes, write = [], Lengths._write
    monkeypatch.setattr(Lengths, "_write", lambda *given: passes.append(1) or write(*given))
    expected = ids(Loader(ds, 8, group_by_length="tokens"))
    with monkeypatch.context() as patch:
        patch.setattr(cache, "LARGEST_MAP", 0)
        assert ids(Loader(ds, 8, group_by_length="tokens")) == expected and len(passes) == 1
    loader = Loader(ds, 8, group_by_length="tokens")
    next(Path("cache").rglob("lengths-*")).write_bytes(b"")
    assert ids(loader) == expected and len(passes) == 2


def test_records_from_a_generator_or_with_one_token_in_an_example():
    data = dscli.from_records({"id": n, "tokens": [1] * (1 + n % 2 * 9)} for n in range(8))
    data.write("a.tfrecord")
    Path("a.tfrecord").rename("bare.tfrecord")
    for each in data, dscli.read("bare.tfrecord"):
        widths = [b["tokens"].shape[1] for b in Loader(each, 4, group_by_length="tokens", pad=True)]
        assert sorted(widths) == [1, 10]


def test_refusals(inline, ds):
    inline.jsonl("b.jsonl", [{"tokens": [1]}, {"tokens": None}])
    ordered = dscli.read("a.jsonl", ordered=True)
    for data, field, error, message in [
        (ds, "token", dscli.UsageError, "did you mean 'tokens'"),
        (ds, True, dscli.UsageError, "names a list"),
        (ds, [1], dscli.UsageError, "names a list"),
        (ds, "id", dscli.TypeConflictError, "a.jsonl: .*'id': group_by_length needs a list"),
        (dscli.read("b.jsonl"), "tokens", dscli.TypeConflictError, "line 2.*in every record"),
        (ds.map(dict), "tokens", dscli.UsageError, "write the dataset first"),
        (ordered, "tokens", dscli.UsageError, "group_by_length would change its order"),
    ]:
        with pytest.raises(error, match=message):
            Loader(data, 2, group_by_length=field, shuffle=False)
