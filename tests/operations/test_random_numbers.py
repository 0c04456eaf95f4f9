"""A record's random numbers depend only on the seeds, the operation, the epoch and its position."""

import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import dscli
from dscli import Loader, UsageError

from support.images import encoded, photo, write_files

CROPS = {"crop": "random", "flip": True, "output_type": "array"}
FLAGS = "--size 6x6 --crop random --flip --output-type array"


def draw(record, rng):
    return {**record, "r": rng.integers(2**62)}


def again(record, rng):
    return {**record, "s": rng.integers(2**62)}


def numbers(records):
    return [int(each["r"]) for each in records]


def pairs(records):
    return [(int(each["id"]), int(each["r"])) for each in records]


def epoch_of(loader, field="r"):
    return [
        (int(number), np.asarray(value).tobytes())
        for batch in loader
        for number, value in zip(batch["id"], batch[field], strict=True)
    ]


@pytest.fixture
def ids(inline):
    inline.jsonl("a.jsonl", [{"id": n} for n in range(12)])
    return dscli.read("a.jsonl")


@pytest.fixture
def photos(inline):
    """All are one picture, so only the random numbers tell their crops apart."""
    content = encoded(photo(height=48, width=64))
    rows = "".join(f"{n:02}.jpg,{n}\n" for n in range(12))
    write_files("p", {f"{n:02}.jpg": content for n in range(12)})
    write_files("p", {"metadata.csv": "file_name,id\n" + rows})
    return dscli.read("p")


def test_the_numbers_may_never_change(ids):
    """Philox, whose key is a digest of the words, and whose counter holds the position."""
    key = int.from_bytes(hashlib.shake_128(b"map 0 5 0 0").digest(16), "little")
    bits = [np.random.Philox(key=key, counter=[0, 0, n, 0]) for n in range(12)]
    wanted = [np.random.Generator(each).integers(2**62) for each in bits]
    assert numbers(ids.map(draw, random=True, seed=5)) == wanted


def test_each_seed_epoch_record_and_operation_has_its_own(ids):
    twice = list(ids.map(draw, random=True).map(again, random=True).repeat(3))
    other = numbers(ids.map(draw, random=True, seed=1))
    assert len({*numbers(twice), *(each["s"] for each in twice), *other}) == 7 * 12
    assert numbers(twice[:12]) == numbers(ids.map(draw, random=True))


CHAINS = {
    "plain": lambda ds, random: random(ds),
    "after shuffle": lambda ds, random: random(ds.shuffle(seed=1)),
    "after filter": lambda ds, random: random(ds.filter("id % 3")),
    "after repeat": lambda ds, random: random(ds.repeat(2)),
    "before shuffle": lambda ds, random: random(ds).shuffle().take(8, skip=1),
    "before repeats": lambda ds, random: random(ds).repeat(2).shuffle().repeat(2),
    "between": lambda ds, random: random(ds.shuffle()).repeat(3),
    "twice": lambda ds, random: random(random(ds).shuffle()).repeat(2),
    "concat": lambda ds, random: random(ds).concat(random(random(ds.take(4, skip=3)))).repeat(2),
    "enumerate": lambda ds, random: random(ds).shuffle().select(enumerate="n"),
    "zip": lambda ds, random: random(ds).zip(ds.select(keep="id", rename={"id": "other"})),
}


@pytest.mark.parametrize("name", CHAINS)
def test_iterating_indexing_and_loading_agree(ids, name):
    dataset = CHAINS[name](ids, lambda ds: ds.map(draw, random=True))
    wanted, source = pairs(dataset), pickle.loads(pickle.dumps(dataset.indexed()))
    assert pairs(source.__getitems__(range(len(wanted))[::-1])) == wanted[::-1]
    loader = Loader(dataset, 4, shuffle=False)
    first, second = epoch_of(loader), epoch_of(loader)
    assert first == [(n, np.int64(r).tobytes()) for n, r in wanted]
    assert [n for n, _ in first] == [n for n, _ in second]
    assert len({r for _, r in first + second}) == 2 * len(first)


def test_a_loaders_epochs_are_those_of_repeat(ids):
    dataset = ids.map(draw, random=True)
    loader = Loader(dataset.indexed(), 12, shuffle=False)
    assert [r for step in range(3) for r in loader.batch_at(step)["r"]] == numbers(
        dataset.repeat(3)
    )
    reseeded = Loader(dataset, 12, shuffle=False, seed=1).batch_at(0)["r"]
    assert set(reseeded).isdisjoint(numbers(dataset))


def test_the_pixels_are_the_same_however_they_are_loaded(inline, photos):
    crops = photos.resize((6, 6), **CROPS)
    whole = Loader(crops, 4, seed=3)
    first, second = epoch_of(whole, "image"), epoch_of(whole, "image")
    assert len({pixels for _, pixels in first + second}) == 24
    assert sorted(epoch_of(Loader(crops, 6, seed=3), "image")) == sorted(first)
    whole.seek(4)
    state, wanted = json.loads(json.dumps(whole.state_dict())), next(iter(whole))["image"]
    ranks = [Loader(crops, 4, seed=3, rank=rank, world_size=2) for rank in range(2)]
    for rank in ranks:
        rank.load_state_dict(state)
    np.testing.assert_array_equal(np.vstack([next(iter(each))["image"] for each in ranks]), wanted)
    replayed = inline(f"resize p {FLAGS} then replay --batch 4 --seed 3 --step 4")
    assert [each["image"] for each in replayed.records] == wanted.tolist()
    alone = inline(f"resize p {FLAGS} --threads 1").records
    assert [each["image"] for each in alone] == [each["image"].tolist() for each in crops.indexed()]
    with pytest.raises(dscli.ExpectationError, match="other data"):
        Loader(photos.resize((6, 6), **CROPS, seed=1), 4, seed=3).load_state_dict(state)


@pytest.mark.parametrize("is_before", [True, False])
def test_a_record_that_a_mix_gives_again_has_new_numbers(ids, is_before):
    small, large = ids.take(2), ids.take(skip=2)
    if is_before:
        mixed = small.map(draw, random=True).mix(
            large.map(draw, random=True, seed=1), weights=[3, 1]
        )
    else:
        mixed = small.mix(large, weights=[3, 1]).map(draw, random=True)
    loader = Loader(mixed, 12)
    given = epoch_of(loader) + epoch_of(loader)
    assert sum(n < 2 for n, _ in given) == 18 and len({r for _, r in given}) == 24
    halves = (Loader(mixed, 12, rank=rank, world_size=2).batch_at(1) for rank in range(2))
    assert epoch_of(halves) == given[12:]


def test_a_loader_keeps_what_the_numbers_do_not_decide(photos):
    Path("p/03.jpg").write_bytes(Path("p/03.jpg").read_bytes()[:-200])
    crops = dscli.read("p").resize((6, 6), **CROPS, skip_bad=True).filter("id < 9").repeat(2)
    with pytest.warns(match="left out 1 bad image: p/03.jpg"):
        loader, wanted = Loader(crops, 8, shuffle=False), list(crops)
    first, second = epoch_of(loader, "image"), epoch_of(loader, "image")
    assert first == [(each["id"], each["image"].tobytes()) for each in wanted]
    assert len({pixels for _, pixels in first + second}) == 32


def test_a_loaders_warning_names_a_true_place(inline, photos):
    Path("p/03.jpg").write_bytes(b"?")
    inline("select p --drop path -o a.tfrecord")
    with pytest.warns(match=r"1 bad image: a\.tfrecord record 3$"):
        Loader(dscli.read("a.tfrecord").resize((6, 6), **CROPS, skip_bad=True), 2)


@pytest.mark.parametrize(
    "later, cure",
    [
        (lambda ds: ds.filter("image[0][0][0] > 9"), "put the random resize after filter"),
        (lambda ds: ds.select(set={"r": "image[0][0][0]"}).sort("r"), "after sort"),
        (lambda ds: ds.batch(2), "after batch"),
        (lambda ds: ds.repeat().take(20), "leave out repeat"),
    ],
)
def test_a_loader_refuses_to_freeze_the_numbers(photos, later, cure):
    dataset = later(photos.resize((6, 6), **CROPS))
    source = dataset.indexed()
    assert [each["image"].tolist() for each in source] == [r["image"].tolist() for r in dataset]
    for given in dataset, source:
        with pytest.raises(UsageError, match=cure):
            Loader(given, 2)


def test_a_batch_and_a_generator_get_numbers_too(ids):
    def noisy(batch, rng):
        return {"r": rng.integers(2**62, size=len(batch["id"]))}

    def some(record, rng):
        yield from [draw(record, rng)] * int(record["id"] % 3)

    wanted = numbers(ids.map(draw, random=True))
    assert numbers(ids.map(noisy, batch_size=5, random=True))[::5] == wanted[::5]
    assert numbers(ids.map(some, random=True))[:3] == [wanted[1], wanted[2], wanted[2]]


def test_wrong_calls_are_refused(ids):
    with pytest.raises(UsageError, match="takes no rng"):
        list(ids.map(lambda record: record, random=True))
    with pytest.raises(UsageError, match="--random"):
        list(ids.map(draw))
    with pytest.raises(UsageError, match="--seed is for"):
        list(ids.map(dict, seed=1))


FUNCTION = """
def draw(record, rng):
    assert record["id"] != 4
    return {**record, "r": rng.integers(2**62)}
"""


@pytest.mark.slow
def test_processes_give_the_same_and_skipping_moves_none(inline, ids):
    Path("f.py").write_text(FUNCTION)
    found = inline("map a.jsonl --function f.py:draw --random --processes 2 --skip-bad").records
    assert pairs(found) == [each for each in pairs(ids.map(draw, random=True)) if each[0] != 4]


def test_a_checkpoint_is_reused_only_where_the_numbers_are_the_same(inline, photos):
    def run(line):
        inline(f"{line} --checkpoint kept --run-report r.json -o out.jsonl --force")
        assert Path("out.jsonl").read_bytes() == inline(line).stdout
        return sorted(Path("kept").rglob("resize*"))

    inline("take p -n 5 -o a.parquet")
    inline("take p --skip 5 -o b.parquet")
    first = run(f"resize b.parquet {FLAGS}")
    assert first and run(f"resize b.parquet {FLAGS}") == first
    run(f"resize a.parquet b.parquet {FLAGS}")
    run(f"resize b.parquet {FLAGS} --seed 1")
    run(f"resize b.parquet {FLAGS} then repeat --times 2")


@pytest.mark.slow
def test_a_cluster_gives_the_same(inline, photos, cluster):
    inline("concat p --shards 3 -o a.tfrecord")
    Path("f.py").write_text(FUNCTION)
    shards = inline / "a.tfrecord@3"
    for line in (
        f"filter {shards} --where id%4 then resize {FLAGS} then repeat --times 2",
        f"shuffle {shards} then map --function f.py:draw --random --skip-bad",
    ):
        inline(f"{line} --cluster {cluster.scheduler.address} -o out.jsonl --force")
        assert Path("out.jsonl").read_bytes() == inline(line).stdout
