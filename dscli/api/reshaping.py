"""The methods that change what a record is."""

from dscli.api.base import DatasetBase, Names, Self


class Reshaping(DatasetBase):
    def batch(self: Self, size: int, *, drop_remainder: bool = False) -> Self:
        """Every `size` records become one, each field gaining a leading axis."""
        from dscli.transforms.batch import batch

        return self._derive(batch(self._stream, size, drop_remainder=drop_remainder))

    def group(
        self: Self, by: Names, *, window: int | None = None, drop_remainder: bool = False
    ) -> Self:
        """Records with equal keys become one: keys stay single, and other fields become lists."""
        from dscli.core.fields import split_names
        from dscli.transforms.group import group

        return self._derive(
            group(self._stream, split_names(by), window=window, drop_remainder=drop_remainder)
        )
