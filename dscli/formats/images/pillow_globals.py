"""Keeps the calling program's settings of Pillow from changing a result.

They are globals, with no argument to stand for them. So they hold our values only while some
thread decodes, and then get the program's back.
"""

import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from PIL import BmpImagePlugin, GifImagePlugin, Image, ImageFile, PngImagePlugin, TiffImagePlugin

from dscli.formats.images import MOST_PIXELS

MOST_TEXT = 64 << 20
_OF_METADATA = ("ignore", None, Warning, re.compile(r"PIL\.(Image|\w+Plugin)$"), 0)
_lock = threading.Lock()
_decoding: list[int] = []
_replaced: list[tuple[ModuleType, str, Any, Any]] = []
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class _TrueForOthers:
    """A switch that the program has set stays on for its own threads."""

    def __bool__(self) -> bool:
        return threading.get_ident() not in _decoding


_OFF = _TrueForOthers()
_SWITCHES = (
    (ImageFile, "LOAD_TRUNCATED_IMAGES"),
    (TiffImagePlugin, "READ_LIBTIFF"),
    (BmpImagePlugin, "USE_RAW_ALPHA"),
)
_LIMITS = (
    (Image, "MAX_IMAGE_PIXELS", MOST_PIXELS),
    (PngImagePlugin, "MAX_TEXT_CHUNK", MOST_TEXT),
    (PngImagePlugin, "MAX_TEXT_MEMORY", MOST_TEXT),
    (GifImagePlugin, "LOADING_STRATEGY", GifImagePlugin.LoadingStrategy.RGB_AFTER_FIRST),
)


@contextmanager
def own_settings() -> Iterator[None]:
    filters: Any = warnings.filters
    with _lock:
        _decoding.append(threading.get_ident())
        wanted = [(module, name, _OFF) for module, name in _SWITCHES if vars(module).get(name)]
        for module, name, ours in (*wanted, *_LIMITS):
            if (theirs := getattr(module, name)) is not ours and theirs is not None:
                _replaced.append((module, name, theirs, ours))
                setattr(module, name, ours)
        filters.insert(0, _OF_METADATA)
    try:
        yield
    finally:
        with _lock:
            _decoding.remove(threading.get_ident())
            with suppress(ValueError):  # the program has reset its filters
                filters.remove(_OF_METADATA)
            while _replaced and not _decoding:
                module, name, theirs, ours = _replaced.pop()
                if getattr(module, name) is ours:
                    setattr(module, name, theirs)
