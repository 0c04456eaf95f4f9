"""The methods that answer questions about a dataset."""

from typing import TYPE_CHECKING

from dscli.api.base import DatasetBase

if TYPE_CHECKING:
    from dscli.auditing.count import Count


class Auditing(DatasetBase):
    def count(self) -> int:
        """The number of records. It reads them all, and verifies every checksum."""
        self._stream.require_finite("count")
        return self.count_files().records or 0

    def count_files(self) -> "Count":
        """The number of records in all, and from each file."""
        from dscli.auditing.count import count_records

        return count_records(self._stream)
