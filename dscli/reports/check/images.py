"""`check --images`: decodes every image on its way to the other tests."""

from collections import Counter
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from dscli import kernel
from dscli.batch.batches import Batches
from dscli.formats.images import BadImage, kind_of_name, require_decoders
from dscli.formats.images.naming import file_name, files_in, image_error, image_name
from dscli.kernel import Rows
from dscli.nodes.stream import Stream, Task
from dscli.reports.check.findings import Findings
from dscli.runtime.errors import DscliError, UsageError
from dscli.runtime.settings import Settings
from dscli.runtime.text import counted
from dscli.schema.features import is_image
from dscli.schema.paths import leaves, type_at

_SAMPLE = 100
_TASK_RECORDS = 64
_USUAL_NAMES = ("image", "image/bytes", "image/encoded")
_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_CMYK = "in CMYK, which not every loader converts"
_TURNED = "with an EXIF rotation, which resize applies and most loaders do not"
_MISNAMED = "with the suffix of another kind"


class _Found(NamedTuple):
    rows: Rows
    errors: list[DscliError]
    remarks: list[tuple[str, str]]
    """What is odd, and the image's name."""


class ImageCheck:
    """What a pass found in the images at these paths."""

    def __init__(self, fields: set[str]) -> None:
        self.fields = fields
        self._faults, self._counts, self._examples = Findings(), Counter[str](), dict[str, str]()

    @staticmethod
    def of(stream: Stream) -> "ImageCheck | None":
        require_decoders("check --images")
        return ImageCheck(fields) if (fields := _image_fields(stream.values())) else None

    def decoding(self, stream: Stream) -> Stream:
        """The same records."""
        stream = stream.values()

        def work(task: Task, stream: Stream) -> Batches:
            with stream.open(task) as batches:
                tasks = (
                    rows[at : at + _TASK_RECORDS]
                    for rows in batches
                    for at in range(0, len(rows), _TASK_RECORDS)
                )
                examine = partial(_examine, fields=self.fields)
                with closing(stream.on_pool(examine, tasks, task)) as done:
                    for rows, errors, remarks in done:
                        self._faults.extend(errors)
                        for remark, name in remarks:
                            self._counts[remark] += 1
                            self._examples.setdefault(remark, name)
                        yield rows

        return stream.per_partition(work, one_to_one=True)

    def absorb(self, later: "ImageCheck") -> None:
        self._faults.absorb(later._faults)
        self._counts.update(later._counts)
        self._examples = later._examples | self._examples

    def tell(self, findings: Findings, settings: Settings) -> None:
        findings.absorb(self._faults)
        for remark, count in self._counts.items():
            more = ", ..." * (count > 1)
            settings.note(f"{counted(count, 'image')} {remark}: {self._examples[remark]}{more}")


def _image_fields(stream: Stream) -> set[str]:
    """Those whose type says so, and those that hold images in the first records."""
    fields = {
        path
        for path, leaf in leaves(stream.schema)
        for node in (leaf, path.endswith("/bytes") and type_at(stream.schema, path[:-6]))
        if node and is_image(node.element)
    }
    is_empty = True
    with suppress(DscliError):  # the check itself will meet it
        for rows in stream.head(_SAMPLE):
            for record in kernel.to_python(rows):
                is_empty = False
                fields.update(path for path, each in files_in(record) if _looks_it(path, each))
    if not (fields or is_empty):
        raise UsageError(f"--images finds no image in the first {_SAMPLE} records")
    return fields


def _looks_it(path: str, content: bytes | str) -> bool:
    if isinstance(content, str):
        return False
    return path in _USUAL_NAMES or content.startswith(_STARTS) or content[8:12] == b"WEBP"


def _examine(rows: Rows, fields: set[str]) -> _Found:
    from dscli.formats.images.decoding import ImageFile

    found = _Found(rows, [], [])
    for at, value in enumerate(kernel.to_python(kernel.keep_fields(fields)(rows))):
        record, files = rows[at : at + 1], list(files_in(value))
        for field, content in files:
            try:
                image = ImageFile(content.encode() if isinstance(content, str) else content)
                is_turned = image.turn is not None
                image.verify()
            except BadImage as problem:
                found.errors.append(image_error(record, field, str(problem)))
                continue
            name = file_name(record, field) if len(files) == 1 else None
            is_misnamed = kind_of_name(name or "") not in (None, image.kind)
            remarks = {_CMYK: image.is_cmyk, _TURNED: is_turned, _MISNAMED: is_misnamed}
            found.remarks.extend(
                (remark, image_name(record, field)) for remark, holds in remarks.items() if holds
            )
    return found
