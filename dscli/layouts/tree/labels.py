"""The classes that the folders above a record stand for."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from dscli.layouts.search import Search
from dscli.layouts.split_names import shared_depth
from dscli.layouts.tree.names import as_text, is_skipped
from dscli.layouts.tree.splitting import Places
from dscli.layouts.tree.survey import Survey
from dscli.runtime.errors import UsageError
from dscli.schema.features import with_class_names
from dscli.schema.types import Type
from dscli.storage.store import store_for
from dscli.storage.tree import subfolders

Folders = list[tuple[str, ...]]


class Classes(NamedTuple):
    ids: Mapping[str, int]
    roots: tuple[str, ...]
    """How the paths start, up to their class folders."""

    def of(self, path: str) -> int | None:
        for root in self.roots:
            if path.startswith(root):
                name, slash, _ = path[len(root) :].partition("/")
                return self.ids.get(name) if slash else None
        return None


class Labels(NamedTuple):
    classes: Classes
    optional: bool
    locked: Classes
    """What a lock hashes, which may never change: the top folders, in code-point order."""
    doubt: str
    """Why the folders could mean other labels too."""

    @property
    def type(self) -> Type:
        names = [*map(as_text, self.classes.ids)]
        return with_class_names(Type("int64", optional=self.optional), names)


def labels_of(
    folder: str, survey: Survey, places: Places, chosen: Collection[str], search: Search
) -> Labels | None:
    """None if no record that was chosen lies in a class folder."""
    options, by_folders = search.options, bool(places.splits) and not places.by_words
    below = defaultdict(list)
    for names in survey.places():
        top = places.of("/".join((*names, ""))) if by_folders else ""
        if top or not by_folders:
            below[f"{top}/" if top else ""].append(names[top.count("/") + 1 :] if top else names)
    unwrapped = _unwrapped(below)
    every = {*_tops(unwrapped.values()), *_empty_classes(folder, unwrapped)}
    classes = Classes(_ids(_in_order(every)), tuple(unwrapped))
    read = [
        path
        for path in survey.folders
        if (place := places.of(path)) in chosen or (places.by_words and not place)
    ]
    unclassed = [path for path in read if classes.of(path) is None]
    if chosen and len(unclassed) == len(read):
        if options.label_from_folder:
            raise UsageError("--label-from-folder finds no class folders", file=folder)
        return None
    # count, inspect and check make nothing of the labels.
    is_settled = options.label_from_folder or options.every_split
    doubt = "" if is_settled else _doubt(read, classes)
    locked = Classes(_ids(sorted(_tops(below.values()))), tuple(below))
    return Labels(classes, bool(unclassed), locked, doubt)


def _tops(groups: Iterable[Folders]) -> set[str]:
    return {names[0] for folders in groups for names in folders if names}


def _unwrapped(below: Mapping[str, Folders]) -> dict[str, Folders]:
    """Past the folders that only wrap: train/train, and one that is around all the classes."""
    inner = {}
    for root, folders in below.items():
        own = os.path.basename(root[:-1])
        is_twice = all(names[:1] == (own,) for names in folders)
        inner[root + f"{own}/" * is_twice] = [names[is_twice:] for names in folders]
    every = [names for folders in inner.values() for names in folders if names]
    around = every[0][: shared_depth([names[:-1] for names in every])] if every else ()
    wrapper = "".join(f"{name}/" for name in around)
    return {
        root + wrapper * any(folders): [names[len(around) :] for names in folders]
        for root, folders in inner.items()
    }


def _empty_classes(folder: str, below: Mapping[str, Folders]) -> Iterator[str]:
    """They keep their ids, which then fit those of a folder where they have images."""
    known = _tops(below.values())
    for root in (root for root, folders in below.items() if any(folders)):
        parent = os.path.join(folder, root[:-1]) if root else folder
        for name in subfolders(parent):
            if name not in known and not is_skipped(name):
                listed = store_for(parent).list(os.path.join(parent, name))
                if all(is_skipped(os.path.basename(entry.path)) for entry in listed):
                    yield name


def _in_order(names: Collection[str]) -> list[str]:
    are_numbers = all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", name) for name in names)
    return sorted(sorted(names), key=float if are_numbers else str)


def _ids(names: Iterable[str]) -> dict[str, int]:
    return {name: id for id, name in enumerate(names)}


def _doubt(read: Collection[str], classes: Classes) -> str:
    """`read` are the folders that hold records, each with its last slash."""
    for root in classes.roots:
        inside = sorted(path[len(root) :] for path in read if path.startswith(root))
        outside = sorted(path for path in read if root.startswith(path))
        if outside and any(inside):
            where = as_text(outside[0][:-1]) or "the folder itself"
            return f"some images lie directly in {where}, outside the class folders"
        sizes, direct = Counter(path.partition("/")[0] for path in inside), set(inside)
        for name, size in sizes.items():
            is_direct = f"{name}/" in direct
            if size - is_direct > 1 and (not is_direct or len(classes.ids) == 1):
                inner = max(path for path in inside if path.startswith(f"{name}/"))
                return as_text(f"the class of {root}{inner[:-1]} could be either folder's name")
    return ""
