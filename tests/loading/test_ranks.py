"""A Loader knows which process it is in, or refuses."""

import multiprocessing
import os
import sys
from types import SimpleNamespace

import pytest

import dscli
from dscli import Loader

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def ds():
    return dscli.from_records({"id": range(800)}, settings=dscli.Settings(threads=2))


@pytest.mark.parametrize(
    ("variables", "options", "wanted"),
    [
        ("", {}, (0, 1)),
        ("", {"rank": 0}, (0, 1)),
        ("RANK=3 WORLD_SIZE=4 LOCAL_RANK=1 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", {}, (3, 4)),
        ("RANK=3 WORLD_SIZE=4", {"world_size": 1}, (0, 1)),
        ("RANK=3", {"world_size": 4}, (3, 4)),
        ("WORLD_SIZE=4", {"rank": 2}, (2, 4)),
        ("WORLD_SIZE=1 LOCAL_RANK=0", {}, (0, 1)),
        ("RANK=0 LOCAL_RANK=-1", {}, (0, 1)),
        ("SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0", {}, (0, 1)),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", {}, (0, 1)),
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", {"rank": 1, "world_size": 2}, (1, 2)),
        ("WORLD_SIZE=2 NODE_RANK=0 LOCAL_RANK=0", {}, "WORLD_SIZE=2 says"),
        ("WORLD_SIZE=4 RANK=0 LOCAL_RANK=1", {}, "WORLD_SIZE=4 says"),
        ("RANK=1", {}, "RANK=1 says"),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2", {}, "SLURM_STEP_NUM_TASKS=2 says"),
        ("OMPI_COMM_WORLD_SIZE=2", {"rank": 0}, "OMPI_COMM_WORLD_SIZE=2 says"),
        ("PMI_SIZE=2 PMI_RANK=0", {}, "PMI_SIZE=2 says"),
        ("", {"world_size": 2}, "nothing tells the rank"),
        ("", {"rank": 1}, "nothing tells the world_size"),
        ("RANK=1 WORLD_SIZE=4", {"world_size": 2}, "rank 1 of 4 processes; give rank= too"),
        ("RANK=x WORLD_SIZE=4", {}, "RANK must be a whole number"),
    ],
)
def test_launchers(ds, monkeypatch, variables, options, wanted):
    for pair in variables.split():
        monkeypatch.setenv(*pair.split("="))
    if isinstance(wanted, str):
        with pytest.raises(dscli.UsageError, match=wanted):
            Loader(ds, 8, **options)
    else:
        loader = Loader(ds, 8, **options)
        assert (loader.rank, loader.world_size) == wanted


def giving(**results):
    return SimpleNamespace(**{name: lambda r=result: r for name, result in results.items()})


FRAMEWORKS = [
    lambda on: {
        "torch.distributed": giving(
            is_available=True, is_initialized=on, get_rank=1, get_world_size=2
        )
    },
    lambda on: {
        "jax": giving(process_index=1, process_count=2),
        "jax.distributed": giving(is_initialized=on),
    },
]


@pytest.mark.parametrize("modules", FRAMEWORKS)
def test_a_framework_tells_once_it_is_distributed(ds, monkeypatch, modules):
    loaders = []
    for is_on in False, True:
        for name, module in modules(is_on).items():
            monkeypatch.setitem(sys.modules, name, module)
        loaders.append(Loader(ds, 4, shuffle=False))
    early, late = loaders
    assert next(iter(late))["id"].tolist() == [2, 3]
    for use in lambda: list(early), lambda: early.batch_at(0):
        with pytest.raises(dscli.UsageError, match="has since become rank 1 of 2"):
            use()
    assert len(Loader(ds, 4, rank=0, world_size=1).batch_at(0)["id"]) == 4


def test_a_worker_of_a_data_loader_may_only_ask_for_steps(ds, monkeypatch):
    loader = Loader(ds, 2, shuffle=False)
    monkeypatch.setitem(sys.modules, "torch.utils.data", giving(get_worker_info=object()))
    with pytest.raises(dscli.UsageError, match="each worker of a DataLoader"):
        list(loader)
    assert loader.batch_at(1)["id"].tolist() == [2, 3]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("taken", [1, 100])
def test_an_epoch_goes_on_after_a_fork(ds, taken):
    batches = iter(Loader(ds, 8))
    for _ in range(taken):
        next(batches)
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(len(list(batches))))
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == len(list(batches)) == 100 - taken
