// Python's methods of text. Those of bytes count bytes, and know only ASCII's letters and spaces.
#include "expressions/functions.hpp"
#include "expressions/logical.hpp"
#include "expressions/unicode.hpp"
#include "rows/block.hpp"

namespace dscli {
namespace {

constexpr size_t NOWHERE = Text::npos;

// Text that is walked by characters, or by bytes.
struct Subject {
  Tag tag;
  Text text;

  explicit Subject(const Value& value) {
    const Value one = require_text(value);
    tag = one.tag, text = one.text();
  }

  // Beside bytes that are no UTF-8, text is its bytes.
  Text argument(const Value& value) {
    const Value one = require_text(value);
    if (one.tag == BYTES && !is_utf8(one.text())) tag = BYTES;
    return one.text();
  }

  bool is_inside_character(size_t at) const {
    return tag == STRING && at < text.size() && (text[at] & 0xC0) == 0x80;
  }
  size_t after(size_t at) const {
    do ++at;
    while (is_inside_character(at));
    return at;
  }
  size_t before(size_t at) const {
    do --at;
    while (is_inside_character(at));
    return at;
  }
  size_t length(Text part) const { return tag == STRING ? count_code_points(part) : part.size(); }

  const Character& character_at(size_t at) const {
    const u8* from = bytes_of(text) + at;
    return character(next_code_point(from));
  }
  DSCLI_INLINE bool is_space(size_t at) const {
    const u8 byte = text[at];
    if (byte >= 0x80) return tag == STRING && character_at(at).is_space;
    return is_ascii_space(byte) || (tag == STRING && byte >= 0x1C && byte <= 0x1F);
  }

  // Keeps what the optional start and end mark. Gives the start, or NOWHERE if it is past the end.
  size_t narrow(const Call& call) {
    if (!call.has(2)) return 0;
    const auto [start, end] = range_argument(call, 2, length(text));
    if (start > end) return NOWHERE;
    size_t from = 0, to = 0;
    for (Wide position = 0; position < end;) {
      to = after(to);
      if (++position == start) from = to;
    }
    text = text.substr(from, to - from);
    return size_t(start);
  }

  size_t count(Text part) const {
    if (part.empty()) return length(text) + 1;
    size_t found = 0;
    for (size_t at = 0; (at = find_text(text, part, at)) != NOWHERE; at += part.size()) ++found;
    return found;
  }
};

bool ends_word(const Subject& subject, size_t sigma) {
  Character::Casing earlier = Character::IGNORED, later = Character::IGNORED;
  for (size_t at = sigma; at && earlier == Character::IGNORED;)
    earlier = subject.character_at(at = subject.before(at)).casing;
  for (size_t at = sigma;
       later == Character::IGNORED && (at = subject.after(at)) < subject.text.size();)
    later = subject.character_at(at).casing;
  return earlier == Character::CASED && later != Character::CASED;
}

template <bool UPPER> Value change_case(const Call& call) {
  const Subject subject(call[0]);
  const u8 *begin = bytes_of(subject.text), *end = begin + subject.text.size();
  const u8 plain_bits = subject.tag == STRING ? 0x80 : 0;
  for (const u8* at = begin; at < end;) {
    u8* to = call.out.room(end - at);
    for (; at < end && !(*at & plain_bits); ++at)
      *to++ = *at ^ (u8(*at - (UPPER ? 'a' : 'A')) < 26) << 5;
    call.out.advance_to(to);
    if (at == end) break;
    const size_t position = at - begin;
    const u32 point = next_code_point(at);
    if (!UPPER && point == SIGMA && ends_word(subject, position))
      append_utf8(call.out, FINAL_SIGMA);
    else
      for (u32 mapped : UPPER ? character(point).upper : character(point).lower)
        if (mapped) append_utf8(call.out, mapped);
    call.limit.require(STRING, call.out.size());
  }
  call.limit.require(STRING, call.out.size());
  return text_view(subject.tag, call.out.text());
}

template <bool LEFT, bool RIGHT> Value strip(const Call& call) {
  Subject subject(call[0]);
  const bool spaces = call[1].tag == NUL;
  const Text unwanted = spaces ? Text() : subject.argument(call[1]), text = subject.text;
  auto goes = [&](size_t at) {
    return spaces ? subject.is_space(at)
                  : unwanted.find(text.substr(at, subject.after(at) - at)) != NOWHERE;
  };
  size_t from = 0, to = text.size();
  while (LEFT && from < to && goes(from)) from = subject.after(from);
  while (RIGHT && from < to && goes(subject.before(to))) to = subject.before(to);
  return text_view(subject.tag, text.substr(from, to - from));
}

template <bool AT_END> Value has_affix(const Call& call) {
  bool found = false;
  auto test = [&](const Value& given) {
    Subject subject(call[0]);
    const Text affix = subject.argument(given);
    found =
        subject.narrow(call) != NOWHERE && subject.text.size() >= affix.size() &&
        subject.text.substr(AT_END ? subject.text.size() - affix.size() : 0, affix.size()) == affix;
    return !found;
  };
  require_text(call[0]);
  if (is_list(call[1].tag)) iterate(call[1], test);
  else test(call[1]);
  return boolean(found);
}

Wide position_in_text(const Call& call) {
  Subject subject(call[0]);
  const Text part = subject.argument(call[1]);
  const size_t start = subject.narrow(call), at = find_text(subject.text, part);
  if (start == NOWHERE || at == NOWHERE) return -1;
  return start + subject.length(subject.text.substr(0, at));
}

Value find(const Call& call) { return packed_number(Number::of(position_in_text(call)), call.out); }

// How often to replace or to split. A negative number is no limit.
size_t most_times(const Call& call, size_t at) {
  const Wide times = call.has(at) ? whole_number(call[at], "a count") : -1;
  return times < 0 || times > UINT32_MAX ? SIZE_MAX : size_t(times);
}

Value replace(const Call& call) {
  Subject subject(call[0]);
  const Text from = subject.argument(call[1]), to = subject.argument(call[2]), text = subject.text;
  size_t left = most_times(call, 3);
  if (to.size() > from.size()) {
    left = std::min(left, subject.count(from));
    call.limit.require(STRING, text.size() + Wide(left) * (to.size() - from.size()));
  }
  size_t done = 0;
  for (size_t at = 0; left && (at = find_text(text, from, at)) != NOWHERE; --left) {
    call.out.append(text.substr(done, at - done));
    call.out.append(to);
    done = at + from.size();
    at = from.empty() ? subject.after(at) : done;
  }
  call.out.append(text.substr(done));
  return text_view(subject.tag, call.out.text());
}

Value split(const Call& call) {
  Subject subject(call[0]);
  const Text text = subject.text;
  size_t left = most_times(call, 2), from = 0;
  ListBuilder parts(call.out, call.limit);
  auto add = [&](size_t to) { parts.add(text_view(subject.tag, text.substr(from, to - from))); };
  if (call[1].tag != NUL) {
    const Text separator = subject.argument(call[1]);
    if (separator.empty()) refuse("the separator is empty; list(text) gives the characters");
    for (size_t to; left && (to = text.find(separator, from)) != NOWHERE; --left) {
      add(to);
      from = to + separator.size();
    }
    add(text.size());
    return parts.finish();
  }
  for (size_t to;; from = to, --left) {
    while (from < text.size() && subject.is_space(from)) from = subject.after(from);
    if (from == text.size()) return parts.finish();
    for (to = left ? from : text.size(); to < text.size() && !subject.is_space(to);)
      to = subject.after(to);
    add(to);
  }
}

Value splitlines(const Call& call) {
  const Subject subject(call[0]);
  const Text text = subject.text;
  const bool keeps_ends = call.has(1) && whole_number(call[1], "keepends");
  auto size_of_break = [&](size_t at) -> size_t {
    const u8 byte = text[at];
    if (byte == '\n' || byte == '\r') return 1 + (text.substr(at, 2) == "\r\n");
    if (subject.tag != STRING) return 0;
    if (byte < 0x20) return byte == '\v' || byte == '\f' || (byte >= 0x1C && byte <= 0x1E);
    if (byte == 0xC2) return text[at + 1] == '\x85' ? 2 : 0;
    return byte == 0xE2 && (text.substr(at, 3) == "\u2028" || text.substr(at, 3) == "\u2029") ? 3
                                                                                              : 0;
  };
  ListBuilder lines(call.out, call.limit);
  for (size_t from = 0; from < text.size();) {
    size_t to = from, size = 0;
    while (to < text.size() && (int8_t(text[to]) >= 0x20 || !(size = size_of_break(to)))) ++to;
    lines.add(text_view(subject.tag, text.substr(from, to - from + keeps_ends * size)));
    from = to + size;
  }
  return lines.finish();
}

// Visits what is known of each character, for as long as `visit` returns true.
template <class Visit> bool each_character(const Value& value, Visit visit) {
  static constexpr Character NO_ASCII = {};
  const Subject subject(value);
  for (size_t at = 0; at < subject.text.size(); at = subject.after(at)) {
    const u8 byte = subject.text[at];
    const bool is_known = subject.tag == STRING || (byte < 0x80 && (byte < 0x1C || byte > 0x1F));
    if (!visit(is_known ? subject.character_at(at) : NO_ASCII)) return false;
  }
  return true;
}

template <bool Character::* TRAIT> Value consists_of(const Call& call) {
  return boolean(require_text(call[0]).size &&
                 each_character(call[0], [](const Character& each) { return each.*TRAIT; }));
}

template <bool UPPER> Value has_case(const Call& call) {
  bool is_cased = false;
  const bool has_no_other = each_character(call[0], [&](const Character& each) {
    is_cased |= UPPER ? each.is_upper : each.is_lower;
    return !each.is_title && !(UPPER ? each.is_lower : each.is_upper);
  });
  return boolean(has_no_other && is_cased);
}

Value join(const Call& call) {
  Subject glue(call[0]);
  Wide size = -Wide(glue.text.size());
  iterate(call[1], [&](const Value& item) {
    return size += glue.text.size() + glue.argument(item).size(), true;
  });
  call.limit.require(STRING, size);
  Text between;
  iterate(call[1], [&](const Value& item) {
    call.out.append(std::exchange(between, glue.text));
    call.out.append(require_text(item).text());
    return true;
  });
  return text_view(glue.tag, call.out.text());
}

}  // namespace

Value require_text(const Value& value) {
  const Value one = single(value);
  if (is_text(one.tag)) return one;
  if (one.tag == DECIMAL_VALUE) return stored(one);
  refuse({shown(one), " is not text",
          is_list(one.tag) ? "; for each item of a list, write [... for item in x]"
          : one.tag != NUL ? "; str() makes text of it"
                           : ""});
}

Value count_in_text(const Call& call) {
  Subject subject(call[0]);
  const Text part = subject.argument(call[1]);
  const Wide count = subject.narrow(call) == NOWHERE ? 0 : subject.count(part);
  return packed_number(Number::of(count), call.out);
}

Value index_in_text(const Call& call) {
  const Wide position = position_in_text(call);
  if (position < 0)
    refuse({shown(single(call[1])), " is not in the text; find() gives -1 instead"});
  return packed_number(Number::of(position), call.out);
}

const std::vector<Function> TEXT_METHODS = {
    {"lower", change_case<false>},
    {"upper", change_case<true>},
    {"strip", strip<true, true>},
    {"lstrip", strip<true, false>},
    {"rstrip", strip<false, true>},
    {"startswith", has_affix<false>},
    {"endswith", has_affix<true>},
    {"find", find},
    {"replace", replace},
    {"split", split},
    {"splitlines", splitlines},
    {"join", join},
    {"isupper", has_case<true>},
    {"islower", has_case<false>},
    {"isalpha", consists_of<&Character::is_alpha>},
    {"isdigit", consists_of<&Character::is_digit>},
    {"isalnum", consists_of<&Character::is_alnum>},
    {"isspace", consists_of<&Character::is_space>},
};

}  // namespace dscli
