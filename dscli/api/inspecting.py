"""The methods that show what is inside a dataset."""

import os
from typing import TYPE_CHECKING

from dscli.api.base import DatasetBase, Path

if TYPE_CHECKING:
    from dscli.reports.inspect.report import Inspection


class Inspecting(DatasetBase):
    def inspect(
        self, *, all: bool = False, html: Path | None = None, force: bool = False
    ) -> "Inspection":
        """What the first 1,000 records hold, or `all` of them.

        With `html`, it also writes a page of charts there; `force` replaces an existing one.
        """
        from dscli.reports.inspect.report import inspect

        if html is None:
            return inspect(self._stream, all)
        from dscli.writing.document import Document

        document = Document(os.fspath(html), self._stream, force)
        inspection = inspect(self._stream, all)
        document.write(inspection.to_html().encode())
        return inspection

    def tf_spec(self, *, all: bool = False) -> str:
        """Python code that defines `parse(serialized)`, for plain TensorFlow.

        Loose fields get the layout of the first 1,000 records, or of `all` of them.
        """
        from dscli.reports.inspect.parser_code import parser_code

        return parser_code(self._stream, all)
