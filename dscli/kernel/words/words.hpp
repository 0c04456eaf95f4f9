// The words of a text, in one form for comparing: folded, with a space after each.
//
// A missing text has no bytes. A text without words is a zero and then the text itself.
#pragma once

#include "json/print.hpp"
#include "value/paths.hpp"

namespace dscli {

// `nodes/words.py` gives each code point one of these.
enum CharacterClass : u8 {
  SEPARATOR,
  LETTER,
  MARK,
  WORD,
  // In Thai and other scripts without spaces, a cluster stands for a word.
  JOINER,    // a mark that puts the next base under this one
  BASE,      // starts a cluster
  LEADER,    // a vowel that is written before its base
  FOLLOWER,  // a vowel that is written after its base
};

// A record becomes the text at `path`, or null.
inline Convert text_or_null(std::string path) {
  return [path, scratch = Buffer()](const Row& row, Buffer& out) mutable {
    const Value text = unwrapped(find_field(value_at(row.data), path, scratch).value_or(Value()));
    if (text.tag == NUL || (text.feature && !text.count)) return out.push(NUL);
    if (!is_text(text.tag)) fail(CONFLICT, {"words need text, not ", describe(text)}, path);
    if (text.tag == BYTES && !is_utf8(text.text()))
      fail(CONFLICT, "words need text, and these bytes are not UTF-8", path);
    write_text(out, STRING, text.text());
  };
}

inline bool needs_folding(const Value& text) {
  return text.tag == STRING && count_code_points(text.text()) < text.size;
}

inline void texts_to_fold(const Batch& in, Batch& out) {
  out.form = Form::VALUES;
  for (const Row& row : in.as(Form::VALUES).rows)
    if (needs_folding(value_at(row.data))) out.borrow(row);
}

constexpr auto FOLDED_ASCII = [] {
  std::array<u8, 128> folded{};
  for (int byte = 0; byte < 128; ++byte) {
    const bool is_letter = (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
    folded[byte] = is_letter ? byte | 0x20 : byte >= '0' && byte <= '9' ? byte : ' ';
  }
  return folded;
}();

DSCLI_INLINE u8 next_class(const u8*& at, Chunk classes) {
  const u32 point = next_code_point(at);
  return point < classes.size ? classes.data[point] : u8(SEPARATOR);
}

// Given the end and the class of its first character.
inline const u8* cluster_end(const u8* at, const u8* end, u8 last, Chunk classes) {
  for (const u8* next = at; at < end; at = next) {
    const u8 kind = next_class(next, classes);
    const bool is_joined = kind == BASE && (last == LEADER || last == JOINER);
    if (!is_joined && kind != MARK && kind != JOINER && kind != FOLLOWER) break;
    last = kind;
  }
  return at;
}

inline void write_words(Text text, Chunk classes, Buffer& out) {
  u8* to = out.room(2 * text.size() + 2);
  bool in_word = false;
  for (const u8 *at = bytes_of(text), *end = at + text.size(); at < end;) {
    if (*at < 128) {
      const bool is_letter = (*to = FOLDED_ASCII[*at++]) != ' ';
      to += is_letter | in_word;
      in_word = is_letter;
      continue;
    }
    const u8* start = at;
    const u8 kind = next_class(at, classes);
    if (kind >= BASE) at = cluster_end(at, end, kind, classes);
    const bool is_whole = kind == WORD || kind >= BASE;
    const bool goes_on = kind == LETTER || (kind == MARK && in_word);
    if (in_word && !goes_on) *to++ = ' ';
    if (goes_on || is_whole) to = std::copy(start, at, to);
    if (is_whole) *to++ = ' ';
    in_word = goes_on;
  }
  if (in_word) *to++ = ' ';
  out.advance_to(to);
}

// `folded` stands in for the texts that need folding.
inline void split_words(const Batch& texts, const Batch& folded, Chunk classes, Batch& out) {
  out.form = Form::BYTES;
  out.data.room(texts.bytes + 1);
  size_t used = 0;
  for_each_row(texts.as(Form::VALUES), out, [&](const Row& row) {
    Value text = value_at(row.data);
    if (needs_folding(text)) text = value_at(folded.as(Form::VALUES).rows.at(used++).data);
    if (const size_t start = out.data.size(); text.tag == STRING) {
      write_words(text.text(), classes, out.data);
      if (out.data.size() == start) out.data.push(0), out.data.append(text.text());
    }
    out.commit(row);
  });
}

class Words {
 public:
  void read(Text text) {
    text_ = text;
    starts_.resize(text.size() + 2);
    size_t count = 1;
    starts_[0] = 0;
    for (size_t at = 0, end = !text.empty() && text[0] ? text.size() : 0; at < end; ++at)
      starts_[count] = at + 1, count += text[at] == ' ';
    size_ = count - 1;
  }
  size_t size() const { return size_; }
  Text text() const { return text_; }
  Text run(size_t first, size_t count) const {
    return Text(text_.data() + starts_[first], starts_[first + count] - starts_[first]);
  }

 private:
  Text text_;
  std::vector<u32> starts_;
  size_t size_ = 0;
};

constexpr size_t FEW_WORDS = 5;  // a text with fewer matches only an equal one

}  // namespace dscli
