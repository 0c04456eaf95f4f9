// Python's str, int, float, bool and round, and the functions of its math module.
#include "expressions/functions.hpp"
#include "expressions/logical.hpp"
#include "expressions/unicode.hpp"
#include "json/print.hpp"

namespace dscli {
namespace {

void write_quoted(Text text, Buffer& out) {
  const char quote = text.find('\'') != Text::npos && text.find('"') == Text::npos ? '"' : '\'';
  out.push(quote);
  for (const u8 *at = bytes_of(text), *end = at + text.size(); at < end;) {
    const u32 point = next_code_point(at);
    if (point == u32(quote) || point == '\\') out.push('\\');
    if (point < 0x80 ? point >= ' ' && point != 0x7F : character(point).is_printable) {
      append_utf8(out, point);
    } else if (point == '\n' || point == '\r' || point == '\t') {
      out.append(point == '\n' ? "\\n" : point == '\r' ? "\\r" : "\\t");
    } else {
      const int digits = point < 0x100 ? 2 : point < 0x10000 ? 4 : 8;
      out.append(digits == 2 ? "\\x" : digits == 4 ? "\\u" : "\\U");
      for (int digit = digits; digit--;) out.push("0123456789abcdef"[point >> 4 * digit & 15]);
    }
  }
  out.push(quote);
}

Text decoded(const Value& text) {
  if (text.tag == BYTES && !is_utf8(text.text())) refuse({shown(text), " is not UTF-8"});
  return text.text();
}

void write_repr(const Value& whole, const Call& call) {
  const Value value = single(whole);
  Buffer& out = call.out;
  const char* between = "";
  if (is_text(value.tag)) {
    write_quoted(decoded(value), out);
  } else if (is_logical(value.tag)) {
    out.append(logical_text(value));
  } else if (is_list(value.tag)) {
    out.push('[');
    for (const Value& item : Items(value)) {
      out.append(std::exchange(between, ", "));
      write_repr(item, call);
    }
    out.push(']');
  } else if (is_object(value.tag)) {
    out.push('{');
    for (const Member& member : Members(value)) {
      out.append(std::exchange(between, ", "));
      write_repr(key_of(member), call);
      out.append(": ");
      write_repr(member.value, call);
    }
    out.push('}');
  } else if (value.tag == NUL || value.tag == BOOL) {
    out.append(value.tag == NUL ? "None" : is_true(value) ? "True" : "False");
  } else if (is_integer(value.tag) || is_long_integer(value)) {
    print_value(out, value);
  } else if (const double number = require_number(value).real; std::isfinite(number)) {
    out.advance_to(print_float64(out.room(NUMBER_ROOM), number));
  } else {
    out.append(std::isnan(number) ? "nan" : number < 0 ? "-inf" : "inf");
  }
  call.limit.require(STRING, out.size());
}

// A number's text in lower-case ASCII, without the spaces around it and the sign.
struct Spelling {
  std::string text;
  bool negative = false;

  explicit Spelling(const Value& value) {
    for (const u8 *at = value.data, *end = at + value.size; at < end;) {
      const u32 point = value.tag == STRING ? next_code_point(at) : *at++;
      if (point < 0x80) text += is_ascii_space(point) ? ' ' : point - 'A' < 26 ? point + 32 : point;
      else if (value.tag == BYTES) text += '?';
      else if (const Character& known = character(point); known.digit >= 0)
        text += '0' + known.digit;
      else text += known.is_space ? ' ' : '?';
    }
    text.erase(text.find_last_not_of(' ') + 1).erase(0, text.find_first_not_of(' '));
    negative = text[0] == '-';
    text.erase(0, negative || text[0] == '+');
  }

  // Takes out each underscore that stands between two digits.
  void ungroup(int base) {
    std::string plain;
    for (size_t at = 0; at < text.size(); ++at)
      if (text[at] != '_' || !at || digit(text[at - 1]) >= base || digit(text[at + 1]) >= base)
        plain += text[at];
    text = plain;
  }

  static int digit(char letter) {
    return u8(letter - '0') < 10 ? letter - '0' : u8(letter - 'a') < 26 ? letter - 'a' + 10 : 36;
  }
};

Wide parse_integer(const Value& value, Wide base) {
  if (base < 2 || base > 36) refuse("the base must be from 2 to 36");
  Spelling spelling(value);
  std::string& text = spelling.text;
  if (const char* prefix = base == 16 ? "0x" : base == 8 ? "0o" : base == 2 ? "0b" : nullptr)
    if (!text.compare(0, 2, prefix)) text.erase(0, 2 + (text[2] == '_'));
  spelling.ungroup(int(base));
  if (text.empty() || std::any_of(text.begin(), text.end(),
                                  [&](char letter) { return Spelling::digit(letter) >= base; }))
    refuse({shown(value), " does not spell an integer; test it first, as with matches()"});
  Number size = Number::of(Wide(0));
  for (char letter : text)
    size = add(Number::of(times(size.integer, base)), Number::of(Wide(Spelling::digit(letter))));
  return spelling.negative ? -size.integer : size.integer;
}

double parse_float(const Value& value) {
  Spelling spelling(value);
  spelling.ungroup(10);
  const std::string& text = spelling.text;
  const ParsedDouble size = parse_double(text);
  if (!size.is_number || text[0] == '-' || text.back() == ')')
    refuse({shown(value), " does not spell a number; test it first, as with matches()"});
  return spelling.negative ? -size.number : size.number;
}

Value made_whole(const Call& call, double (*to_whole)(double)) {
  if (const Value value = single(call[0]); value.tag == DECIMAL_VALUE)
    return packed_number(Number::of(whole_decimal(value, to_whole)), call.out);
  const Number number = require_number(call[0]);
  if (number.whole) return packed_number(number, call.out);
  if (!std::isfinite(number.real)) refuse({shown(single(call[0])), " is not finite"});
  if (std::fabs(number.real) >= 0x1p127) refuse_overflow();
  return packed_number(Number::of(Wide(to_whole(number.real))), call.out);
}

Value to_int(const Call& call) {
  if (!call.has(1) && !is_text(single(call[0]).tag)) return made_whole(call, std::trunc);
  const Wide base = call.has(1) ? whole_number(call[1], "the base") : 10;
  return packed_number(Number::of(parse_integer(require_text(call[0]), base)), call.out);
}

Value real(double number, const Call& call) { return packed_number(Number::of(number), call.out); }
double real_argument(const Call& call, size_t at) { return require_number(call[at]).as_real(); }

Value to_float(const Call& call) {
  const Value value = single(call[0]);
  return real(is_text(value.tag) ? parse_float(value) : real_argument(call, 0), call);
}

// Rounds the exact decimal digits, as Python does: 2.675 lies below the tie, and goes to 2.67.
double round_float(double number, int places) {
  if (!std::isfinite(number)) return number;
  char text[800];
  const double size = std::fabs(number), whole = std::floor(size);
  if (places >= 0) {
    char* end = std::to_chars(text, std::end(text), size, std::chars_format::fixed, places).ptr;
    return std::copysign(parse_double(Text(text, end - text)).number, number);
  }
  std::string digits = std::string(1 - places, '0') + whole_digits(whole);
  const size_t cut = digits.size() + places;
  const bool is_tie = size == whole && digits.find_first_not_of('0', cut + 1) == Text::npos;
  if (digits[cut] > '5' || (digits[cut] == '5' && (!is_tie || digits[cut - 1] & 1)))
    for (size_t at = cut; ++digits[--at] > '9';) digits[at] = '0';
  digits.replace(cut, -places, -places, '0');
  const ParsedDouble rounded = parse_double(digits);
  if (rounded.is_out_of_range) refuse("the result is too large for a float64");
  return std::copysign(rounded.number, number);
}

Value rounded(const Call& call) {
  if (call[1].tag == NUL) return made_whole(call, std::nearbyint);
  const Number number = require_number(call[0]);
  const int places =
      int(std::clamp<Wide>(whole_number(call[1], "the number of digits"), -400, 400));
  if (single(call[0]).tag == DECIMAL_VALUE)
    return rounded_decimal(single(call[0]), places, call.out);
  if (!number.whole) return real(round_float(number.real, places), call);
  if (places >= 0) return packed_number(number, call.out);
  const Wide units = without_digits(number.integer, -places);
  return packed_number(Number::of(units ? times(units, power_of_ten(-places)) : units), call.out);
}

Value square_root(const Call& call) {
  const double number = real_argument(call, 0);
  if (number < 0) refuse({shown(single(call[0])), " has no square root"});
  return real(std::sqrt(number), call);
}

Value logarithm(const Call& call) {
  auto natural = [&](size_t at) {
    const double number = real_argument(call, at);
    if (number <= 0) refuse({shown(single(call[at])), " has no logarithm"});
    return Number::of(std::log(number));
  };
  const Number result = natural(0);
  return packed_number(call.has(1) ? divide(result, natural(1)) : result, call.out);
}

Value exponential(const Call& call) {
  const double number = real_argument(call, 0), result = std::exp(number);
  if (std::isinf(result) && !std::isinf(number)) refuse("the result is too large for a float64");
  return real(result, call);
}

}  // namespace

Value to_str(const Call& call) {
  if (const Value value = single(call[0]); is_text(value.tag))
    return text_view(STRING, decoded(value));
  write_repr(call[0], call);
  return text_view(STRING, call.out.text());
}

const std::vector<Function> CONVERSIONS = {
    {"str", to_str},
    {"int", to_int},
    {"float", to_float},
    {"bool", [](const Call& call) { return boolean(is_true(call[0])); }},
    {"hash", stable_hash},
    {"round", rounded},
    {"floor", [](const Call& call) { return made_whole(call, std::floor); }},
    {"ceil", [](const Call& call) { return made_whole(call, std::ceil); }},
    {"sqrt", square_root},
    {"log", logarithm},
    {"exp", exponential},
};

}  // namespace dscli
