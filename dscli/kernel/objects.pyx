"""Values to and from Python objects, for samples and the Python API."""

from dscli.kernel.rows cimport *

cdef extern from "cpp/numbers.hpp" namespace "dscli" nogil:
    const Tag BOOL, I64, U64, C64, C128, NUL, NUMBER, STRING, BYTES, LIST, OBJECT, TENSOR
    const int FITS_FLOAT32, INTEGER_TEXT, MAX_DEPTH

    cdef cppclass Text:
        Text()
        Text(const char*, size_t)
        const char* data()
        size_t size()

    cdef cppclass Value:
        Tag tag, dtype
        u8 rank
        u32 count
        const u8* data
        size_t size
        u32 dim(int)
        u8 number_flags()
        Text number_text()

    cdef cppclass Member:
        Text key
        Value value

    cdef cppclass Items:
        Items(const Value&)
        cbool more()
        Value next()

    cdef cppclass Members:
        Members(const Value&)
        cbool more()
        Member next()

    Value value_at(const u8*)
    Value scalar_view(Tag, const void*, size_t)
    cbool is_fixed(Tag)
    cbool is_integer(Tag)
    cbool is_complex(Tag)
    cbool is_list(Tag)
    cbool is_object(Tag)
    i64 as_integer(const Value&)
    double as_printed(const Value&)
    cbool fits_float32(double) except +
    u8* print_float64(u8*, double)
    void write_key(Buffer&, Text) except +
    void write_text(Buffer&, Tag, Text) except +
    void write_tensor_header(Buffer&, Tag, int, const void*) except +
    size_t open_container(Buffer&, u8) except +
    void close_container(Buffer&, size_t, size_t) except +

cdef dict DTYPES = {TAG_NAME[tag].decode(): tag for tag in range(<int>C128 + 1)}
cdef list DTYPE_NAMES = list(DTYPES)


cdef object to_object(const Value& value, object make_array):
    cdef Tag tag = value.tag
    cdef const char* data = <const char*>value.data
    cdef Text digits
    if make_array is not None and (tag == TENSOR or is_fixed(tag)):
        shape = tuple([value.dim(axis) for axis in range(value.rank)])
        return make_array(DTYPE_NAMES[value.dtype if tag == TENSOR else tag], shape, data[:value.size])
    if tag == NUL:
        return None
    if tag == STRING:
        return data[:value.size].decode()
    if tag == BYTES:
        return data[:value.size]
    if is_list(tag):
        return to_list(value, make_array)
    if is_object(tag):
        return to_dict(value, make_array)
    if tag == BOOL:
        return data[0] != 0
    if is_integer(tag):
        return <u64>as_integer(value) if tag == U64 else <object>as_integer(value)
    if is_complex(tag):
        half = <Tag><int>DTYPES["float32" if tag == C64 else "float64"]
        real = as_printed(scalar_view(half, data, value.size // 2))
        return complex(real, as_printed(scalar_view(half, data + value.size // 2, value.size // 2)))
    if tag == NUMBER and value.number_flags() & INTEGER_TEXT:
        digits = value.number_text()
        return int(digits.data()[:digits.size()])
    return as_printed(value)


cdef list to_list(const Value& value, object make_array):
    cdef Items* items = new Items(value)
    try:
        return [to_object(items.next(), make_array) for _ in range(value.count)]
    finally:
        del items


cdef dict to_dict(const Value& value, object make_array):
    cdef Members* members = new Members(value)
    cdef Member member
    cdef dict fields = {}
    try:
        while members.more():
            member = members.next()
            fields[member.key.data()[:member.key.size()].decode()] = to_object(member.value, make_array)
        return fields
    finally:
        del members


def to_python(Rows values not None, make_array=None):
    return [to_object(value_at(row.data), make_array) for row in values.batch.rows]


cdef Text text_of(bytes data) except *:
    if len(data) >> 32:
        raise ValueError("a value passes the limit of 4 GiB")
    return Text(data, len(data))


cdef void write_number(Buffer& out, Tag tag, const void* number, size_t size) except *:
    out.push(tag)
    out.append(number, size)


cdef void write_loose_float(Buffer& out, double number) except *:
    """As loose as a float in JSON, so that it settles in the same way."""
    cdef u8[64] digits
    write_number(out, NUMBER, &number, 8)
    out.push(FITS_FLOAT32 if fits_float32(number) else 0)
    write_key(out, Text(<const char*>digits, print_float64(digits, number) - <u8*>digits))


cdef void write_big_integer(Buffer& out, object number) except *:
    cdef bytes digits = str(number).encode()
    cdef double nearest = float(digits)
    write_number(out, NUMBER, &nearest, 8)
    out.push(INTEGER_TEXT)
    write_key(out, text_of(digits))


cdef void write_array(Buffer& out, str dtype, vector[u32] shape, bytes data) except *:
    cdef Tag tag = <Tag><int>DTYPES[dtype]
    if shape.size():
        write_tensor_header(out, tag, shape.size(), shape.data())
    else:
        out.push(tag)
    out.append(<const char*>data, len(data))


cdef void write_object(Buffer& out, object value, object unpack, int depth) except *:
    cdef size_t start
    cdef i64 small
    cdef u64 large
    cdef u8 flag
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply: the limit is 256 levels")
    kind = type(value)
    if value is None:
        out.push(NUL)
    elif kind is bool:
        flag = value
        write_number(out, BOOL, &flag, 1)
    elif kind is int and -2**63 <= value < 2**63:
        small = value
        write_number(out, I64, &small, 8)
    elif kind is int and 0 <= value < 2**64:
        large = value
        write_number(out, U64, &large, 8)
    elif kind is int:
        write_big_integer(out, value)
    elif kind is float:
        write_loose_float(out, value)
    elif isinstance(value, str):
        data = value.encode()
        write_text(out, STRING, text_of(data))
    elif isinstance(value, (bytes, bytearray)):
        data = bytes(memoryview(value))
        write_text(out, BYTES, text_of(data))
    elif isinstance(value, (list, tuple)):
        items = tuple(value)
        start = open_container(out, LIST)
        for item in items:
            write_object(out, item, unpack, depth + 1)
        close_container(out, start, len(items))
    elif isinstance(value, dict):
        items = tuple(value.items())
        start = open_container(out, OBJECT)
        for key, item in items:
            if not isinstance(key, str):
                raise TypeError(f"field names must be strings, not {key!r}")
            data = key.encode()
            write_key(out, text_of(data))
            write_object(out, item, unpack, depth + 1)
        close_container(out, start, len(items))
    elif unpack is None:
        raise TypeError(f"a record cannot hold a {kind.__name__}")
    else:
        plain = unpack(value)
        if type(plain) is tuple:
            write_array(out, plain[0], plain[1], plain[2])
        else:
            write_object(out, plain, unpack, depth + 1)


def from_python(list records, Rows origins=None, unpack=None):
    cdef Rows out = Rows()
    for position, record in enumerate(records):
        write_object(out.batch.data, record, unpack, 0)
        out.batch.commit(make_row(NULL, 0, 0, position, 0) if origins is None else origins.batch.rows.at(position))
    return out.finished()
