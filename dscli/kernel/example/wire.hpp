// The protobuf wire format of Example and SequenceExample, read as the official parser reads it.
#pragma once

#include "example/varints.hpp"
#include "value/value.hpp"

namespace dscli {

enum Kind : u8 { NO_KIND, BYTES_LIST, FLOAT_LIST, INT64_LIST };
constexpr const char* KIND_NAME[] = {"kindless", "bytes", "float", "int64"};

[[noreturn]] DSCLI_COLD inline void malformed(Text problem) {
  fail(DAMAGED,
       {"not a valid Example: ", problem, "; --from tfrecord:raw reads payloads as bytes"});
}

class Wire {
 public:
  explicit Wire(Text message) : at_(bytes_of(message)), end_(at_ + message.size()) {}
  bool more() const { return at_ < end_; }

  DSCLI_INLINE u64 varint() {
    if (__builtin_expect(at_ < end_ && *at_ < 0x80, 1)) return *at_++;
    u64 number = 0;
    for (int shift = 0; shift < 70 && at_ < end_; shift += 7) {
      const u8 byte = *at_++;
      number |= u64(byte & 0x7F) << shift;
      if (byte < 0x80) return number;
    }
    malformed("a varint is cut short or too long");
  }
  DSCLI_INLINE Text take(u64 size) {
    if (size > u64(end_ - at_)) malformed("a length overruns its message");
    at_ += size;
    return text_of(at_ - size, size);
  }
  DSCLI_INLINE Text delimited() { return take(varint()); }

  // Skipping works on a copy, so that the compiler can keep a busy reader in registers.
  DSCLI_INLINE void skip(u64 tag) { *this = skipped(*this, tag); }

 private:
  const u8 *at_, *end_;

  DSCLI_COLD static Wire skipped(Wire wire, u64 tag) {
    wire.skip_field(tag, 0);
    return wire;
  }

  void skip_field(u64 tag, int depth) {
    if (tag < 8 || tag > UINT32_MAX) malformed("a bad field number");
    switch (tag & 7) {
      case 0: varint(); break;
      case 1: take(8); break;
      case 2: delimited(); break;
      case 5: take(4); break;
      case 3:
        if (depth >= 100) malformed("groups nest too deeply");
        for (u64 inner; (inner = varint()) != tag + 1;) skip_field(inner, depth + 1);
        break;
      default: malformed("a bad wire type");
    }
  }
};

constexpr u64 FIELD_1 = 0x0A, FIELD_2 = 0x12, FIELD_3 = 0x1A;

// A Feature, or a FeatureList: the same one may come in several pieces, which join.
struct Entry {
  Text key;
  Kind kind;
  u32 first, last;  // its pieces in the parser
};

class ExampleParser {
 public:
  std::vector<Entry> features, feature_lists;
  bool has_feature_lists = false;
  bool has_unknown = false;  // outside the features' values

  void parse(Text payload) {
    features.clear();
    feature_lists.clear();
    pieces_.clear();
    has_feature_lists = has_unknown = false;
    for (Wire wire(payload); wire.more();) {
      const u64 tag = wire.varint();
      if (tag == FIELD_1) {
        parse_map<false>(wire.delimited());
      } else if (tag == FIELD_2) {
        has_feature_lists = true;
        parse_map<true>(wire.delimited());
      } else {
        skip_unknown(wire, tag);
      }
    }
  }

  // For a payload that must be an Example and nothing else.
  void parse_example(Text payload) {
    parse(payload);
    if (!feature_lists.empty())
      fail(DAMAGED,
           "a SequenceExample among Examples; read the file with --from tfrecord:sequence");
    reject_foreign();
  }

  bool is_foreign() const { return has_unknown && features.empty() && feature_lists.empty(); }
  void reject_foreign() const {
    if (is_foreign()) malformed("it has no features, but other fields");
  }

  // Appends the values as int64 or float32, and returns how many there were.
  DSCLI_INLINE size_t append_numbers(const Entry& entry, Buffer& out) const {
    const size_t start = out.size();
    const bool floats = entry.kind == FLOAT_LIST;
    for (u32 piece = entry.first; piece < entry.last; ++piece) {
      for (Wire wire(pieces_[piece]); wire.more();) {
        const u64 tag = wire.varint();
        if (tag == FIELD_1)
          floats ? append_floats(wire.delimited(), out) : append_varints(wire.delimited(), out);
        else if (tag == 0x0D && floats) out.append(wire.take(4));
        else if (tag == 0x08 && !floats) out.put(wire.varint());
        else wire.skip(tag);
      }
    }
    return (out.size() - start) >> (floats ? 2 : 3);
  }

  // Visits the values of a bytes list, or the Features of a FeatureList.
  template <class Visit> DSCLI_INLINE size_t for_each_delimited(Entry entry, Visit visit) const {
    size_t count = 0;
    for (u32 piece = entry.first; piece < entry.last; ++piece) {
      for (Wire wire(pieces_[piece]); wire.more();) {
        const u64 tag = wire.varint();
        if (tag != FIELD_1) {
          wire.skip(tag);
          continue;
        }
        visit(wire.delimited());
        ++count;
      }
    }
    return count;
  }

  Entry parse_step(Text feature) {
    Entry entry = new_entry();
    parse_feature(feature, entry);
    return entry;
  }

  // A value that a later one replaces must still be well formed.
  void discard(const Entry& entry) {
    discarded_.clear();
    if (entry.kind == BYTES_LIST) for_each_delimited(entry, [](Text) {});
    else if (entry.kind != NO_KIND) append_numbers(entry, discarded_);
  }

 private:
  std::vector<Text> pieces_;
  Buffer discarded_;

  Entry new_entry() const { return {{}, NO_KIND, u32(pieces_.size()), u32(pieces_.size())}; }

  DSCLI_INLINE void skip_unknown(Wire& wire, u64 tag) {
    has_unknown = true;
    wire.skip(tag);
  }

  static DSCLI_INLINE void append_floats(Text packed, Buffer& out) {
    if (packed.size() % 4) malformed("packed floats are no multiple of 4 bytes");
    out.append(packed);
  }

  static DSCLI_INLINE void append_varints(Text packed, Buffer& out) {
    const u8* at = bytes_of(packed);
    if (packed.empty()) return;
    u8* end = decode_varints(at, at, at + packed.size(), out.room(packed.size() * 8));
    if (!end) malformed("a varint is cut short or too long");
    out.advance_to(end);
  }

  template <bool LISTS> DSCLI_INLINE void parse_map(Text map) {
    for (Wire entries(map); entries.more();) {
      const u64 entry_tag = entries.varint();
      if (entry_tag != FIELD_1) {
        skip_unknown(entries, entry_tag);
        continue;
      }
      Entry& entry = (LISTS ? feature_lists : features).emplace_back();
      entry.first = entry.last = u32(pieces_.size());
      const Text body = entries.delimited();
      if (!LISTS && parse_usual_entry(body, entry)) continue;
      for (Wire wire(body); wire.more();) {
        const u64 tag = wire.varint();
        if (tag == FIELD_1) {
          entry.key = wire.delimited();
          if (!is_utf8(entry.key)) malformed("a key is not UTF-8");
        } else if (tag != FIELD_2) {
          skip_unknown(wire, tag);
        } else if (LISTS) {
          pieces_.push_back(wire.delimited());
          ++entry.last;
        } else {
          parse_feature(wire.delimited(), entry);
        }
      }
    }
  }

  // What every writer makes of a small feature: the key, then one list, with one-byte lengths.
  DSCLI_INLINE bool parse_usual_entry(Text body, Entry& entry) {
    const u8* at = bytes_of(body);
    if (body.size() < 6 || body.size() > 127 || at[0] != FIELD_1 || at[1] > body.size() - 6)
      return false;
    const Text key = text_of(at + 2, at[1]);
    const size_t size = body.size() - 6 - key.size();
    at += 2 + key.size();
    const bool is_list = at[2] == FIELD_1 || at[2] == FIELD_2 || at[2] == FIELD_3;
    if (at[0] != FIELD_2 || at[1] != size + 2 || !is_list || at[3] != size || !is_utf8(key))
      return false;
    entry.key = key;
    entry.kind = Kind(at[2] >> 3);
    pieces_.emplace_back(reinterpret_cast<const char*>(at + 4), size);
    ++entry.last;
    return true;
  }

  DSCLI_INLINE void parse_feature(Text feature, Entry& entry) {
    for (Wire wire(feature); wire.more();) {
      const u64 tag = wire.varint();
      if (tag != FIELD_1 && tag != FIELD_2 && tag != FIELD_3) {
        skip_unknown(wire, tag);
        continue;
      }
      const Kind kind = Kind(tag >> 3);
      if (entry.kind != kind && entry.kind != NO_KIND) {
        discard(entry);
        entry.first = entry.last;
      }
      entry.kind = kind;
      pieces_.push_back(wire.delimited());
      ++entry.last;
    }
  }
};

DSCLI_INLINE size_t varint_size(u64 number) {
  return __builtin_expect(number < 0x80, 1) ? 1 : (70 - __builtin_clzll(number)) / 7;
}

DSCLI_INLINE u8* write_varint(u8* to, u64 number) {
  for (; number >= 0x80; number >>= 7) *to++ = u8(number) | 0x80;
  *to++ = u8(number);
  return to;
}

DSCLI_INLINE void append_varint(Buffer& out, u64 number) {
  out.advance_to(write_varint(out.room(10), number));
}
DSCLI_INLINE size_t delimited_size(size_t size) { return 1 + varint_size(size) + size; }

DSCLI_INLINE u8* write_delimiter(u8* to, u8 tag, size_t size) {
  *to = tag;
  return write_varint(to + 1, size);
}

DSCLI_INLINE void append_delimited(Buffer& out, u8 tag, Text body) {
  out.advance_to(write_delimiter(out.room(11), tag, body.size()));
  out.append(body);
}

// A Feature about to be written: packed numbers, or a bytes list's delimited values.
struct FeatureBody {
  Kind kind;
  Text values;

  bool is_packed() const { return kind != BYTES_LIST && !values.empty(); }
  size_t list_size() const { return is_packed() ? delimited_size(values.size()) : values.size(); }
  size_t size() const { return kind == NO_KIND ? 0 : delimited_size(list_size()); }
  DSCLI_INLINE void write(Buffer& out, u8 tag) const {
    u8* to = write_delimiter(out.room(33 + values.size()), tag, size());
    if (kind != NO_KIND) to = write_delimiter(to, kind << 3 | 2, list_size());
    if (is_packed()) to = write_delimiter(to, FIELD_1, values.size());
    copy_bytes(to, bytes_of(values), values.size());
    out.advance_to(to + values.size());
  }
};

DSCLI_INLINE size_t entry_size(Text key, size_t value_size) {
  return delimited_size(key.size()) + delimited_size(value_size);
}

// The value, as field 2, follows.
DSCLI_INLINE void begin_entry(Buffer& out, Text key, size_t value_size) {
  out.advance_to(write_delimiter(out.room(11), FIELD_1, entry_size(key, value_size)));
  append_delimited(out, FIELD_1, key);
}

}  // namespace dscli
