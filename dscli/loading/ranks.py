"""Which of several processes this is. Frameworks are asked only if the program imported them."""

import os
import sys
from typing import NamedTuple

from dscli.runtime.errors import UsageError

_SIGNS_OF_SEVERAL = {
    "WORLD_SIZE": 2,
    "RANK": 1,
    "LOCAL_RANK": 1,
    "SLURM_STEP_NUM_TASKS": 2,  # not SLURM_NTASKS, which the one process of sbatch has too
    "SLURM_PROCID": 1,
    "OMPI_COMM_WORLD_SIZE": 2,
    "PMI_SIZE": 2,
    "PMIX_RANK": 1,
}
"""From these values on. Such processes may share one job, or each train a model of its own."""
_CURE = "give the Loader rank= and world_size=, which are 0 and 1 if this process trains alone"


class Place(NamedTuple):
    rank: int
    world_size: int


def place_of(rank: int | None, world_size: int | None) -> Place:
    """Completes what was given, or refuses."""
    if world_size == 1 or (rank is not None and world_size is not None):
        return Place(rank or 0, world_size)
    found = _of_a_framework() or _of_variables(rank, world_size)
    if found is None:
        if rank or world_size is not None:
            given, other = ("rank", "world_size") if rank else ("world_size", "rank")
            raise UsageError(f"{given} is given, but nothing tells the {other}; {_CURE}")
        _require_alone()
        return Place(0, 1)
    if world_size not in (None, found.world_size):
        raise UsageError(
            f"world_size is {world_size}, but this is rank {found.rank} of {found.world_size} "
            "processes; give rank= too"
        )
    return found if rank is None else Place(rank, found.world_size)


def require_still(place: Place, rank: int | None, world_size: int | None) -> None:
    """A launcher may start the other processes after the Loader is made, as Lightning's does."""
    if (found := _of_a_framework()) and place_of(rank, world_size) != place:
        raise UsageError(
            f"the Loader was made as rank {place.rank} of {place.world_size}, but this process "
            f"has since become rank {found.rank} of {found.world_size}; make it later, or {_CURE}"
        )


def require_no_worker() -> None:
    """A worker has a copy, so the trainer's Loader would never count a step or an epoch."""
    if (data := sys.modules.get("torch.utils.data")) and data.get_worker_info():
        raise UsageError(
            "each worker of a DataLoader would give the same batches, in every epoch; use "
            "num_workers=0, since a Loader has its own threads, or give the workers indexed()"
        )


def _of_a_framework() -> Place | None:
    torch = sys.modules.get("torch.distributed")
    if torch and torch.is_available() and torch.is_initialized():
        return Place(torch.get_rank(), torch.get_world_size())
    # Asking a JAX that is not distributed would start its backend, and forbid making it so.
    jax, distributed = sys.modules.get("jax"), sys.modules.get("jax.distributed")
    if jax and getattr(distributed, "is_initialized", bool)():
        return Place(jax.process_index(), jax.process_count())
    return None


def _of_variables(rank: int | None, world_size: int | None) -> Place | None:
    own, size = _variable("RANK"), _variable("WORLD_SIZE")
    if size == 1:
        own = own or 0
    elif own is not None and _at_least("LOCAL_RANK", own + 1):  # so RANK counts machines
        own = None
    own, size = own if rank is None else rank, world_size if size is None else size
    return None if own is None or size is None else Place(own, size)


def _require_alone() -> None:
    for name, least in _SIGNS_OF_SEVERAL.items():
        if _at_least(name, least):
            raise UsageError(
                f"{name}={os.environ[name]} says that there are several processes, but not "
                f"which rank of one job this is; {_CURE}"
            )


def _at_least(name: str, least: int) -> bool:
    text = os.environ.get(name, "").strip()
    return text.isdecimal() and int(text) >= least


def _variable(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise UsageError(f"the variable {name} must be a whole number, not '{text}'")
    return int(text) if text else None
