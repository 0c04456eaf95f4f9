"""TensorFlow's seeds, for the orders that must match it bit for bit."""

from collections.abc import Sequence
from typing import TypeVar

from dscli.kernel import philox_words

Item = TypeVar("Item")

_DEFAULT_GLOBAL_SEED = 87654321


def seed_pair(seed: int) -> tuple[int, int]:
    return _DEFAULT_GLOBAL_SEED, seed % (2**31 - 1)


def shuffle_seeds(seed: int, epoch: int, reshuffle: bool) -> tuple[int, int]:
    """The pair from which one epoch of a shuffle draws. The two modes differ even in epoch 0."""
    if not reshuffle:
        return seed_pair(seed)
    first, second = philox_words(*seed_pair(seed), 2, skip=2 * epoch % 2**64)
    return first, second


def shuffled(items: Sequence[Item], seeds: tuple[int, int]) -> list[Item]:
    """tf.data's shuffle, with a buffer that holds every item."""
    order = list(items)
    for front, word in enumerate(philox_words(*seeds, len(order))):
        chosen = front + word % (len(order) - front)
        order[front], order[chosen] = order[chosen], order[front]
    return order
