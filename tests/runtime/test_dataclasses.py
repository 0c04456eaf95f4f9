"""dscli's dataclasses behave as the standard library's, and pass for them."""

import copy
import dataclasses
import inspect
import pickle
import random
from typing import ClassVar

import pytest

import dscli
from dscli.operations.take import Take
from dscli.runtime import dataclasses as own


def family(library, **options):
    @library.dataclass(**options, kw_only=True)
    class Base:
        flag: bool = False
        hidden: int = library.field(default=0, repr=False)
        shared: ClassVar[int] = 7

    @library.dataclass(**options)
    class Item(Base):
        name: str
        size: int = 2
        notes: tuple = library.field(default_factory=tuple, compare=False)
        made: tuple = library.field(default_factory=tuple, init=False)

        def __post_init__(self):
            if self.size == 3:
                raise ValueError("three")

    return Item


def outcome(work, *arguments, **keywords):
    try:
        return repr(work(*arguments, **keywords)).replace("family.<locals>.", "")
    except (TypeError, ValueError, AttributeError) as error:
        return type(error), str(error).rpartition("__init__")[2]


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"frozen": True, "eq": False}])
def test_any_call_has_the_standard_outcome(options):
    def observed(library, cls, arguments, keywords):
        item = cls(*arguments, **keywords)
        others = [library.replace(item, **{name: 5}) for name in ("notes", "hidden", "flag")]
        is_equal = [item == other for other in (*others, copy.copy(item), 1)]
        hashes = outcome(lambda: hash(item) == hash(others[0]))
        changes = [outcome(setattr, item, "size", 9), outcome(delattr, item, "name")]
        return others, is_equal, hashes, changes, sorted(vars(others[1]).items())

    rng, names = random.Random(0), ["name", "size", "notes", "hidden", "made", "flag", "self_"]
    ours, theirs, made = family(own, **options), family(dataclasses, **options), 0
    for _ in range(500):
        arguments = rng.choices(range(4), k=rng.randrange(6))
        keywords = dict.fromkeys(rng.sample(names, rng.choice([0, 0, 1, 2])), 1)
        found = outcome(observed, own, ours, arguments, keywords)
        assert found == outcome(observed, dataclasses, theirs, arguments, keywords)
        made += isinstance(found, str)
    assert 50 < made < 450


def test_the_standard_functions_take_them():
    ours, theirs = family(own, frozen=True), family(dataclasses, frozen=True)
    assert str(inspect.signature(ours)) == str(inspect.signature(theirs))
    assert ours.__match_args__ == theirs.__match_args__
    assert dataclasses.asdict(ours("a")) == dataclasses.asdict(theirs("a"))
    config = dataclasses.replace(dscli.ReadConfig(), shuffle_seed=3)
    assert pickle.loads(pickle.dumps(config)) == config == dscli.ReadConfig(shuffle_seed=3)
    with pytest.raises(dataclasses.FrozenInstanceError):
        dscli.Settings().threads = 1


def test_their_subclasses_may_be_standard_or_plain():
    @dataclasses.dataclass(frozen=True)
    class Standard(Take):
        more: int = 0

    class Plain(Take):
        def __init__(self):
            super().__init__(skip=2)
            self.more = 1

    assert own.replace(Standard(3, more=1), skip=2) == Standard(3, 2, 1, 1)
    assert list(inspect.signature(Standard).parameters) == ["count", "skip", "step", "more"]
    assert (Plain().skip, Plain().more) == (2, 1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        Plain().skip = 3
