"""Which records of a folder of images or files lie in which split."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from dscli.layouts.split_names import (
    OTHER,
    are_alike,
    are_several,
    named_depth,
    plain_kind,
    shared_depth,
    splits_of,
    words_in,
)
from dscli.layouts.tree.listing import Listing, order_key
from dscli.layouts.tree.survey import Survey
from dscli.runtime.read_options import ReadOptions

_MOST_UNNAMED = 100


@dataclass(frozen=True, eq=False)
class Places:
    """Where a folder's splits lie. Each place is one input, and "" is the folder itself."""

    splits: Mapping[str, str] = field(default_factory=dict)
    """By the name of a folder, or by the words in a path."""
    around: str = ""
    """How the paths in splits start."""
    by_words: bool = False
    """Splits lie within each class, as in cat/train/1.jpg and cat/test_1.jpg."""

    def of(self, path: str) -> str:
        if not (self.splits and path.startswith(self.around)):
            return ""
        below = path[len(self.around) :]
        if self.by_words:
            return f"{self.around}*{words}*" if (words := _words(below)) else ""
        name, slash, _ = below.partition("/")
        return self.around + name if slash else ""

    def split_at(self, place: str) -> str:
        name = place[len(self.around) :]
        return self.splits.get(name.strip("*") if self.by_words else name, OTHER)

    def key(self, path: bytes) -> bytes:
        """Sorts the records of each place together."""
        place = self.of(path.decode(errors="surrogateescape"))
        return order_key(place.encode(errors="surrogateescape")) + b"\0" + order_key(path)


def places_of(survey: Survey, listing: Listing, options: ReadOptions, is_images: bool) -> Places:
    has_classes = is_images or options.label_from_folder
    # A cover picture beside the folder that holds everything does not hide the splits.
    folders = [each for each in survey.places() if each or not has_classes]
    around = folders[0][: shared_depth(folders)] if folders else ()
    depth, outer = len(around), named_depth(around)
    tops = dict.fromkeys(each[depth] for each in folders if len(each) > depth)
    flat = {each[depth] for each in folders if len(each) == depth + 1}
    if _are_splits(tops, flat, outer is not None, options, has_classes):
        return Places(splits_of(tops), _prefix(around))
    if outer is not None:
        return Places(splits_of([around[outer]]), _prefix(around[:outer]))
    if options.every_split and options.split is None:
        return Places()
    return _by_words(listing, _prefix(around), is_images)


def _are_splits(
    tops: Collection[str],
    flat: Collection[str],
    is_in_split: bool,
    options: ReadOptions,
    has_classes: bool,
) -> bool:
    """Folders such as `train` may be classes too. The `flat` ones hold records directly."""
    named, is_asked = list(filter(words_in, tops)), options.split is not None
    if not named or (options.label_from_folder and not is_asked and len(flat) == len(tops)):
        return False
    plain = {name: kind for name in named if (kind := plain_kind(name))}
    nests = has_classes and any(name not in flat for name in plain)
    if len(named) == len(tops):
        return are_several(tops) or nests or is_asked or (has_classes and len(plain) == len(tops))
    is_pair = len(set(plain.values())) > 1 or (are_several(named) and are_alike(named))
    return (is_pair or nests or (is_asked and not has_classes)) and not is_in_split


def _by_words(listing: Listing, around: str, is_images: bool) -> Places:
    """If most paths name a split, or texts are named as train.txt and test.txt are."""
    found: dict[str, None] = {}
    kinds, unnamed = set(), 0
    for path in listing.paths(range(listing.count)):
        below = path[len(around) :]
        if words := _words(below):
            found[words] = None
            kinds.add(None if is_images or "/" in below else plain_kind(below.partition(".")[0]))
        elif (unnamed := unnamed + 1) > _MOST_UNNAMED:
            return Places()
    if len(found) > 1 and (2 * unnamed < listing.count or len(kinds - {None}) > 1):
        return Places(splits_of(found), around, by_words=True)
    return Places()


def _words(path: str) -> str:
    """Those of the first name below the class that has any."""
    names = path.split("/")
    found = next(filter(None, map(words_in, names[1:] or names)), ())
    return "_".join(dict.fromkeys(map(str.lower, found)))


def _prefix(names: Collection[str]) -> str:
    return "".join(f"{name}/" for name in names)
