"""The lines of `--dropped`."""

import json
from collections.abc import Callable
from functools import cache

from dscli import kernel
from dscli.kernel import Rows
from dscli.nodes.stream import Stream
from dscli.runtime.origins import file_of
from dscli.schema.conversions import as_iso_text

LINE_START = b'{"record":'


def describer(stream: Stream) -> Callable[[Rows, str], Rows]:
    """For rows of the stream, or their values."""
    show = as_iso_text(stream.schema).then(kernel.print_json_line())
    decode_and_show, name_of = stream.codec.decoder().then(show), cache(_name_of)

    def describe(rows: Rows, reason: str) -> Rows:
        records = (show if rows.form == "values" else decode_and_show)(rows).to_list()
        line = LINE_START + b'%b,"file":%b,"index":%d,"reason":%b}\n'
        origins, why = map(rows.origin, range(len(rows))), json.dumps(reason).encode()
        return kernel.rows_from_list(
            line % (record.rstrip(b"\n"), name_of(source), index, why)
            for record, (source, index, _) in zip(records, origins, strict=True)
        )

    return describe


def _name_of(source: int) -> bytes:
    return json.dumps(file_of(source) or None).encode()
