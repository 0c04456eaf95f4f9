"""Example and SequenceExample as the protobuf library parses them."""

import json

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Field = descriptor_pb2.FieldDescriptorProto
KINDS = {
    "bytes_list": Field.TYPE_BYTES,
    "float_list": Field.TYPE_FLOAT,
    "int64_list": Field.TYPE_INT64,
}


def _messages():
    file = descriptor_pb2.FileDescriptorProto(name="fidelity.proto", syntax="proto3")

    def add(message, name, kind, label=Field.LABEL_OPTIONAL, **more):
        more.update({"type_name": kind} if isinstance(kind, str) else {"type": kind})
        message.field.add(name=name, number=len(message.field) + 1, label=label, **more)

    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    for name, kind in KINDS.items():
        add(file.message_type.add(name=name.title()), "value", kind, Field.LABEL_REPEATED)
        add(feature, name, f".{name.title()}", oneof_index=0)
    add(file.message_type.add(name="FeatureList"), "feature", ".Feature", Field.LABEL_REPEATED)
    for value in ("Feature", "FeatureList"):
        holder = file.message_type.add(name=f"{value}s")
        entry = holder.nested_type.add(name="ItemEntry", options={"map_entry": True})
        add(entry, "key", Field.TYPE_STRING)
        add(entry, "value", f".{value}")
        add(holder, "item", f".{value}s.ItemEntry", Field.LABEL_REPEATED)
    add(file.message_type.add(name="Example"), "features", ".Features")
    sequence = file.message_type.add(name="SequenceExample")
    add(sequence, "context", ".Features")
    add(sequence, "feature_lists", ".FeatureLists")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    names = ("Example", "SequenceExample")
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


Example, SequenceExample = _messages()


def printed_bytes(data):
    import base64

    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"$b64": base64.b64encode(data).decode()}


def printed_feature(feature):
    """A Feature as dscli prints it, parsed."""
    kind = feature.WhichOneof("kind")
    if kind is None:
        return None
    show = {
        "bytes_list": printed_bytes,
        "float_list": lambda number: float(str(np.float32(number))),
        "int64_list": int,
    }[kind]
    return [show(value) for value in getattr(feature, kind).value]


def printed_features(features):
    return {key: printed_feature(feature) for key, feature in features.item.items()}


def printed_sequence(message):
    lists = message.feature_lists.item.items()
    return {
        "context": printed_features(message.context),
        "feature_lists": {key: list(map(printed_feature, steps.feature)) for key, steps in lists},
    }


def canonical(value):
    """Text that is equal for equal values, NaN included, and tells 1 from 1.0 and true."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))
