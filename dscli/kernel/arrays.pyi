from typing_extensions import Buffer

from dscli.kernel.rows import Converter, Node, Rows

def decode_numpy(type: Node) -> Converter: ...
def encode_numpy(type: Node) -> Converter: ...
def to_columns(values: Rows, type: Node) -> list[tuple[int, bytes, bytes, bytes]]:
    """Length, validity (a byte each; empty without nulls), offsets and data, parents first."""

def from_columns(
    columns: list[tuple[Buffer, Buffer, Buffer]],
    type: Node,
    count: int,
    source: int,
    first_index: int,
) -> Rows: ...
