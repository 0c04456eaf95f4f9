#include "ordering/keys.hpp"

namespace dscli {

void KeyWriter::write(const Value& value, Buffer& out) {
  if (is_real(value.tag)) {
    write_number(value, out);
  } else if (is_text(value.tag)) {
    write_text_key(value.text(), out);
  } else if (is_list(value.tag)) {
    if (value.count == 1 && (value.feature || unwrap_lists_))
      return write(Items(value).next(), out);
    out.push(KEY_LIST);
    for (const Value& item : Items(value)) write(item, out);
    out.push(KEY_END);
  } else if (is_object(value.tag)) {
    write_object(value, out);
  } else if (is_complex(value.tag)) {
    const u32 two = 2;
    write({TENSOR, value.tag == C64 ? F32 : F64, 1, false, 2, reinterpret_cast<const u8*>(&two),
           value.data, value.size},
          out);
  } else {
    out.push(value.tag == NUL ? KEY_MISSING : *value.data ? KEY_TRUE : KEY_FALSE);
  }
}

Convert record_key(Paths paths, bool reverse, bool unwrap_lists, bool skip_nulls) {
  return [=, writer = KeyWriter(unwrap_lists, skip_nulls), scratch = Buffer()](
             const Row& row, Buffer& out) mutable {
    const Value record = value_at(row.data);
    auto write = [&](const Value& value) {
      const size_t start = out.size();
      writer.write(value, out);
      if (reverse && out.data()[start] != KEY_MISSING) invert_from(out, start);
    };
    if (paths.empty()) write(record);
    for (const std::string& path : paths)
      write(find_field(record, path, scratch).value_or(Value()));
  };
}

}  // namespace dscli
