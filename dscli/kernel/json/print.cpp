#include "json/print.hpp"

namespace dscli {

static void print_special_text(Buffer& out, Text text) {
  if (!is_utf8(text)) {
    out.append("{\"$b64\":\"");
    append_base64(out, text);
    return out.append("\"}");
  }
  out.push('"');
  for (const u8 *at = bytes_of(text), *end = at + text.size(); at < end; ++at) {
    const u8* plain = at;
    at = skip_plain_text(at, end);
    out.append(plain, at - plain);
    if (at == end) break;
    const size_t escape = Text("\"\\\n\r\t\b\f").find(char(*at));
    if (*at >= 0x80) {
      out.push(*at);
    } else if (escape != Text::npos) {
      out.push('\\');
      out.push("\"\\nrtbf"[escape]);
    } else {
      out.append("\\u00");
      out.push('0' + (*at >> 4));
      out.push("0123456789abcdef"[*at & 15]);
    }
  }
  out.push('"');
}

// Short text is tested as overlapping words, since a loop's end is hard to predict.
DSCLI_INLINE bool is_plain_text(const u8* at, size_t size) {
  if (size > 16 || !size) return skip_plain_text(at, at + size) == at + size;
  if (size >= 8) return !(special_bytes(load<u64>(at)) | special_bytes(load<u64>(at + size - 8)));
  if (size >= 4) return !special_bytes(u64(load<u32>(at)) << 32 | load<u32>(at + size - 4));
  return !special_bytes(0x6161616161000000ULL | at[0] << 16 | at[size / 2] << 8 | at[size - 1]);
}

DSCLI_INLINE void print_text(Buffer& out, Text text) {
  const u8* from = bytes_of(text);
  if (!is_plain_text(from, text.size())) return print_special_text(out, text);
  u8* to = out.extend(text.size() + 2);
  to[0] = to[text.size() + 1] = '"';
  copy_bytes(to + 1, from, text.size());
}

constexpr size_t FIXED_ROOM = 2 * NUMBER_ROOM;

static u8* print_rare_fixed(u8* to, Tag tag, const u8* at) {
  switch (tag) {
    case BOOL: return *at ? std::copy_n("true", 4, to) : std::copy_n("false", 5, to);
    case F16: return print_float(to, half_to_double(load<u16>(at)), shortest_half);
    case BF16: return print_float(to, double(bfloat_to_float(load<u16>(at))), shortest_bfloat);
    case F128: return print_float128(to, load_float128(at));
    case C64:
    case C128:
      for (int half = 0; half < 2; ++half) {
        *to++ = half ? ',' : '[';
        to = tag == C64 ? print_float32(to, load<float>(at + 4 * half))
                        : print_float64(to, load<double>(at + 8 * half));
      }
      *to++ = ']';
      return to;
    default: return print_integer(to, integer_at(tag, at));
  }
}

// Most floats of a model lie between 0.0001 and 1, where the digits that `shortest` would choose
// have fixed places after the point. Null for any other, and wherever `shortest` is in doubt.
DSCLI_INLINE u8* print_fraction(u8* to, u32 bits) {
  constexpr double ERROR = 1e-6;
  const u32 biased = bits >> 23 & 255, unsigned_bits = bits << 1 >> 1;
  if (biased - 114 > 12 || !(bits << 9)) return nullptr;
  const GapScale& scale = GAP_SCALES[biased];
  const double scaled = load<float>(&unsigned_bits) * scale.factor;
  const int nearest = int(scaled + 0.5), tens = 10 * int(scaled * 0.1 + 0.5);
  const double margin = scale.half_gap - std::fabs(scaled - tens);
  const u32 digits = nearest + ((tens - nearest) & -int(margin > 0));
  const u32 high = digits >= 100000000, low = digits - high * 100000000;
  if (std::fabs(margin) < ERROR || std::fabs(scaled - nearest) > 0.5 - ERROR || !low)
    return nullptr;
  *to = '-';
  to += bits >> 31;
  u8* const end = to + 2 - scale.exponent;
  const u64 text = eight_digits(low);
  std::memcpy(to, "0.000000", 8);
  end[-9] = (scale.exponent == -8 ? '.' : '0') + high;
  store(end - 8, text);
  return end - __builtin_clzll(text ^ 0x3030303030303030ULL) / 8;
}

DSCLI_INLINE u8* print_fixed(u8* to, Tag tag, const u8* at) {
  if (tag == F32) {
    u8* end = print_fraction(to, load<u32>(at));
    return end ? end : print_float32(to, load<float>(at));
  }
  if (tag == I64) return print_integer(to, load<i64>(at));
  if (tag == F64) return print_float64(to, load<double>(at));
  return print_rare_fixed(to, tag, at);
}

// The common dtypes each get a loop without a switch.
template <Tag DTYPE>
__attribute__((noinline)) static void print_vector(Buffer& out, Tag dtype, const u8* at,
                                                   size_t size) {
  if (DTYPE != NUL) dtype = DTYPE;
  const size_t width = WIDTH[dtype];
  u8* to = out.room(2 + 16 * FIXED_ROOM);
  *to++ = '[';
  for (const u8* end = at + size;; to = out.room(2 + 16 * FIXED_ROOM)) {
    for (const u8* stop = at + std::min<size_t>(end - at, 16 * width); at < stop; at += width) {
      to = print_fixed(to, dtype, at);
      *to++ = ',';
    }
    if (at == end) break;
    out.advance_to(to);
  }
  to += !size;
  to[-1] = ']';
  out.advance_to(to);
}

static void print_container(Buffer& out, const Value& value, int depth);

DSCLI_INLINE void print_nested(Buffer& out, const Value& value, int depth) {
  // Stages can nest a value further, and what is printed must read back.
  if (depth == MAX_DEPTH && (is_list(value.tag) || is_object(value.tag)))
    fail(DAMAGED, "nested too deeply: the limit is 256 levels");
  if (value.rank == 1) {
    if (value.dtype == F32) print_vector<F32>(out, F32, value.data, value.size);
    else if (value.dtype == I64) print_vector<I64>(out, I64, value.data, value.size);
    else print_vector<NUL>(out, value.dtype, value.data, value.size);
  } else if (is_fixed(value.tag)) {
    out.advance_to(print_fixed(out.room(FIXED_ROOM), value.tag, value.data));
  } else if (is_text(value.tag)) {
    print_text(out, value.text());
  } else if (is_list(value.tag) || is_object(value.tag)) {
    print_container(out, Value(value), depth);  // a copy, so that the others stay in registers
  } else {
    out.append(value.tag == NUMBER ? value.number_text() : "null");
  }
}

static void print_container(Buffer& out, const Value& value, int depth) {
  if (is_list(value.tag)) {
    out.push('[');
    for (Items items(value); items.more(); out.push(','))
      print_nested(out, items.next(), depth + 1);
    end_items(out, value.count, ']');
  } else {
    out.push('{');
    for (Members members(value); members.more(); out.push(',')) {
      const Member member = members.next();
      print_text(out, member.key);
      out.push(':');
      print_nested(out, member.value, depth + 1);
    }
    end_items(out, value.count, '}');
  }
}

void print_value(Buffer& out, const Value& value) { print_nested(out, value, 0); }

void print_scalar(Buffer& out, Tag tag, Text bytes) {
  if (is_text(tag)) print_text(out, bytes);
  else out.advance_to(print_fixed(out.room(FIXED_ROOM), tag, bytes_of(bytes)));
}

std::string describe(const Value& value) {
  if (is_list(value.tag) && value.size > 256) return concat({"a list of ", value.count});
  if (is_object(value.tag) && value.size > 256) return "an object";
  if (is_text(value.tag) && value.size > 256) return concat({value.size, " bytes"});
  Buffer text;
  print_value(text, value);
  if (text.size() <= 60) return std::string(text.text());
  size_t cut = 57;
  while ((text.data()[cut] & 0xC0) == 0x80) --cut;
  return concat({text.text().substr(0, cut), "..."});
}

}  // namespace dscli
