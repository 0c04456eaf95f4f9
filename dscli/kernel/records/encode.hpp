// Replaces each value of a field, inside any lists, with its id or its standard score.
#pragma once

#include "json/print.hpp"
#include "ordering/key_table.hpp"

namespace dscli {

// Of a value, in the innermost list around it.
struct Spot {
  size_t at = 0, length = 1;
};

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

  void encode(const Value& value, Buffer& out, Spot spot = {}) {
    if (value.tag == NUL) return out.push(NUL);
    if (value.tag == LIST) {
      Spot inner{0, value.count};
      return write_each_item(value, out, [&](const Value& item) {
        encode(item, out, inner);
        ++inner.at;
      });
    }
    if (value.tag != TENSOR) return write_fixed(out, Code::DTYPE, code_(value, spot, path_));
    write_tensor_header(out, Code::DTYPE, value.rank, value.dims, value.feature);
    Value row = value;
    while (row.rank > 1 && row.count) row = Items(row).next();
    const size_t width = WIDTH[value.dtype];
    Spot inner{0, row.count};
    for (size_t at = 0; at < value.size; at += width) {
      out.put(code_(scalar_view(value.dtype, value.data + at, width), inner, path_));
      if (++inner.at == inner.length) inner.at = 0;
    }
  }
};

struct IdCode {
  static constexpr Tag DTYPE = I64;
  std::shared_ptr<const KeyTable> ids;
  std::optional<i64> unknown;
  bool has_texts, has_numbers, has_booleans;
  KeyWriter writer{};
  Buffer key{};

  i64 operator()(const Value& value, Spot, Text path) {
    key.clear();
    writer.write(value, key);
    if (const size_t id = ids->find(key.text()); id < ids->size()) return id;
    if (!may_be_known(value))
      fail(CONFLICT,
           {"the statistics have no value of the kind of ", describe(value),
            ", so none can equal it; select --set converts it, with str() or int()"},
           path);
    if (!unknown)
      fail(CONFLICT,
           {"the statistics have no value ", describe(value), "; --unknown N gives it the id N"},
           path);
    return *unknown;
  }

  bool may_be_known(const Value& value) const {
    if (is_real(value.tag)) return has_numbers || std::isnan(as_double(value));
    return is_text(value.tag) ? has_texts : value.tag == BOOL && has_booleans;
  }
};

struct Scale {
  double mean, rest, deviation;  // the exact mean is mean + rest

  // A large integer would lose its last digits as a double.
  double centred(const Value& value) const {
    const bool is_large = std::fabs(mean) >= 0x1p52 && std::fabs(mean) <= 0x1p64;
    if (is_large && is_integer(value.tag)) return double(as_integer(value) - Wide(mean)) - rest;
    return as_double(value) - mean - rest;
  }
};

struct StandardScore {
  static constexpr Tag DTYPE = F32;
  std::vector<Scale> scales;  // one for all numbers, or one for each dimension

  float operator()(const Value& value, Spot spot, Text path) const {
    if (!is_real(value.tag))
      fail(CONFLICT, {"--standardize needs a number, not ", describe(value)}, path);
    const bool is_vector = scales.size() > 1;
    if (is_vector && spot.length != scales.size())
      fail(CONFLICT,
           {"the statistics are of vectors of ", std::to_string(scales.size()),
            " dimensions, and this has ", std::to_string(spot.length),
            "; --axis none gives all its numbers one mean"},
           path);
    const double number = as_double(value);
    if (!std::isfinite(number)) return float(number);
    const Scale& scale = scales[is_vector ? spot.at : 0];
    const float score = float(scale.centred(value) / scale.deviation);
    if (!std::isfinite(score))
      fail(CONFLICT, {describe(value), " is too far from the mean for a float32"}, path);
    return score;
  }
};

}  // namespace dscli
