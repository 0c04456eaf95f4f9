"""Small damaged and unusual TFRecord, NPY, NPZ and JSONL files, each with its right outcome.

A case is a file's bytes and a dict with these keys:

  file, what          The name and a description.
  compression         "gzip" or "zlib", when the content (whatever the name) is compressed.
  message             "SequenceExample", when a TFRecord does not hold Examples.
  expect              {"ok": record count, "values": [one per record]} or {"error": {...}}.
                      "values" is left out where only the count matters.
  alternative         A second acceptable outcome, where no specification decides.

An error gives what the message must name: "cause" (its meaning, not its wording) and some
of "record" (from 0), "offset" (the first byte of that record or of the stray data, counted
after decompression), "line" (from 1) and "field".

In values, a Feature is {"int64" | "float" | "bytes": [...]}, or {} if it has no kind.
"""

import io
import json
import math
import struct
import zipfile
import zlib

import numpy as np

from support.wire import (
    delimited,
    entry,
    example,
    feature,
    floats,
    frame,
    header,
    ints,
    packed_floats,
    packed_ints,
    sequence_example,
    strings,
    tag,
    unpacked_floats,
    unpacked_ints,
    varint,
)

NAN, INF = math.nan, math.inf

# --- Cases and outcomes


def case(file, data, what, expect, **extra):
    return data, {"file": file, "what": what, "expect": expect, **extra}


def ok(values, **extra):
    return {"ok": len(values), "values": values, **extra}


def error(cause, **where):
    return {"error": {"cause": cause, **where}}


# --- Compression and damage


def deflate(*chunks):
    """One stored block per chunk, so the bytes do not depend on the zlib build."""
    blocks = [struct.pack("<BHH", 0, len(c), len(c) ^ 0xFFFF) + c for c in chunks]
    return b"".join(blocks) + b"\x03\x00"  # an empty final block


def as_gzip(*chunks):
    data = b"".join(chunks)
    trailer = struct.pack("<II", zlib.crc32(data), len(data))
    return b"\x1f\x8b\x08\0\0\0\0\0\0\xff" + deflate(*chunks) + trailer


def as_zlib(data):
    return b"\x78\x9c" + deflate(data) + struct.pack(">I", zlib.adler32(data))


def flip(data, index):
    changed = bytearray(data)
    changed[index] ^= 1
    return bytes(changed)


# --- TFRecord cases

RECORDS = [{"id": ints(i), "text": strings(b"this is record %d" % i)} for i in range(5)]
FRAMES = [frame(example(record)) for record in RECORDS]
GOOD = b"".join(FRAMES)
SIZE = len(FRAMES[0])  # all five are equally long


def damaged_tfrecords():
    def bad(name, data, what, record, cause, **extra):
        expect = error(cause, record=record, offset=record * SIZE)
        return case(f"tf_{name}", data, what, expect, **extra)

    at = 2 * SIZE  # where record 2 starts
    for part, end in [("header", at + 5), ("payload", at + 20), ("footer", at + SIZE - 2)]:
        yield bad(f"cut_{part}.tfrecord", GOOD[:end], f"cut inside a {part}", 2, "truncated")
    for part, index, cause in [
        ("length", at + 1, "length checksum mismatch"),
        ("length_crc", at + 8, "length checksum mismatch"),
        ("payload", at + SIZE - 5, "payload checksum mismatch"),
        ("payload_crc", at + SIZE - 1, "payload checksum mismatch"),
    ]:
        yield bad(f"flip_{part}.tfrecord", flip(GOOD, index), f"one bit of a {part}", 2, cause)
    yield bad(
        "zero_tail.tfrecord",
        GOOD + bytes(512),
        "512 zero bytes after the last record",
        5,
        "length checksum mismatch (zero bytes)",
    )
    yield bad(
        "zero_hole.tfrecord",
        GOOD[:SIZE] + bytes(2 * SIZE) + GOOD[3 * SIZE :],
        "records 1 and 2 overwritten by zeros",
        1,
        "length checksum mismatch (zero bytes)",
    )
    yield bad(
        "trailing_junk.tfrecord",
        GOOD + b"Done: wrote 5 records\n",
        "a log line after the last record",
        5,
        "length checksum mismatch",
    )
    yield bad(
        "length_2p40.tfrecord",
        GOOD[:at] + header(2**40) + GOOD[at + 12 :],
        "a length of 2**40 with a valid CRC",
        2,
        "length exceeds the rest of the file",
    )
    yield bad(
        "not_example.tfrecord",
        GOOD[:at] + frame(b"\x0a\x7fshort") + GOOD[at + SIZE :],
        "sound framing around a payload that is no protobuf",
        2,
        "not a valid Example",
    )

    gz = as_gzip(*FRAMES)
    two_blocks = 10 + 2 * (5 + SIZE)
    yield bad(
        "gzip_cut_in_record.tfrecord.gz",
        gz[: two_blocks + 30],
        "gzip cut inside a record",
        2,
        "gzip stream truncated",
        compression="gzip",
    )
    yield bad(
        "gzip_cut_between_records.tfrecord.gz",
        gz[:two_blocks],
        "gzip cut between records, as when a writer dies after a flush",
        2,
        "gzip stream truncated",
        compression="gzip",
    )
    yield case(
        "tf_gzip_bad_trailer.tfrecord.gz",
        flip(gz, -8),
        "one bit of the gzip CRC-32",
        error("gzip checksum mismatch"),
        compression="gzip",
    )

    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 1048576\n"
    yield bad(
        "lfs_pointer.tfrecord",
        pointer % (b"0" * 64),
        "a Git LFS pointer",
        0,
        "not a TFRecord file: Git LFS pointer",
    )
    yield bad(
        "html_page.tfrecord",
        b"<!DOCTYPE html>\n<html><h1>403 Forbidden</h1></html>\n",
        "an HTML error page",
        0,
        "not a TFRecord file: HTML",
    )


def unusual_framing():
    yield case("tf_plain.tfrecord", GOOD, "control: five ordinary records", ok(RECORDS))
    yield case("tf_empty.tfrecord", b"", "an empty file", ok([]))
    yield case(
        "tf_zero_length_record.tfrecord",
        FRAMES[0] + frame(b"") + FRAMES[1],
        "a zero-length record: an Example without features",
        ok([RECORDS[0], {}, RECORDS[1]]),
    )
    yield case(
        "tf_gzip_without_suffix.tfrecord",
        as_gzip(GOOD),
        "gzip, not named .gz",
        ok(RECORDS),
        compression="gzip",
    )
    yield case("tf_not_gzip.tfrecord.gz", GOOD, "named .gz, not compressed", ok(RECORDS))
    yield case(
        "tf_zlib.tfrecord.zz", as_zlib(GOOD), "a zlib stream", ok(RECORDS), compression="zlib"
    )
    yield case(
        "tf_gzip_two_members.tfrecord.gz",
        as_gzip(*FRAMES[:2]) + as_gzip(*FRAMES[2:]),
        "cat a.gz b.gz",
        ok(RECORDS),
        compression="gzip",
    )
    for magic, name in [("1f8b", "gzip"), ("789c", "zlib"), ("7801", "zlib")]:
        length = int.from_bytes(bytes.fromhex(magic), "little")
        padded = (example({"text": strings(b"x" * n)}) for n in range(length - 40, length))
        first = next(payload for payload in padded if len(payload) == length)
        yield case(
            f"tf_starts_with_{magic}.tfrecord",
            frame(first) + FRAMES[1],
            f"not compressed, but the first length ({length}) looks like {name}",
            {"ok": 2},
        )


def unusual_examples():
    def wire(name, what, payload, record):
        return case(f"ex_{name}.tfrecord", frame(payload), what, ok([record]))

    def usual(name, what, *records, **extra):
        data = frame(*map(example, records))
        return case(f"ex_{name}.tfrecord", data, what, ok(records), **extra)

    def lists(int_list, float_list):
        return delimited(
            1, entry("i", delimited(3, int_list)), entry("f", delimited(2, float_list))
        )

    numbers = {"i": ints(1, -2, 300), "f": floats(0.5, 1.5, 2.5)}
    yield wire(
        "unpacked",
        "one tag per number",
        lists(unpacked_ints(1, -2, 300), unpacked_floats(0.5, 1.5, 2.5)),
        numbers,
    )
    yield wire(
        "split_packed",
        "packed runs in two pieces",
        lists(packed_ints(1, -2) + packed_ints(300), packed_floats(0.5, 1.5) + packed_floats(2.5)),
        numbers,
    )
    yield wire(
        "packed_then_unpacked",
        "a packed run, then a tagged number",
        lists(
            packed_ints(1, -2) + unpacked_ints(300), packed_floats(0.5, 1.5) + unpacked_floats(2.5)
        ),
        numbers,
    )

    one, two = feature(ints(1)), feature(ints(2))
    yield wire(
        "duplicate_keys",
        "a map key twice: the last entry wins",
        delimited(1, entry("a", one), entry("a", two)),
        {"a": ints(2)},
    )
    yield wire(
        "value_before_key",
        "a map entry with the value first",
        delimited(1, delimited(1, delimited(2, one), delimited(1, b"a"))),
        {"a": ints(1)},
    )
    yield wire(
        "features_twice",
        "two serialized Examples joined: the maps merge",
        example({"a": ints(1), "b": ints(2)}) + example({"b": ints(3), "c": ints(4)}),
        {"a": ints(1), "b": ints(3), "c": ints(4)},
    )
    yield wire(
        "kind_twice",
        "the same kind twice in one Feature: the lists join",
        delimited(1, entry("a", one, two)),
        {"a": ints(1, 2)},
    )
    yield wire(
        "two_kinds",
        "two kinds in one Feature: the last wins",
        delimited(1, entry("a", one, feature(floats(0.5)))),
        {"a": floats(0.5)},
    )

    unknown = (
        tag(9, 0)
        + varint(2**40)
        + tag(10, 1)
        + bytes(8)
        + delimited(11, b"later")
        + tag(2000, 5)
        + bytes(4)
    )
    yield wire(
        "unknown_fields_top",
        "unknown fields in the Example",
        unknown + example({"a": ints(1)}),
        {"a": ints(1)},
    )
    yield wire(
        "unknown_fields_nested",
        "unknown fields in Features, Feature and Int64List",
        delimited(1, unknown, entry("a", unknown, delimited(3, unknown, packed_ints(1)))),
        {"a": ints(1)},
    )

    yield usual("no_kind", "a Feature without a kind", {"a": ints(1)}, {"a": {}})
    yield usual(
        "empty_lists",
        "empty lists, which differ from one empty string",
        {"i": ints(), "f": floats(), "b": strings(), "s": strings(b"")},
    )
    yield usual(
        "int64_extremes",
        "negative and extreme integers",
        {"a": ints(0, -1, 127, 128, 2**31, 2**53 + 1, 2**63 - 1, -(2**63))},
    )
    yield usual(
        "float_specials",
        "NaN, infinities, -0.0, denormals, the largest float32",
        {"a": floats(NAN, INF, -INF, -0.0, 2.0**-149, 2.0**-127, 2.0**128 - 2.0**104)},
    )
    yield usual(
        "binary_bytes",
        "bytes that are not UTF-8, or that end in NUL",
        {"a": strings(b"\xff\xd8\xff", b"caf\xe9", b"end\0\0", b"")},
    )
    yield usual(
        "late_feature",
        "a feature that first appears in the last record",
        *RECORDS[:4],
        {**RECORDS[4], "late": floats(0.5)},
    )
    yield usual(
        "kind_changes",
        "int64 in one record, float in the next",
        {"a": ints(1)},
        {"a": floats(1.5)},
        alternative=error("kind changes from int64 to float", record=1, field="a"),
    )

    steps = {"tokens": [ints(1, 2), ints(), ints(3)], "none": []}
    for name, context in [("with", {"id": ints(7)}), ("without", {})]:
        record = {"context": context, "feature_lists": steps}
        yield case(
            f"seq_{name}_context.tfrecord",
            frame(sequence_example(record)),
            f"a SequenceExample {name} context",
            ok([record]),
            message="SequenceExample",
        )


# --- NPY and NPZ cases (a record is one row along the first axis)


def npy(array, version=None):
    out = io.BytesIO()
    np.lib.format.write_array(out, array, version=version)
    return out.getvalue()


def npy_header(shape):
    out = io.BytesIO()
    fields = {"descr": "<i4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(out, fields)
    return out.getvalue()


def npz(**arrays):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, array in arrays.items():
            info = zipfile.ZipInfo(f"{name}.npy", date_time=(1980, 1, 1, 0, 0, 0))
            info.create_system = 3
            archive.writestr(info, npy(array))
    return out.getvalue()


def arrays():
    grid = np.arange(12, dtype="<i4").reshape(4, 3)
    rows, good = grid.tolist(), npy(grid)
    start = len(good) - grid.nbytes

    yield case("npy_plain.npy", good, "control: int32, shape (4, 3)", ok(rows))
    yield case(
        "npy_truncated.npy",
        good[: start + 30],
        "cut inside row 2",
        error("truncated", record=2, offset=start + 24),
    )
    yield case(
        "npy_trailing_data.npy",
        good + grid[:2].tobytes(),
        "two rows appended without updating the header",
        error("data after the end of the array", offset=len(good)),
    )
    yield case(
        "npy_two_arrays.npy",
        good + npy(grid + 12),
        "np.save twice into one open file",
        ok(rows + (grid + 12).tolist()),
        alternative=error("a second array follows", offset=len(good)),
    )
    yield case(
        "npy_huge_shape.npy",
        npy_header((2**40, 3)) + grid.tobytes(),
        "the header promises 2**40 rows, the file has 4",
        error("truncated", record=4, offset=len(good)),
    )
    yield case(
        "npy_object.npy",
        npy(np.array([[1], [2, 3]], dtype=object)),
        "object dtype: the data is a pickle",
        error("object dtype needs pickle"),
    )
    yield case("npy_fortran.npy", npy(np.asfortranarray(grid)), "Fortran order", ok(rows))
    yield case("npy_big_endian.npy", npy(grid.astype(">i4")), "big-endian", ok(rows))

    dtype = np.dtype([("id", "u1"), ("box", "<f4", (2, 2)), ("name", "<U3")], align=True)
    table = np.zeros(2, dtype)
    table["id"], table["box"], table["name"] = [1, 2], [[0.5, 1], [2, 3]], ["a", "été"]
    box = [[0.5, 1.0], [2.0, 3.0]]
    yield case(
        "npy_structured.npy",
        npy(table),
        "structured, with a sub-array and padding",
        ok([{"id": 1, "box": box, "name": "a"}, {"id": 2, "box": box, "name": "été"}]),
    )
    yield case(
        "npy_0d.npy",
        npy(np.array(7, "<i4")),
        "shape ()",
        ok([7]),
        alternative=error("a 0-d array has no rows"),
    )
    yield case("npy_zero_rows.npy", npy(grid[:0]), "shape (0, 3)", ok([]))
    yield case("npy_version_2.npy", npy(grid, (2, 0)), "format 2.0", ok(rows))
    yield case(
        "npy_version_3.npy",
        npy(np.array([(1,), (2,)], [("名", "<i4")]), (3, 0)),
        "format 3.0: a UTF-8 field name",
        ok([{"名": 1}, {"名": 2}]),
    )

    labels = np.arange(4, dtype="<i8")
    pairs, archive = [{"x": row, "y": i} for i, row in enumerate(rows)], npz(x=grid, y=labels)
    yield case("npz_plain.npz", archive, "control: two members of 4 rows", ok(pairs))
    yield case(
        "npz_truncated.npz",
        archive[:-40],
        "cut inside the zip directory",
        error("truncated zip archive"),
    )
    yield case(
        "npz_unequal.npz",
        npz(x=grid, y=labels[:3]),
        "members of 4 and 3 rows",
        error("members differ in length: x has 4 rows, y has 3", field="y"),
    )
    yield case(
        "npz_scalar_member.npz",
        npz(x=grid, y=labels, rate=np.array(0.5, "<f8")),
        "a 0-d member beside the columns",
        error("a 0-d member has no rows", field="rate"),
        alternative=ok([{**pair, "rate": 0.5} for pair in pairs]),
    )


# --- JSONL cases


def jsonl(*records):
    return "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records).encode()


def json_lines():
    def usual(name, what, *records, **extra):
        return case(f"js_{name}.jsonl", jsonl(*records), what, ok(records), **extra)

    records = [{"a": 1, "s": "x"}, {"a": 2, "s": "é"}, {"a": 3, "s": "z"}]
    good, all_three = jsonl(*records), ok(records)
    crlf = good.replace(b"\n", b"\r\n")

    yield case("js_plain.jsonl", good, "control: three ordinary lines", all_three)
    yield case("js_bom.jsonl", b"\xef\xbb\xbf" + good, "a UTF-8 byte order mark", all_three)
    yield case("js_crlf.jsonl", crlf, "CRLF line ends", all_three)
    yield case(
        "js_utf16.jsonl",
        b"\xff\xfe" + crlf.decode().encode("utf-16-le"),
        "UTF-16LE with BOM and CRLF, as > writes in Windows PowerShell 5",
        all_three,
        alternative=error("the file is UTF-16, not UTF-8", line=1),
    )
    yield case(
        "js_blank_lines.jsonl",
        good.replace(b"\n", b"\n\n", 1) + b"  \n",
        "an empty line and a line of spaces",
        all_three,
    )
    yield case("js_no_final_newline.jsonl", good[:-1], "no final newline", all_three)
    yield case("js_cut.jsonl", good[:-4], "the last line is cut", error("truncated", line=3))

    not_lines = error("a JSON value spans several lines: not JSON Lines", line=1)
    yield case(
        "js_whole_array.json",
        json.dumps(records, indent=2).encode(),
        "one indented JSON array",
        not_lines,
        alternative=all_three,
    )
    yield case(
        "js_pretty_objects.jsonl",
        "".join(json.dumps(r, indent=2) + "\n" for r in records).encode(),
        "indented objects one after another, as jq prints them",
        not_lines,
        alternative=all_three,
    )

    not_object = error("the line is not an object", line=1)
    yield usual("bare_scalars", "a number on each line", 1, 2, 3, alternative=not_object)
    yield usual("bare_arrays", "an array on each line", [1, 2], [3], alternative=not_object)
    yield usual(
        "nan", "NaN and Infinity as Python writes them", {"a": NAN}, {"a": INF}, {"a": -INF}
    )
    yield usual(
        "int_then_float",
        "an integer, then a float",
        {"a": 1},
        {"a": 2.5},
        alternative=ok([{"a": 1.0}, {"a": 2.5}]),
    )
    for name, what, first, second in [
        ("int_then_string", "an integer, then a string", 1, "2"),
        ("big_int_then_float", "an integer that no double holds, then a float", 2**53 + 1, 0.5),
    ]:
        yield usual(
            name,
            what,
            {"a": first},
            {"a": second},
            alternative=error("no one type holds both values", line=2, field="a"),
        )
    yield usual("int_above_2p53", "fits int64, not a double", {"a": 1}, {"a": 2**53 + 1})
    yield usual(
        "int_above_2p63",
        "fits uint64, not int64",
        {"a": 1},
        {"a": 2**63 + 1},
        alternative=error("integer out of range", line=2, field="a"),
    )
    yield usual(
        "int_above_2p64",
        "fits no 64-bit integer",
        {"a": 1},
        {"a": 2**64 + 1},
        alternative=error("integer out of range", line=2, field="a"),
    )
    yield usual(
        "date_strings",
        "strings that look like dates",
        {"a": "2024-01-02"},
        {"a": "2024-01-02T03:04:05+02:00"},
    )
    yield usual(
        "null_vs_missing",
        "null in one line, absent in the next",
        {"a": 1, "b": 2},
        {"a": 2, "b": None},
        {"a": 3},
    )
    yield case(
        "js_duplicate_keys.jsonl",
        b'{"a": 1}\n{"a": 2, "a": 3}\n',
        "a key twice: by custom the last wins",
        ok([{"a": 1}, {"a": 3}]),
        alternative=error("duplicate key", line=2, field="a"),
    )
    yield case(
        "js_lone_surrogate.jsonl",
        b'{"s": "ok"}\n{"s": "\\ud83d"}\n',
        "half an emoji, which has no UTF-8 form",
        error("lone surrogate", line=2),
        alternative={"ok": 2},
    )
    yield usual(
        "u2028",
        "raw U+2028, U+2029 and U+0085, which str.splitlines splits on",
        {"s": "a\u2028b\u2029c\x85d"},
    )
    for depth, expect, extra in [
        (100, {"ok": 1}, {}),
        (5000, error("nested too deeply", line=1), {"alternative": {"ok": 1}}),
    ]:
        data = b'{"a": ' + b"[" * depth + b"1" + b"]" * depth + b"}\n"
        yield case(f"js_nested_{depth}.jsonl", data, f"lists {depth} deep", expect, **extra)
