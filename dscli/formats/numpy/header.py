"""The header of an NPY file. numpy's own reader has no public form for version 3 or for streams."""

import ast
import json
import math
import re
import warnings
from typing import Any, NamedTuple

from numpy.lib.format import descr_to_dtype, dtype_to_descr

from dscli.formats.numpy.dtypes import DType
from dscli.runtime.errors import MALFORMED, DataError
from dscli.schema.numpy_dtypes import numeric_dtype
from dscli.storage.source import ChunkFile

MAGIC = b"\x93NUMPY"
_LONGEST = 8 << 20  # room for the limit of 100,000 fields
_COUNT_DIGITS = 21
_ALIGNMENT = 64


class Header(NamedTuple):
    dtype: DType
    shape: tuple[int, ...]
    fortran_order: bool
    size: int

    @property
    def row_size(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape[1:])


def read_header(file: ChunkFile) -> Header:
    def read(size: int) -> bytes:
        data = file.read(size)
        if len(data) < size:
            raise DataError(
                "truncated: the file ends inside the NPY header", place=f"byte {file.offset}"
            )
        return data

    magic = file.read(len(MAGIC))
    if not MAGIC.startswith(magic):
        raise DataError("not an NPY file: its magic number is wrong", place="byte 0")
    major, minor = read(2)
    if major not in (1, 2, 3):
        raise DataError(f"NPY format version {major}.{minor} is not supported", place="byte 6")
    length = int.from_bytes(read(2 if major == 1 else 4), "little")
    if length > _LONGEST:
        raise DataError(
            f"the NPY header's length ({length} bytes) passes the limit", place="byte 8"
        )
    text = read(length)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            fields = _literal(text.decode("utf-8" if major == 3 else "latin-1"))
            shape, fortran_order = tuple(fields["shape"]), fields["fortran_order"]
            is_shape = all(type(size) is int and size >= 0 for size in shape)
            if type(fortran_order) is not bool or not is_shape:
                raise ValueError("a bad shape or order")
            dtype = descr_to_dtype(_naming_bfloat16(fields["descr"]))
        json.dumps(fields["descr"], ensure_ascii=False, default=str).encode()  # no lone surrogates
    except (*MALFORMED, SyntaxError, LookupError, MemoryError) as error:
        raise DataError(f"the NPY header is damaged ({error})", place="byte 0") from None
    dtype, shape = dtype.base, shape + dtype.shape
    return Header(dtype, shape, fortran_order and len(shape) > 1, file.offset)


def _naming_bfloat16(descr: Any) -> Any:
    """ml_dtypes writes it as a void with a byte order, which a true void lacks."""
    if isinstance(descr, list):
        return [(name, _naming_bfloat16(inner), *shape) for name, inner, *shape in descr]
    return numeric_dtype("bfloat16").name if descr == "<V2" else descr


def _literal(text: str) -> dict[str, Any]:
    try:
        return dict(ast.literal_eval(text.strip()))
    except SyntaxError:  # Python 2 wrote its long integers as 2L
        return dict(ast.literal_eval(re.sub(r"(?<=\d)L(?=\s*[,)])", "", text.strip())))


def header_bytes(dtype: DType, shape: tuple[int, ...]) -> bytes:
    """As numpy writes it: the same size for any number of rows, so that it can be patched."""
    text = f"{{'descr': {dtype_to_descr(dtype)!r}, 'fortran_order': False, 'shape': {shape!r}, }}"
    text += " " * (_COUNT_DIGITS - len(str(shape[0])))
    if max(text) > "\xff":
        major, body = 3, text.encode()
    else:
        major, body = 1 if len(text) < 65536 - 2 * _ALIGNMENT else 2, text.encode("latin-1")
    length_size = 2 if major == 1 else 4
    unpadded = len(MAGIC) + 2 + length_size + len(body) + 1
    body += b" " * (_ALIGNMENT - unpadded % _ALIGNMENT) + b"\n"
    return MAGIC + bytes([major, 0]) + len(body).to_bytes(length_size, "little") + body
