// Numbers end to end, without a header: token files, and the data of an NPY.
#pragma once

#include "value/node.hpp"

namespace dscli {

// Appends every number in a conformed value.
inline void write_numbers(const Value& value, Buffer& out) {
  if (value.tag == LIST) {
    for (const Value& item : Items(value)) write_numbers(item, out);
  } else if (is_object(value.tag)) {
    for (const Member& member : Members(value)) write_numbers(member.value, out);
  } else {
    require_conformed(is_fixed(value.tag) || value.tag == TENSOR);
    out.append(value.data, value.size);
  }
}

inline void flatten_numbers(const Row& row, Buffer& out) { write_numbers(value_at(row.data), out); }

// Records of `tokens`, whose `lengths` are u32s, and of `document` if there are such i64s.
inline void cut_sequences(Chunk tokens, Tag dtype, Chunk lengths, Chunk documents, Row place,
                          Batch& out) {
  require(is_fixed(dtype) && (!documents.size || documents.size == 2 * lengths.size),
          "the arrays do not describe sequences");
  out.form = Form::VALUES;
  for (size_t i = 0, at = 0; i < lengths.size / 4; ++i, ++place.origin.index) {
    const size_t size = size_t(load<u32>(lengths.data + 4 * i)) * WIDTH[dtype];
    require(size <= tokens.size - at, "the lengths overrun the buffer");
    const size_t start = open_container(out.data, STRUCT);
    write_key(out.data, "tokens");
    write_tensor_header(out.data, dtype, 1, lengths.data + 4 * i);
    out.data.append(tokens.data + at, size);
    if (documents.size) {
      write_key(out.data, "document");
      write_fixed(out.data, I64, load<i64>(documents.data + 8 * i));
    }
    close_container(out.data, start, documents.size ? 2 : 1);
    out.commit(place);
    at += size;
    place.origin.position += size;
  }
}

}  // namespace dscli
