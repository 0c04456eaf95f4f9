"""pyarrow's full validation, less its look at each cell of text that is all ASCII."""

import numpy as np
import pyarrow as pa

from dscli.formats.arrow.batching import OFFSET_BYTES
from dscli.kernel import holds_ascii

_LEAST_ROWS = 1024
"""For fewer, Python's turn at each column costs more than it saves."""


def validate_array(array: pa.Array) -> None:
    if len(array) >= _LEAST_ROWS and (width := OFFSET_BYTES.get(array.type.id)):
        array.validate()
        valid, offsets, data = array.buffers()
        own = np.frombuffer(offsets, np.uint8)[width * array.offset :]
        if holds_ascii(own.data, data or b"", len(array), width):
            # Only its count of nulls is left to check, for which any bits will do as cells.
            array = pa.Array.from_buffers(
                pa.bool_(), len(array), [valid, offsets], array.null_count, array.offset
            )
    array.validate(full=True)


def validate_batch(batch: pa.RecordBatch) -> None:
    if batch.num_rows >= _LEAST_ROWS:
        try:
            batch.validate()
            for array in batch.columns:
                validate_array(array)
            return
        except pa.ArrowException:
            pass  # the batch's own message says which column
    batch.validate(full=True)
