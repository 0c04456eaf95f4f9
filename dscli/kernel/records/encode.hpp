// Replaces each value of a field, inside any lists, with its id or its standard score.
#pragma once

#include "json/print.hpp"
#include "ordering/key_table.hpp"

namespace dscli {

// `Code` turns a value that is not null into a `Code::Number`.
template <class Code> class LeafEncoder {
 public:
  LeafEncoder(std::string path, Code code) : path_(std::move(path)), code_(std::move(code)) {}

  void operator()(const Row& row, Buffer& out) {
    const Value record = value_at(row.data);
    if (is_object(record.tag)) find(record, path_, out);
    else if (path_ == BARE_NAME) encode(record, out);
    else if (lies_under(path_, BARE_NAME))
      find(record, Text(path_).substr(BARE_NAME.size() + 1), out);
    else write_value(out, record);
  }

 private:
  std::string path_;
  Code code_;

  void find(const Value& value, Text path, Buffer& out) {
    if (value.tag == LIST)
      return write_each_item(value, out, [&](const Value& item) { find(item, path, out); });
    if (!is_object(value.tag)) return write_value(out, value);
    write_each_member(value, out, [&](const Member& member) {
      if (same_text(member.key, path)) encode(member.value, out);
      else if (lies_under(path, member.key))
        find(member.value, path.substr(member.key.size() + 1), out);
      else write_value(out, member.value);
    });
  }

  void encode(const Value& value, Buffer& out) {
    if (value.tag == NUL) return out.push(NUL);
    if (value.tag == LIST)
      return write_each_item(value, out, [&](const Value& item) { encode(item, out); });
    if (value.tag != TENSOR) return write_fixed(out, Code::DTYPE, code_(value, path_));
    write_tensor_header(out, Code::DTYPE, value.rank, value.dims, value.feature);
    const size_t width = WIDTH[value.dtype];
    for (size_t at = 0; at < value.size; at += width)
      out.put(code_(scalar_view(value.dtype, value.data + at, width), path_));
  }
};

struct IdCode {
  static constexpr Tag DTYPE = I64;
  std::shared_ptr<const KeyTable> ids;
  std::optional<i64> unknown;
  KeyWriter writer{};
  Buffer key{};

  i64 operator()(const Value& value, Text path) {
    key.clear();
    writer.write(value, key);
    if (const size_t id = ids->find(key.text()); id < ids->size()) return id;
    if (!unknown)
      fail(CONFLICT,
           {"the statistics have no value ", describe(value), "; --unknown N gives it the id N"},
           path);
    return *unknown;
  }
};

struct StandardScore {
  static constexpr Tag DTYPE = F32;
  double mean, deviation;

  float operator()(const Value& value, Text path) const {
    if (!is_real(value.tag))
      fail(CONFLICT, {"--standardize needs a number, not ", describe(value)}, path);
    const double number = as_double(value);
    if (!std::isfinite(number)) return float(number);
    const float score = deviation ? float((number - mean) / deviation) : 0;
    if (!std::isfinite(score))
      fail(CONFLICT, {describe(value), " is too far from the mean for a float32"}, path);
    return score;
  }
};

}  // namespace dscli
