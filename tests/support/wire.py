"""An independent TFRecord reader and writer, on the crc32c and protobuf packages."""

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


def frame(payload):
    length = struct.pack("<Q", len(payload))
    return length + masked_crc(length) + payload + masked_crc(payload)


def example(record):
    """Values are lists or single values of int, float, bytes or str; None has no kind."""
    message = Example()
    for key, values in record.items():
        feature = message.features.feature[key]
        values = values if isinstance(values, list) or values is None else [values]
        if values is None:
            continue
        if values and isinstance(values[0], bytes | str):
            feature.bytes_list.value.extend(v.encode() if isinstance(v, str) else v for v in values)
        elif values and isinstance(values[0], float):
            feature.float_list.value.extend(values)
        else:
            feature.int64_list.value.extend(values)
    return message.SerializeToString(deterministic=True)


def write_examples(path, records):
    Path(path).write_bytes(b"".join(frame(example(record)) for record in records))
    return path


def read_payloads(path):
    data = Path(path).read_bytes()
    if data and data[8:12] != masked_crc(data[:8]):
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else zlib.decompress(data)
    at, payloads = 0, []
    while at < len(data):
        (size,) = struct.unpack_from("<Q", data, at)
        payloads.append(data[at + 12 : at + 12 + size])
        assert data[at : at + 16 + size] == frame(payloads[-1]), f"bad frame at byte {at} of {path}"
        at += 16 + size
    return payloads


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
