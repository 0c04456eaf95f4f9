"""The configs of a dataset on the Hub: named sets of splits, which its README lists."""

import glob
import os
import posixpath
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from dscli.runtime.errors import MALFORMED, DataError, UsageError, suggestion
from dscli.runtime.text import shortened
from dscli.storage.store import read_whole, store_for
from dscli.storage.tree import subfolders

if TYPE_CHECKING:
    from dscli.storage.hub import Location

Patterns = Mapping[str, list[str]]
"""The globs of each split."""

_FRONT_MATTER = re.compile(r"(?s)\s*---[ \t]*[\r\n](.*?)[\r\n]---[ \t]*(?:[\r\n]|\Z)")
_KNOWN_KEYS = ("config_name", "data_files", "data_dir", "default", "description", "version")
_FOUND_ANYWAY = ("sep", "delimiter")


class Config(NamedTuple):
    splits: Patterns | None = None
    """Without any, the files' names tell."""
    folder: str = "."
    options: tuple[str, ...] = ()
    """The names of those that it has for the reader of `datasets`, such as skiprows."""

    def folder_in(self, root: str) -> str:
        return root + posixpath.normpath(f"/{self.folder.lstrip('/')}").rstrip("/")


def chosen_config(at: "Location") -> Config:
    is_converted = at.revision.startswith("refs/convert/")
    configs = (_converted(at.root) if is_converted else _declared(at.root)) or {"default": Config()}
    if at.config is None and len(configs) > 1:
        names, example = shortened(", ".join(configs), 2000), f"{at.root}:{next(iter(configs))}"
        raise UsageError(f"choose among its configs, as in {example}: {names}", file=at.root)
    if (name := next(iter(configs)) if at.config is None else at.config) not in configs:
        raise UsageError(f"there is no config '{name}'{suggestion(name, configs)}", file=at.root)
    return _converted_config(at.root, name) if is_converted else configs[name]


def _converted(root: str) -> dict[str, Config]:
    """The Hub's own copy in Parquet has no README, but CONFIG/SPLIT/0000.parquet."""
    return dict.fromkeys(subfolders(root), Config())


def _converted_config(root: str, name: str) -> Config:
    """A split of many files goes on in SPLIT-part1. One that was cut stays partial-SPLIT."""
    splits: dict[str, list[str]] = {}
    for folder in sorted(subfolders(f"{root}/{name}")):
        splits.setdefault(re.sub(r"-part\d+$", "", folder), []).append(f"{glob.escape(folder)}/*")
    return Config(splits, name)


def _declared(root: str) -> dict[str, Config]:
    import yaml

    if not (readme := store_for(root).stat(os.path.join(root, "README.md"))):
        return {}
    front = _FRONT_MATTER.match(read_whole(readme).decode("utf-8-sig", "replace"))
    try:
        # This loader makes every scalar text, so a config named no or 2024.10 keeps its name.
        card = yaml.load(front[1], yaml.BaseLoader) if front else None
        listed = (card.get("configs") if isinstance(card, dict) else None) or []
        # Old cards list only names.
        return {each["config_name"]: _config(each) for each in listed if not isinstance(each, str)}
    except (yaml.YAMLError, *MALFORMED) as error:
        detail = (
            f"one lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        )
        cause = f"its configs cannot be read ({detail}); name a folder or a glob in the dataset"
        raise DataError(cause, file=readme.path) from None


def _config(plain: dict[str, Any]) -> Config:
    splits: dict[str, list[str]] = {}
    for each in _as_list(plain.get("data_files") or []):
        split, paths = (each["split"], each["path"]) if isinstance(each, dict) else ("train", each)
        splits.setdefault(_text(split), []).extend(map(_text, _as_list(paths)))
    options = tuple(key for key in plain if key not in _KNOWN_KEYS + _FOUND_ANYWAY)
    return Config(splits, _text(plain.get("data_dir") or "."), options)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"a {type(value).__name__} stands in place of a name")
    return value
