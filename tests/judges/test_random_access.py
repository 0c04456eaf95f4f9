"""An indexed source serves as it is in PyTorch's DataLoader, and in Grain."""

import grain
import numpy as np
import pytest
import torch

import dscli

COUNT = 200


@pytest.fixture
def source():
    """Half of it is read in place, and half from a copy."""
    tokens = np.arange(COUNT * 8, dtype=np.int32).reshape(COUNT, 8)
    records = dscli.from_records({"id": np.arange(COUNT), "tokens": tokens})
    records.take(100).write("a.tfrecord", shards=3)
    records.take(skip=100).write("b.parquet")
    both = dscli.read(["a.tfrecord@3", "b.parquet"])
    return both.filter("id % 10 != 0").select(set={"y": "id * 2"}).indexed("cache")


def require_each_once(batches):
    ids = np.concatenate([batch["id"] for batch in batches])
    assert sorted(ids) == [id for id in range(COUNT) if id % 10] != list(ids)
    for batch in batches:
        assert (batch["tokens"][:, 0] == 8 * batch["id"]).all()
        assert (batch["y"] == 2 * batch["id"]).all()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:This DataLoader will")
@pytest.mark.parametrize("start", ["spawn", "fork"])
def test_in_a_data_loader_with_workers(source, start):
    loader = torch.utils.data.DataLoader(
        source, batch_size=16, shuffle=True, num_workers=2, multiprocessing_context=start
    )
    batches = list(loader)
    assert batches[0]["tokens"].shape == (16, 8) and batches[0]["tokens"].dtype == torch.int32
    require_each_once(batches)


def test_damage_reaches_the_trainer_from_a_worker(source):
    with open("a.tfrecord-00001-of-00003", "r+b") as file:
        file.seek(-6, 2)
        file.write(b"\xff")
    with pytest.raises(dscli.DscliError, match=r"00001-of-00003: .*changed since it was indexed"):
        list(torch.utils.data.DataLoader(source, batch_size=16, num_workers=1))


def test_in_grain_with_threads(source):
    dataset = grain.MapDataset.source(source).shuffle(seed=1)
    require_each_once(list(dataset.to_iter_dataset(grain.ReadOptions(num_threads=8)).batch(16)))
    require_each_once(list(dataset.batch(16)))


def test_grain_resumes_with_workers_and_knows_the_source_by_its_repr(source):
    def loader():
        sampler = grain.samplers.IndexSampler(len(source), shuffle=True, num_epochs=1, seed=0)
        batch = grain.transforms.Batch(10)
        made = grain.DataLoader(
            data_source=source, sampler=sampler, operations=[batch], worker_count=1
        )
        return iter(made)

    first, second = loader(), loader()
    batches = [next(first) for _ in range(3)]
    second.set_state(first.get_state())
    require_each_once([*batches, *second])
