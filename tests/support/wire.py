"""An independent TFRecord encoder and reader, on the crc32c and protobuf packages.

Examples are encoded field by field, so that a test can write what protobuf never would.
The benchmark imports this too, in an environment without dscli or pytest.
"""

import gzip
import struct
import zlib
from pathlib import Path

import crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def _message_classes():
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", package="t", syntax="proto3")

    def add(message, name, number, kind, repeated=False, **more):
        label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
        typed = (
            {"type": field.TYPE_MESSAGE, "type_name": f".t.{kind}"}
            if isinstance(kind, str)
            else {"type": kind}
        )
        message.field.add(name=name, number=number, label=label, **typed, **more)

    def add_map(owner, name, entry_name, value):
        message = file.message_type.add(name=owner)
        entry = message.nested_type.add(name=entry_name)
        entry.options.map_entry = True
        add(entry, "key", 1, field.TYPE_STRING)
        add(entry, "value", 2, value)
        add(message, name, 1, f"{owner}.{entry_name}", repeated=True)

    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    kinds = {"Bytes": field.TYPE_BYTES, "Float": field.TYPE_FLOAT, "Int64": field.TYPE_INT64}
    for number, (name, kind) in enumerate(kinds.items(), 1):
        add(file.message_type.add(name=f"{name}List"), "value", 1, kind, repeated=True)
        add(feature, f"{name.lower()}_list", number, f"{name}List", oneof_index=0)
    add(file.message_type.add(name="FeatureList"), "feature", 1, "Feature", repeated=True)
    add_map("Features", "feature", "FeatureEntry", "Feature")
    add_map("FeatureLists", "feature_list", "FeatureListEntry", "FeatureList")
    add(file.message_type.add(name="Example"), "features", 1, "Features")
    sequence = file.message_type.add(name="SequenceExample")
    add(sequence, "context", 1, "Features")
    add(sequence, "feature_lists", 2, "FeatureLists")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [
        message_factory.GetMessageClass(pool.FindMessageTypeByName(f"t.{name}"))
        for name in ("Example", "SequenceExample")
    ]


Example, SequenceExample = _message_classes()


def masked_crc(data):
    crc = crc32c.crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    packed = struct.pack("<Q", length)
    return packed + masked_crc(packed)


def frame(*payloads):
    return b"".join(header(len(p)) + p + masked_crc(p) for p in payloads)


def varint(number):
    number &= 2**64 - 1
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes(out) + bytes([number])


def tag(field, wire_type):
    return varint(field << 3 | wire_type)


def delimited(field, *parts):
    body = b"".join(parts)
    return tag(field, 2) + varint(len(body)) + body


def packed_ints(*values):
    return delimited(1, *map(varint, values)) if values else b""


def packed_floats(*values):
    return delimited(1, struct.pack(f"<{len(values)}f", *values)) if values else b""


def unpacked_ints(*values):
    return b"".join(tag(1, 0) + varint(v) for v in values)


def unpacked_floats(*values):
    return b"".join(tag(1, 5) + struct.pack("<f", v) for v in values)


def ints(*values):
    return {"int64": list(values)}


def floats(*values):
    return {"float": list(values)}


def strings(*values):
    return {"bytes": list(values)}


def feature(value):
    """Of ints(...), floats(...) or strings(...), or of plain values. None and {} have no kind."""
    if not isinstance(value, dict):
        value = {} if value is None else _with_kind(value if isinstance(value, list) else [value])
    if "bytes" in value:
        return delimited(1, *(delimited(1, v) for v in value["bytes"]))
    if "float" in value:
        return delimited(2, packed_floats(*value["float"]))
    if "int64" in value:
        return delimited(3, packed_ints(*value["int64"]))
    return b""


def _with_kind(values):
    if values and isinstance(values[0], bytes | str):
        return strings(*(one.encode() if isinstance(one, str) else one for one in values))
    return floats(*values) if values and isinstance(values[0], float) else ints(*values)


def entry(key, *value_parts):
    return delimited(1, delimited(1, key.encode()), delimited(2, *value_parts))


def example(record):
    return delimited(1, *(entry(key, feature(value)) for key, value in record.items()))


def sequence_example(record):
    lists = (
        entry(key, *(delimited(1, feature(step)) for step in steps))
        for key, steps in record["feature_lists"].items()
    )
    return (example(record["context"]) if record["context"] else b"") + delimited(2, *lists)


def write_examples(path, records):
    Path(path).write_bytes(b"".join(frame(example(record)) for record in records))
    return path


def payloads_of(data):
    at, payloads = 0, []
    while at < len(data):
        (size,) = struct.unpack_from("<Q", data, at)
        payloads.append(data[at + 12 : at + 12 + size])
        assert data[at : at + 16 + size] == frame(payloads[-1]), f"bad frame at byte {at}"
        at += 16 + size
    return payloads


def read_payloads(path):
    data = Path(path).read_bytes()
    if data and data[8:12] != masked_crc(data[:8]):
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else zlib.decompress(data)
    return payloads_of(data)


def feature_values(feature):
    kind = feature.WhichOneof("kind")
    return list(getattr(feature, kind).value) if kind else None


def parse_example(payload):
    return {
        key: feature_values(value)
        for key, value in Example.FromString(payload).features.feature.items()
    }


def read_examples(path):
    return [parse_example(payload) for payload in read_payloads(path)]
