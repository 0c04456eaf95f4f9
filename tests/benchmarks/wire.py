"""A small TFRecord and Example writer, independent of the product."""

import struct

import crc32c


def varint(n):
    n &= (1 << 64) - 1
    out = bytearray()
    while n > 127:
        out.append(n & 127 | 128)
        n >>= 7
    return bytes(out) + bytes([n])


def field(number, body):
    return bytes([number << 3 | 2]) + varint(len(body)) + body


def feature(values):
    if isinstance(values[0], bytes):
        return field(1, b"".join(field(1, v) for v in values))
    if isinstance(values[0], float):
        return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
    return field(3, field(1, b"".join(map(varint, values))))


def example(row):
    return field(
        1, b"".join(field(1, field(1, k.encode()) + field(2, feature(v))) for k, v in row.items())
    )


def masked(data):
    c = crc32c.crc32c(data)
    return struct.pack("<I", ((c >> 15 | c << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def frame(payload):
    length = struct.pack("<Q", len(payload))
    return length + masked(length) + payload + masked(payload)
