// Cuts a stream of text into validated JSON records, each on one line.
#pragma once

#include "json/parse.hpp"

namespace dscli {

inline std::string at_character(const char* problem, const u8* start, const u8* at) {
  return concat({"not valid JSON: ", problem, " at character ",
                 count_code_points(text_of(start, at - start)) + 1});
}

DSCLI_INLINE bool is_byte_order_mark(const u8* at, const u8* end) {
  return *at == 0xEF && end - at >= 3 && at[1] == 0xBB && at[2] == 0xBF;
}

class JsonScanner {
 public:
  u64 line = 1;
  u64 array_end_line = 0;      // of the closing bracket, once it is seen
  bool is_misencoded = false;  // its fault is about bytes that are no UTF-8

  // With `in_array`, the records are the items of one array that fills the input.
  JsonScanner(u32 source, u64 max_record, bool in_array)
      : source_(source), max_record_(max_record), state_(in_array ? BEFORE_ARRAY : VALUES) {}

  void feed(Chunk chunk, bool last, Batch& out) {
    out.form = Form::BYTES;
    try {
      pending_.append(chunk.data, chunk.size);
      // A long record is scanned from its start, so wait until it has doubled.
      if (pending_.size() < retry_at_ && !last) return;
      scan(last, out);
    } catch (Fault& fault) {
      out.stop(std::move(fault), here(nullptr, 0));
    } catch (const std::bad_alloc&) {
      pending_ = Buffer();
      out.stop({DAMAGED, "the record is too large for the memory available", ""}, here(nullptr, 0));
    }
  }

 private:
  enum State { VALUES, BEFORE_ARRAY, FIRST_ITEM, ITEM, AFTER_ITEM, AFTER_ARRAY };
  u32 source_;
  u64 max_record_;
  State state_;
  u64 index_ = 0;
  size_t retry_at_ = 0, last_count_ = 0;
  u8 last_on_line_ = 0;  // the final byte of the record that this line already holds
  bool after_return_ = false;
  Buffer pending_;
  JsonParser<false> parser_;

  Row here(const u8* data, size_t size) const {
    return {data, u32(size), source_, {line, index_, 0}};
  }

  void scan(bool last, Batch& out) {
    out.data.swap(pending_);
    u8 *at = out.data.data(), *end = at + out.data.size();
    out.rows.reserve(std::min(last_count_ + last_count_ / 8, out.data.size()));
    while ((at = skip_between(at, end)) < end) {
      if (*at == 0xEF && end - at < 3 && !last) break;  // it may be the start of a byte order mark
      if (state_ != VALUES && take_array_punctuation(*at)) {
        ++at;
        continue;
      }
      u8* after = record(at, end, last, out);
      if (!after) break;
      at = after;
    }
    if (last && state_ != VALUES && state_ != AFTER_ARRAY)
      fail(DAMAGED, "truncated: the JSON array never closes");
    last_count_ = out.rows.size();
    const size_t left = end - at;
    check_size(left);
    retry_at_ = left < (1 << 20) ? 0 : std::min<u64>(2 * left, max_record_ + 1);
    if (at == out.data.data()) pending_.swap(out.data);
    else pending_.append(at, left);
  }

  u8* skip_between(u8* at, u8* end) {
    for (; at < end; ++at) {
      // Joined files keep their byte order marks.
      if (is_byte_order_mark(at, end)) {
        at += 2;
        after_return_ = false;
        continue;
      }
      const bool continues_return = std::exchange(after_return_, *at == '\r') && *at == '\n';
      if (!is_json_space(*at)) break;
      if ((*at == '\n' || *at == '\r') && !continues_return) {
        ++line;
        last_on_line_ = 0;
      }
    }
    return at;
  }

  bool take_array_punctuation(u8 byte) {
    if (state_ == AFTER_ARRAY)
      fail(DAMAGED,
           "more follows the JSON array; if each array is a record, use --from jsonl:values");
    if (state_ == BEFORE_ARRAY) {
      if (byte != '[') fail(DAMAGED, "not valid JSON: expected '['");
      state_ = FIRST_ITEM;
    } else if (byte == ']' && state_ != ITEM) {
      state_ = AFTER_ARRAY;
      array_end_line = line;
    } else if (state_ == AFTER_ITEM) {
      if (byte != ',') fail(DAMAGED, "not valid JSON: expected ',' or ']'");
      state_ = ITEM;
    } else {
      return false;
    }
    return true;
  }

  void check_size(size_t size) const {
    if (size > max_record_)
      fail(DAMAGED, {"the record passes the limit of ", max_record_, " bytes (--max-record-size)"});
  }

  // Returns where the record ends, or null if more input is needed.
  u8* record(u8* start, u8* end, bool last, Batch& out) {
    // Joining files that lack a final newline gives "}{". Anything else is not JSON Lines.
    if (last_on_line_ && !(last_on_line_ == '}' && *start == '{'))
      fail(DAMAGED, "not valid JSON: more text follows the value on this line");
    u8* after;
    try {
      after = const_cast<u8*>(parser_.parse(start, end, nullptr));
    } catch (const JsonError& error) {
      is_misencoded = error.at < end && error.problem == NOT_UTF8;
      if (error.at < end) fail(DAMAGED, explain(start, error));
      if (last) fail(DAMAGED, "truncated: the input ends inside a JSON value");
      return nullptr;
    }
    if (after == end && !last && is_digit(after[-1])) return nullptr;
    check_size(after - start);
    const u64 inner_lines = parser_.spans_lines ? std::count(start, after, '\n') : 0;
    if (state_ == VALUES) last_on_line_ = after[-1];
    else state_ = AFTER_ITEM;
    out.borrow(here(start, (parser_.spans_lines ? remove_space(start, after) : after) - start));
    line += inner_lines;
    ++index_;
    return after;
  }

  std::string explain(const u8* start, const JsonError& error) const {
    const u64 inner_lines = std::count(start, error.at, '\n');
    const char* habit = foreign_habit(start, error);
    const char* problem = habit ? habit : error.problem;
    if (inner_lines)
      return concat({"not valid JSON: ", problem, " on line ", line + inner_lines,
                     ", in the value that starts here"});
    return concat({at_character(problem, start, error.at),
                   state_ == VALUES ? "" : concat({" of item ", index_})});
  }

  // What people and other languages write that JSON does not allow.
  const char* foreign_habit(const u8* start, const JsonError& error) const {
    if (Text(error.problem).substr(0, 8) != "expected") return nullptr;
    const u8* before = error.at;
    while (before > start && is_json_space(before[-1])) --before;
    const bool after_comma = before > start ? before[-1] == ',' : state_ == ITEM;
    switch (*error.at) {
      case '/':
      case '#': return "a comment";
      case '`': return "a Markdown fence";
      case 0: return "a zero byte";
      case ']':
      case '}': return after_comma ? "a comma before the closing bracket" : nullptr;
      default: return nullptr;
    }
  }

  static u8* remove_space(u8* at, u8* end) {
    u8* to = at;
    for (bool quoted = false; at < end; ++at) {
      if (!quoted && is_json_space(*at)) continue;
      quoted ^= *at == '"';
      *to++ = *at;
      if (*at == '\\') *to++ = *++at;
    }
    return to;
  }
};

}  // namespace dscli
