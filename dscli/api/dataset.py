"""`read`, and the `Dataset` that it gives."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from dscli.api.auditing import Auditing
from dscli.api.base import Names, Path
from dscli.api.inspecting import Inspecting
from dscli.api.ordering import Ordering
from dscli.api.request import ReadRequest
from dscli.api.reshaping import Reshaping
from dscli.reading.config import ReadConfig
from dscli.runtime.errors import UsageError
from dscli.runtime.read_options import ReadOptions
from dscli.runtime.settings import Settings, parse_size

if TYPE_CHECKING:
    import pyarrow

    from dscli.runtime.write_options import WriteOptions


class Dataset(Ordering, Reshaping, Auditing, Inspecting):
    """A lazy stream of records. Methods give a new dataset; records flow only when one is used."""

    def __repr__(self) -> str:
        stream = self._whole
        count = "endless" if stream.endless else "unknown" if stream.count is None else stream.count
        return f"<dscli.Dataset files={len(stream.files)} records={count}>"

    def concat(self, *others: "Dataset", union: bool = False) -> "Dataset":
        """These records, then those of the others. With `union`, their fields may differ."""
        from dscli.reading.reader import concat_streams

        return Dataset(concat_streams([each._stream for each in (self, *others)], union=union))

    def zip(
        self, *others: "Dataset", shortest: bool = False, stack: int | None = None
    ) -> "Dataset":
        """Record i of each dataset becomes one: fields merge, or values `stack` on axis 0 or -1."""
        from dscli.operations.zip import zip_streams

        return Dataset(
            zip_streams([each._stream for each in (self, *others)], shortest=shortest, stack=stack)
        )

    def __iter__(self) -> Iterator[Any]:
        """Each record, as a dict of numpy values or as its bare value."""
        from dscli.api.python_values import records_of

        return records_of(self._stream)

    def map(self, function: Callable[[Any], Any]) -> "Dataset":
        """Calls `function` on each record, in order. Its results are loose until they are written.

        Settling their types may take a second pass, so `function` should be pure.
        """
        from dscli.api.python_values import mapped

        return Dataset(mapped(self._stream, function))

    def to_arrow(self) -> "pyarrow.RecordBatchReader":
        """Arrow record batches, as a Parquet output would hold them."""
        from dscli.api.handoff import arrow_reader

        return arrow_reader(self._stream)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets polars and DuckDB take a dataset as it is."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def as_tf_dataset(self) -> Any:
        """A `tf.data.Dataset` of the same records. It needs the extra `tensorflow`."""
        from dscli.api.handoff import tf_dataset

        return tf_dataset(self._stream)

    def write(
        self,
        output: Path | None = None,
        *,
        to: str | None = None,
        compress: str | None = None,
        shards: int | None = None,
        shard_size: int | str | None = None,
        shard_records: int | None = None,
        tfds: str | None = None,
        as_split: str | None = None,
        float32: bool = False,
        force: bool = False,
    ) -> list[str]:
        """Writes every file or none, and returns their paths. No `output` means stdout."""
        from dscli.runtime.write_options import WriteOptions

        options = WriteOptions(
            output=None if output is None else os.fspath(output),
            to=to,
            compress=compress,
            shards=shards,
            shard_size=parse_size(shard_size) if isinstance(shard_size, str) else shard_size,
            shard_records=shard_records,
            tfds=tfds,
            as_split=as_split,
            float32=float32,
            force=force,
        )
        return self._write(options)

    def _write(self, options: "WriteOptions") -> list[str]:
        from dscli.writing.writer import write

        return [file.path for file in write(self._whole, options) if file.path]


def read(
    inputs: Path | Iterable[Path] | Mapping[str, Path],
    config: ReadConfig | None = None,
    *,
    format: str | None = None,
    split: str | None = None,
    even_split: tuple[int, int] | None = None,
    even_split_drop_remainder: bool = False,
    ordered: bool = False,
    allow_missing: bool = False,
    union: bool = False,
    fields: Names = (),
    cast: Mapping[str, str] | None = None,
    decode: Mapping[str, str] | None = None,
    fill: Mapping[str, Any] | None = None,
    scalars: bool = False,
    schema: Path | None = None,
    repeat: int = 1,
    settings: Settings | None = None,
) -> Dataset:
    """Opens files, globs, folders, shard sets or URLs. The options are the command line's.

    A mapping names its inputs, as NAME=INPUT does. Only the start of each file is read now.
    """
    from dscli.stream.fields import split_names

    if isinstance(inputs, Mapping):
        texts = [f"{name}={os.fspath(path)}" for name, path in inputs.items()]
    else:
        texts = [
            os.fspath(path)
            for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)
        ]
    if not texts:
        raise UsageError("there is no input")
    options = ReadOptions(
        format=format,
        split=split,
        even_split=even_split,
        even_split_drop_remainder=even_split_drop_remainder,
        ordered=ordered,
        allow_missing=allow_missing,
        union=union,
        fields=split_names(fields) if fields else (),
        cast=dict(cast or {}),
        decode=dict(decode or {}),
        fill=dict(fill or {}),
        scalars=scalars,
        schema=None if schema is None else os.fspath(schema),
        repeat=repeat,
    )
    return ReadRequest(texts, config or ReadConfig(), options, settings or Settings()).together()
