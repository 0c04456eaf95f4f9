"""Puts ids and labels in their records, and leaves out those that have none."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, TypeAlias

from dscli import kernel
from dscli.batch.field_values import field_reader
from dscli.kernel import Fault, Rows
from dscli.nodes.stream import Stream, Task
from dscli.operations.skipping import Bad, Sifted, skipping_bad
from dscli.runtime.errors import TypeConflictError, UsageError
from dscli.schema.editing import renamed_type, with_field
from dscli.schema.features import with_tokenizer
from dscli.schema.paths import choose
from dscli.schema.types import SIGNED, Type, list_of

Encode: TypeAlias = Callable[[Rows], Sequence[tuple[Any, Any]]]
"""For the ids and any labels: those of all records in one array, and how many each record has.

It raises a `Fault` that has as many `sound` rows as there are before a bad one.
"""

TAKEN = "tokenize would overwrite this field; name another with --into"
_AFTER_A_BAD_ONE = 32


class Destination:
    """The ids take the place of the first input, unless that is kept."""

    def __init__(
        self, inputs: Sequence[str], kept: Sequence[str], made: Sequence[str], dtype: str
    ) -> None:
        self._new = [name for name in made if name not in inputs]
        self._dtypes = dict(zip(made, (dtype, dtype if dtype in SIGNED else "int32"), strict=False))
        gone = [name for name in inputs if name not in (*kept, *made)]
        self._renames = {gone.pop(0): made[0]} if gone and made[0] not in inputs else {}
        self._dropped = gone
        rename = kernel.rename_fields(self._renames) if self._renames else kernel.IDENTITY
        self._prepare = rename.then(kernel.drop_fields(gone)) if gone else rename

    def stream(self, values: Stream, encode: Encode, digest: str, skips: bool) -> Stream:
        def tokenized(rows: Rows) -> Rows:
            try:
                self._require_free(rows)
                return self._filled(rows, encode(rows))
            except Fault as fault:
                fault.sound = tokenized(before) if (before := rows[: len(fault.sound)]) else before
                raise

        schema = self._schema(values.schema, digest)
        if not skips:
            return values.map(tokenized, schema=schema)

        def sifted(task: Task, stream: Stream) -> Sifted:
            def work(rows: Rows) -> list[Rows | Bad | Fault]:
                return self._sifted(rows, tokenized)

            with stream.open(task) as batches, closing(stream.on_pool(work, batches, task)) as made:
                for each in (each for results in made for each in results):
                    if isinstance(each, Fault):
                        raise each
                    yield each

        return skipping_bad(values, sifted, "tokenize", "bad record", schema=schema)

    def _sifted(self, rows: Rows, tokenized: Callable[[Rows], Rows]) -> list[Rows | Bad | Fault]:
        """The bad records, the others as one batch, and any fault that is not a record's own."""
        bad, good, stop, size = list[Bad](), list[Rows](), list[Fault](), len(rows)
        if not rows:
            return [rows]
        while rows and not stop:
            try:
                good.append(tokenized(rows[:size]))
                rows = rows[size:]
            except Fault as fault:
                good.append(fault.sound)
                if fault.code == UsageError.exit_code or fault.field in self._new:
                    stop.append(fault)
                    continue
                at, size = len(fault.sound), _AFTER_A_BAD_ONE  # or each would read the rest again
                bad.append(Bad(rows[at : at + 1], f"field '{fault.field}': {fault.message}"))
                rows = rows[at + 1 :]
        good = list(filter(None, good))
        return [*bad, *([kernel.join_rows(good)] if len(good) > 1 else good), *stop]

    def _require_free(self, values: Rows) -> None:
        for name in sorted(kernel.find_paths(values, kernel.IDENTITY, self._new)):
            for at, value in enumerate(kernel.to_python(field_reader(name)(values))):
                if value is not None:
                    code = TypeConflictError.exit_code
                    raise Fault(code, TAKEN, name, values.origin(at), values[:at])

    def _filled(self, values: Rows, made: Sequence[tuple[Any, Any]]) -> Rows:
        rows = self._prepare(values)
        for (name, dtype), (ids, lengths) in zip(self._dtypes.items(), made, strict=True):
            rows = kernel.set_arrays(
                rows, name, dtype, ids.astype(dtype, copy=False).data, lengths.data
            )
        return rows

    def _schema(self, schema: Type, digest: str) -> Type:
        schema = renamed_type(schema, self._renames) if self._renames else schema
        schema = choose(schema, self._dropped, keep=False) if self._dropped else schema
        if schema.kind == "loose" and self._new:
            schema = schema.as_record()
        for name, dtype in self._dtypes.items():
            schema = with_field(schema, name, list_of(with_tokenizer(Type(dtype), digest)))
        return schema
