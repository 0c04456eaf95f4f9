"""Sound files of formats that dscli does not read, by their first bytes."""

import re

_PICKLE = "a pickle, which dscli never loads"
# Each pattern has a byte that text lacks, or is too long for chance: CSV may start with ORCID.
_SIGNATURES = {
    rb"\x89HDF\r\n": "an HDF5 file",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"CDF[\x01\x02\x05]": "a NetCDF file",
    rb'.{4}\0{4}\{\s*"(__metadata__"|[^"]*"\s*:\s*\{\s*"(dtype|shape|data_offsets)")': (
        "a safetensors file"
    ),
    rb"GGUF[\0-\x08]": "a GGUF model",
    rb"\x80\x02\x8a\n\x6c\xfc\x9c\x46": f"a PyTorch file, and so {_PICKLE}",
    rb"\x80[\x02\x03][c}\](X]|\x80[\x04\x05]\x95": _PICKLE,
    rb"TNTIDX\0\0": "an index in fairseq's older form; its .bin reads with --from raw:TYPE",
    rb"PARE.{0,64}\0": "an encrypted Parquet file; decrypt it first",
    rb"ORC(\n|.{0,16}[\0-\x08]).{0,64}[\0-\x08]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"FEA1\0": "a Feather file of version 1; save it as version 2, which is Arrow",
    rb"SQLite format 3\0": "an SQLite database",
    rb".{8}DUCK.\0{7}": "a DuckDB database",
    rb".{16}\xde\xc0\xef\xbe[\x01\x02]\0{3}": "an LMDB database",
    rb"\x0a\x23\xd7\xce": "an MXNet RecordIO file",
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "an Excel (xls) or other Office file",
    rb"<stata_dta>": "a Stata file",
    rb"\$FL[23]@\(#\)": "an SPSS file",
    rb"\0{12}\xc2\xea\x81\x60": "a SAS file",
    rb"(RD[XA][23]\n)?X\n\0\0\0[\x02\x03]": "an R data file",
    rb"7z\xbc\xaf\x27\x1c": "a 7z archive; unpack it",
    rb"Rar!\x1a\x07": "a RAR archive; unpack it",
    rb"\x04\x22M\x18": "lz4 data; pipe it through lz4 -dc",
    rb"\x89PNG": "a PNG image; --from images reads it",
    rb"\xff\xd8\xff": "a JPEG image; --from images reads it",
    rb"%PDF-\d\.\d": "a PDF document",
    rb"RIFF.{4}WAVE|fLaC[\0\x80]|OggS\0|ID3[\x02-\x04]\0": "a sound file",
    rb"\0\0..ftyp": "a video, sound or image file of the MP4 family",
}
_BY_SUFFIX = {
    **dict.fromkeys(("pkl", "pickle", "joblib", "pt", "pth", "ckpt"), _PICKLE),
    "safetensors": "a safetensors file",
    "onnx": "an ONNX model",
    "lance": "a Lance file",
    "msgpack": "a MessagePack file",
    "bson": "a BSON file",
}


def by_content(head: bytes) -> str | None:
    found = (what for pattern, what in _SIGNATURES.items() if re.match(pattern, head, re.DOTALL))
    return next(found, None)


def by_suffix(path: str) -> str | None:
    """For those that have no sure mark."""
    return _BY_SUFFIX.get(path.rpartition(".")[2].lower())
