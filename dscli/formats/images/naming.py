"""How messages name the image in a record."""

from dscli.kernel import Rows
from dscli.runtime.errors import DataError
from dscli.runtime.origins import describe_origin, error_at, record_name
from dscli.runtime.text import shortened
from dscli.stream.field_values import values_at


def file_name(record: Rows, field: str) -> str | None:
    """The file that the image of this one record came from, if anything tells."""
    paths = (f"{field.removesuffix('/bytes')}/path", "path")
    names = (values_at(record, path)[0] for path in paths)
    stored = next((name for name in names if isinstance(name, str)), None)
    return record_name(record.origin(0)) or stored


def image_name(record: Rows, field: str) -> str:
    return shortened(file_name(record, field) or describe_origin(record.origin(0)), 300)


def image_error(record: Rows, field: str, problem: str) -> DataError:
    name = None if record_name(record.origin(0)) else file_name(record, field)
    cause = " ".join(filter(None, ("the image", name and shortened(name, 300), problem)))
    return error_at(DataError, record.origin(0), cause, field)
