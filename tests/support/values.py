"""Values as dscli prints them, and ways to compare them."""

import base64
import json
import math

import numpy as np


def lines(records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records).encode()


def printed_bytes(data):
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"$b64": base64.b64encode(data).decode()}


def printed_feature(feature):
    """A Feature that protobuf parsed, as dscli prints it."""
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
    return {key: printed_feature(feature) for key, feature in features.feature.items()}


def printed_sequence(message):
    lists = message.feature_lists.feature_list.items()
    return {
        "context": printed_features(message.context),
        "feature_lists": {key: list(map(printed_feature, steps.feature)) for key, steps in lists},
    }


def canonical(value):
    """Text that is equal for equal values, NaN included, and tells 1 from 1.0 and true."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def by_value(value, drop_nulls=False):
    """Equal for equal values: 1 is 1.0 but not true, NaN is NaN, and -0.0 is not 0."""
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if item is not None or not drop_nulls}
        return {key: by_value(item, drop_nulls) for key, item in kept.items()}
    if isinstance(value, list):
        return [by_value(item, drop_nulls) for item in value]
    is_special = isinstance(value, float) and (math.isnan(value) or repr(value) == "-0.0")
    return (repr(value),) if is_special or isinstance(value, bool) else value
