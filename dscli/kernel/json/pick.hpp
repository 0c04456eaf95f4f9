// Finds a few fields in JSON that is known to be valid, without parsing the others.
#pragma once

#include "json/parse.hpp"
#include "value/paths.hpp"

namespace dscli {

// In valid JSON, "name": is a key, and one of the outer object if no other { comes before it.
// Whatever could mislead that search sends the record to the whole parser.
class JsonPicker {
 public:
  explicit JsonPicker(const Paths& wanted) {
    for (const std::string& path : wanted) {
      const std::string name = path.substr(0, path.find('/'));
      if (std::find(names_.begin(), names_.end(), name) == names_.end()) names_.push_back(name);
    }
    if (names_.size() > MOST || !std::all_of(names_.begin(), names_.end(), is_plain))
      names_.clear();
  }

  void operator()(const Row& row, Buffer& out) {
    const size_t start = out.size();
    if (!names_.empty() && pick(row.data, row.data + row.size, out)) return;
    out.truncate(start);
    parse_whole_json(parser_, row.text(), out);
  }

 private:
  static constexpr size_t MOST = 4;  // each name takes a pass over the record
  std::vector<std::string> names_;
  JsonParser<true> parser_;

  // It cannot be taken for what lies between two strings, and only \u00XX can escape its letters.
  static bool is_plain(const std::string& name) {
    auto is_letter = [](u8 byte) { return u8((byte | 0x20) - 'a') < 26 || byte == '_'; };
    auto is_ascii = [](u8 byte) {
      return byte >= ' ' && byte < 0x7F && byte != '"' && byte != '\\';
    };
    return !name.empty() && is_letter(name[0]) && std::all_of(name.begin(), name.end(), is_ascii);
  }

  bool pick(const u8* first, const u8* end, Buffer& out) {
    struct Found {
      const u8* value;
      Text name;
    } found[MOST];
    size_t count = 0;
    for (const std::string& name : names_) {
      const u8* value = find(name, first, end);
      if (!value) return false;
      size_t at = count++;
      for (; at && found[at - 1].value > value; --at) found[at] = found[at - 1];
      found[at] = {value, name};
    }
    const size_t start = open_container(out, OBJECT);
    try {
      for (size_t at = 0; at < count; ++at) {
        write_key(out, found[at].name);
        parser_.parse(found[at].value, end, &out);
      }
    } catch (const JsonError&) {
      return false;
    }
    close_container(out, start, count);
    return true;
  }

  // Where the value of the outer object's one such key starts, or null if that is not certain.
  static DSCLI_INLINE const u8* find(Text name, const u8* first, const u8* end) {
    const ptrdiff_t size = name.size();
    if (end - first < size + BLOCK + 2 || *first != '{') return nullptr;
    const Block head = Block() + (signed char)name.front(),
                tail = Block() + (signed char)name.back();
    const u8 *value = nullptr, *last = end - size - BLOCK;
    for (const u8* next = first + 1; next < last + BLOCK; next += BLOCK) {
      const u8* from = std::min(next, last);
      const Block bytes = load<Block>(from);
      const auto named =
          (bytes == '"') & (load<Block>(from + 1) == head) & (load<Block>(from + size) == tail);
      u32 marks = marks_of(named | (bytes == '\\') | (bytes == '{')) >> (next - from);
      for (; marks; marks &= marks - 1) {
        const u8* at = next + __builtin_ctz(marks);
        if (*at == '{') {
          if (!value) return nullptr;
        } else if (*at == '\\') {
          if (end - at > 4 && !std::memcmp(at, "\\u00", 4) && at[4] >= '2' && at[4] < '8')
            return nullptr;
        } else if (end - at > size + 3 && same_text(text_of(at + 1, size), name)) {
          const u8 after = at[size + 1];
          if (after == '/' || after == '\\') return nullptr;  // it may be a key under the name
          if (after != '"') continue;
          if (value || at[-1] == '\\' || at[size + 2] != ':') return nullptr;
          value = at + size + 3;
        }
      }
    }
    // The blocks end early, and an escaped key takes at least the last ten bytes.
    return size >= 10 && std::memchr(end - size, '\\', size) ? nullptr : value;
  }
};

}  // namespace dscli
