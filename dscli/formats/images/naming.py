"""The images in a record, the names of their fields, and how messages name them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from dscli.batch.field_values import values_at
from dscli.kernel import Rows
from dscli.runtime.errors import DataError, DscliError
from dscli.runtime.origins import describe_origin, error_at, record_name
from dscli.runtime.text import shortened
from dscli.schema.paths import join_path
from dscli.schema.types import BARE_NAME

IMAGE_WORDS = {"image", "img"}
MASK_WORDS = {
    *("mask", "masks", "seg", "segmap", "segmentation", "segmentations"),
    *("trimap", "trimaps", "labelmap", "panoptic"),
}
MASK_HINTS = MASK_WORDS | {
    *("label", "labels", "annotation", "annotations", "semantic", "instance", "instances"),
    *("gt", "target", "depth", "disparity", "matte"),
}
"""Words that may stand in the name of what lies over an image, pixel for pixel."""


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Of image/bbox_2, or labelIds, in lower case."""
    words = " ".join(re.findall(r"[A-Z]?[a-z\d]+|[A-Z\d]+(?![a-z])", name)).lower()
    return tuple(words.replace("key point", "keypoint").split())


def files_in(value: Any, path: str = "") -> Iterator[tuple[str, bytes | str]]:
    """A loose Example gives bytes that are valid UTF-8 as text."""
    if isinstance(value, bytes | str):
        yield path or BARE_NAME, value
    elif isinstance(value, dict):
        for name, field in value.items():
            yield from files_in(field, join_path(path, name))
    elif isinstance(value, list):
        for item in value:
            yield from files_in(item, path)


def file_name(record: Rows, field: str) -> str | None:
    """The file that the image of this one record came from, if anything tells."""
    paths = (f"{field.removesuffix('/bytes')}/path", "path")
    names = (values_at(record, path)[0] for path in paths)
    stored = next((name for name in names if isinstance(name, str)), None)
    return record_name(record.origin(0)) or stored


def image_name(record: Rows, field: str) -> str:
    return shortened(file_name(record, field) or describe_origin(record.origin(0)), 300)


def image_error(
    record: Rows, field: str, problem: str, kind: type[DscliError] = DataError
) -> DscliError:
    name = None if record_name(record.origin(0)) else file_name(record, field)
    cause = " ".join(filter(None, ("the image", name and shortened(name, 300), problem)))
    return error_at(kind, record.origin(0), cause, field)
