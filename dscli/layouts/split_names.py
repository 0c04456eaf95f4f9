"""Which names of files and folders stand for splits. The words are those of `datasets`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from dscli.storage.shard_names import parse_shard

_KINDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "dev", "val"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_SEPARATORS = "-._ 0123456789"
_WORD = re.compile(rf"(?ai)(?<![^{_SEPARATORS}/])(?:{'|'.join(_KINDS)})(?![^{_SEPARATORS}/])")
_HUB_SHARD = re.compile(r"(\w+(?:\.\w+)*)-\d{5}-of-\d{5}.*\..*")
OTHER = "other"
"""The split of what has no name to give one."""


def words_in(path: str) -> list[str]:
    """As they are spelt: `Train` in my_Train2.csv, and none in contest.csv."""
    return _WORD.findall(path)


def plain_kind(name: str) -> str | None:
    """train, validation or test, for a name that is no more than such a word and a number."""
    return _KINDS.get(name.lower().strip(_SEPARATORS))


def are_several(paths: Iterable[str]) -> bool:
    """Whether they name different splits."""
    return len({frozenset(map(str.lower, words_in(path))) for path in paths} - {frozenset()}) > 1


def are_alike(names: Iterable[str]) -> bool:
    """Whether they differ in nothing else, as seg_train and seg_test."""
    return len({_WORD.sub("", name) for name in names}) == 1


def splits_of(names: Collection[str]) -> dict[str, str]:
    """The split of each name, or nothing if none has such a word. The others go by their stems."""
    words = {name: found for name in names if (found := words_in(name))}
    if not words:
        return {}
    lowered = [set(map(str.lower, found)) for found in words.values()]
    shared = set.intersection(*lowered)  # as eval is in eval_train and eval_test
    shared = set() if shared in lowered else shared
    spellings: dict[str, str] = {}
    splits = {}
    for name in names:
        own = dict.fromkeys(word for word in words.get(name, ()) if word.lower() not in shared)
        split = "_".join(own) or _stem(name).rstrip(_SEPARATORS) or OTHER
        splits[name] = spellings.setdefault(split.lower(), "all_" if split == "all" else split)
    return {**splits, **_hub_splits(splits)} if len(spellings) > 1 else splits


def hub_shard_split(name: str) -> str | None:
    """What the Hub reads in the name of a shard: train in train-00000-of-00004.parquet."""
    return match[1] if (match := _HUB_SHARD.fullmatch(name)) else None


def _hub_splits(splits: Mapping[str, str]) -> dict[str, str]:
    """On the Hub, the shards of test_matched and of test_mismatched are two splits."""
    sets = {name: stem for name in splits if (stem := hub_shard_split(name))}
    within = defaultdict(set)
    for name, stem in sets.items():
        within[splits[name]].add(stem)
    return {name: stem for name, stem in sets.items() if len(within[splits[name]]) > 1}


def _stem(name: str) -> str:
    shard = parse_shard(name)
    return re.sub(r"[^\w-]", "_", (shard.set_name if shard else name).partition(".")[0])


def spelt(spec: str | None, splits: Mapping[str, str]) -> str | None:
    """Lets `train` choose Train or training, and `train2017` the split that has only that name."""
    if not spec:
        return spec
    stems = defaultdict(set)
    for name, split in splits.items():
        stems[split].add(_stem(name).lower())
    meanings = defaultdict(set)
    for split, own in stems.items():
        for alias in (_KINDS.get(split.lower()), *(own if len(own) == 1 else ())):
            meanings[alias].add(split)
    meanings |= {split.lower(): {split} for split in stems}

    def chosen(word: re.Match[str]) -> str:
        meant = meanings.get(word[0].lower(), set())
        return next(iter(meant)) if len(meant) == 1 and word[0] not in ("all", *stems) else word[0]

    return re.sub(r"[\w.-]+(?![^\[]*\])", chosen, spec)


def shared_depth(folders: Collection[Sequence[str]]) -> int:
    """How many folders lie around all of these, as the one does that an archive unpacks to."""
    depth = 0
    for names in zip(*folders, strict=False):
        if len(set(names)) > 1:
            break
        depth += 1
    return depth


def named_depth(around: Sequence[str]) -> int | None:
    """Of the innermost among such folders that is named for a split."""
    return max((depth for depth, name in enumerate(around) if words_in(name)), default=None)
