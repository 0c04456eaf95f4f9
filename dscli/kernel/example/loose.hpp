// Payloads without a schema: telling what they are, and decoding each feature as a list.
#pragma once

#include "example/pattern.hpp"

namespace dscli {

DSCLI_INLINE void write_loose_feature(const ExampleParser& parser, const Entry& entry,
                                      Buffer& out) {
  if (entry.kind == NO_KIND) {
    out.push(NUL);
  } else if (entry.kind == BYTES_LIST) {
    const size_t start = open_container(out, LIST | FEATURE_BIT);
    close_container(out, start, parser.for_each_delimited(entry, [&](Text text) {
      write_text(out, BYTES, text);
    }));
  } else {
    const u32 unknown_yet = 0;
    write_tensor_header(out, entry.kind == FLOAT_LIST ? F32 : I64, 1, &unknown_yet, true);
    const size_t start = out.size();
    const u32 count = checked_size(parser.append_numbers(entry, out));
    store(out.data() + start - 4, count);
  }
}

// Orders entries by key. Neighbouring records nearly always have the same keys, so the last order
// is tried first.
class KeyOrder {
 public:
  // Visits the last entry of each key, and hands the others to `replaced`.
  template <class Visit, class Replaced>
  DSCLI_INLINE void for_each(const std::vector<Entry>& entries, Visit visit, Replaced replaced) {
    if (ascends(entries)) {
      for (u32 position : order_) visit(entries[position]);
      return;
    }
    order_.resize(entries.size());
    for (size_t i = 0; i < order_.size(); ++i) order_[i] = u32(i);
    std::sort(order_.begin(), order_.end(), [&](u32 a, u32 b) {
      const int order = entries[a].key.compare(entries[b].key);
      return order ? order < 0 : a < b;
    });
    for (size_t i = 0; i < order_.size(); ++i) {
      const Entry& entry = entries[order_[i]];
      if (i + 1 < order_.size() && entries[order_[i + 1]].key == entry.key) replaced(entry);
      else visit(entry);
    }
  }

 private:
  std::vector<u32> order_;

  DSCLI_INLINE bool ascends(const std::vector<Entry>& entries) const {
    if (order_.size() != entries.size()) return false;
    for (size_t i = 1; i < order_.size(); ++i) {
      const Text a = entries[order_[i - 1]].key, b = entries[order_[i]].key;
      if (!a.empty() && !b.empty() && a[0] != b[0] ? u8(a[0]) > u8(b[0]) : a >= b) return false;
    }
    return true;
  }
};

class LooseDecoder {
 public:
  // Empty `wanted` means every feature.
  explicit LooseDecoder(Paths wanted = {}) : wanted_(std::move(wanted)) {}
  ExampleParser parser;

  void decode_example(Text payload, Buffer& out) {
    if (pattern_.decode(payload, out)) return;
    parser.parse_example(payload);
    write_features(out);
    if (misses_++ % 64 == 0) pattern_.learn(parser.features, wanted_);  // there may be no pattern
  }

  void write_features(Buffer& out) {
    const size_t start = open_container(out, OBJECT);
    size_t count = 0;
    auto write = [&](const Entry& entry) {
      if (!wanted_.empty() && !is_wanted(wanted_, entry.key)) return;
      write_key(out, entry.key);
      write_loose_feature(parser, entry, out);
      ++count;
    };
    feature_order_.for_each(parser.features, write,
                            [&](const Entry& entry) { parser.discard(entry); });
    close_container(out, start, count);
  }

  void write_sequence(Buffer& out) {
    const size_t start = open_container(out, OBJECT);
    write_key(out, "context");
    write_features(out);
    write_key(out, "feature_lists");
    const size_t lists = open_container(out, OBJECT);
    size_t count = 0;
    auto write = [&](const Entry& entry) {
      write_key(out, entry.key);
      const size_t steps = open_container(out, LIST);
      auto write_step = [&](Text step) {
        write_loose_feature(parser, parser.parse_step(step), out);
      };
      close_container(out, steps, parser.for_each_delimited(entry, write_step));
      ++count;
    };
    list_order_.for_each(parser.feature_lists, write, [&](const Entry& entry) {
      parser.for_each_delimited(entry, [&](Text step) { parser.discard(parser.parse_step(step)); });
    });
    close_container(out, lists, count);
    close_container(out, start, 2);
  }

 private:
  Paths wanted_;
  KeyOrder feature_order_, list_order_;
  ExamplePattern pattern_;
  size_t misses_ = 0;
};

inline Convert decode_loose_example(Paths wanted) {
  return [decoder = LooseDecoder(wanted)](const Row& row, Buffer& out) mutable {
    decoder.decode_example(row.text(), out);
  };
}

inline Convert decode_sequence_example() {
  return [decoder = LooseDecoder()](const Row& row, Buffer& out) mutable {
    decoder.parser.parse(row.text());
    decoder.parser.reject_foreign();
    decoder.write_sequence(out);
  };
}

inline void decode_raw(const Row& row, Buffer& out) { write_text(out, BYTES, row.text()); }

inline void encode_raw(const Row& row, Buffer& out) {
  const Value value = unwrapped(value_at(row.data));
  if (!is_text(value.tag)) fail(CONFLICT, "tfrecord:raw stores only bare bytes or text");
  out.append(value.text());
}

// What a payload looks like: "empty", "example", "sequence", "unprintable" (by its keys) or
// "other".
inline const char* classify_with(LooseDecoder& decoder, Buffer& unused, Text payload) {
  const ExampleParser& parser = decoder.parser;
  try {
    unused.clear();
    decoder.parser.parse(payload);
    decoder.write_sequence(unused);
  } catch (const Fault&) {
    return "other";
  }
  bool any_kind = false;
  for (const auto* entries : {&parser.features, &parser.feature_lists}) {
    for (const Entry& entry : *entries) {
      any_kind |= entry.last > entry.first;
      if (std::any_of(entry.key.begin(), entry.key.end(),
                      [](u8 byte) { return byte < 0x20 || byte == 0x7F; }))
        return "unprintable";
    }
  }
  if (parser.has_unknown && !any_kind) return "other";
  if (parser.has_feature_lists) return "sequence";
  return parser.features.empty() ? "empty" : "example";
}

inline const char* classify_payload(Text payload) {
  LooseDecoder decoder;
  Buffer unused;
  return classify_with(decoder, unused, payload);
}

}  // namespace dscli
