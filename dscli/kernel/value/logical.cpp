#include "value/logical.hpp"

#include "json/parse.hpp"
#include "json/print.hpp"
#include "value/paths.hpp"

namespace dscli {
namespace {

constexpr i64 NAT = INT64_MIN;

// The same number with the exponent -scale.
std::optional<Digits> at_scale(Text text, const LogicalType& type, Text& why) {
  std::optional<Digits> number = digits_of(text);
  if (!number) return why = "it is no decimal number", std::nullopt;
  if (number->digits.empty()) return number->digits = "0", number;
  const i64 zeros = number->exponent + type.scale;
  if (zeros < 0) return why = "it would be rounded", std::nullopt;
  if (zeros + i64(number->digits.size()) > type.precision)
    return why = "it has too many digits", std::nullopt;
  number->digits.append(zeros, '0');
  return number;
}

class LeafConverter {
 public:
  explicit LeafConverter(LeafRule root) : root_(std::make_shared<LeafRule>(std::move(root))) {}

  // A bare value and the field `value` stand for each other.
  void operator()(const Row& row, Buffer& out) {
    const Value record = value_at(row.data);
    if (root_->children.empty() && is_object(record.tag))
      return write_each_member(record, out, [&](const Member& member) {
        if (member.key == BARE_NAME) walk(*root_, member.value, out);
        else write_value(out, member.value);
      });
    const LeafRule* bare = is_object(record.tag) ? nullptr : child_named(*root_, BARE_NAME);
    walk(bare ? *bare : *root_, record, out);
  }

 private:
  std::shared_ptr<const LeafRule> root_;
  JsonParser<true> json_;
  Buffer printed_;

  static const LeafRule* child_named(const LeafRule& rule, Text name) {
    for (const LeafRule& child : rule.children)
      if (same_text(child.name, name)) return &child;
    return nullptr;
  }

  void walk(const LeafRule& rule, const Value& value, Buffer& out, int depth = 0) {
    if (value.tag == NUL && depth < rule.rank) return out.push(NUL);
    if (value.tag == TENSOR && is_left_alone(rule, value)) return write_value(out, value);
    if (is_list(value.tag))
      return write_each_item(value, out,
                             [&](const Value& item) { walk(rule, item, out, depth + 1); });
    if (rule.children.empty()) return convert(rule, value, out);
    if (!is_object(value.tag)) return write_value(out, value);
    write_each_member(value, out, [&](const Member& member) {
      if (const LeafRule* child = child_named(rule, member.key)) walk(*child, member.value, out);
      else walk_undeclared(rule, member, out);
    });
  }

  // A field declared as a/b may lie inside the loose object `a`.
  void walk_undeclared(const LeafRule& rule, const Member& member, Buffer& out) {
    LeafRule inner;
    for (const LeafRule& child : rule.children)
      if (lies_under(child.name, member.key))
        inner.children.emplace_back(child).name.erase(0, member.key.size() + 1);
    if (inner.children.empty()) write_value(out, member.value);
    else walk(inner, member.value, out);
  }

  static bool is_left_alone(const LeafRule& rule, const Value& tensor) {
    if (!rule.children.empty() || !tensor.size) return true;
    if (rule.action != LeafRule::TO_NAT && rule.action != LeafRule::FROM_NAT) return false;
    for (size_t at = 0; tensor.dtype == I64 && at < tensor.size; at += 8)
      if (load<i64>(tensor.data + at) == NAT) return false;
    return true;
  }

  void convert(const LeafRule& rule, const Value& value, Buffer& out) {
    if (value.tag == NUL)
      return rule.action == LeafRule::TO_NAT ? write_fixed(out, I64, NAT) : out.push(NUL);
    const bool is_nat = value.tag == I64 && load<i64>(value.data) == NAT;
    switch (rule.action) {
      case LeafRule::PRINT:
        if (is_count(value)) return write_text(out, STRING, shown(rule.source, value));
        break;
      case LeafRule::CONVERT:
      case LeafRule::MATCH: {
        Text why;
        const bool is_decimal = rule.target.family == LogicalType::DECIMAL;
        if (is_decimal ? to_decimal(rule, value, why, out) : to_time(rule, value, why, out)) return;
        if (rule.action == LeafRule::MATCH) break;
        const bool is_time = rule.source.is_time() && is_count(value);
        fail(CONFLICT,
             {is_time ? shown(rule.source, value) : describe(value), " does not fit ",
              rule.target.name, ": ", why},
             rule.path);
      }
      case LeafRule::NUMBER:
        if (is_text(value.tag)) return parse_whole_json(json_, value.text(), out, rule.path);
        if (value.tag == F32) return write_loose_float(out, as_printed(value));
        break;
      case LeafRule::ORDER:
        if (is_text(value.tag))
          return write_text(out, STRING, decimal_order(value.text(), rule.source));
        break;
      case LeafRule::TO_NAT:
        if (!is_nat) break;
        fail(CONFLICT,
             {"the least int64 would be read back as NaT; keep it with --cast ", rule.path,
              "=int64"},
             rule.path);
      case LeafRule::FROM_NAT:
        if (is_nat) return out.push(NUL);
        break;
      case LeafRule::ONLY_NULL:
        fail(CONFLICT,
             {describe(value), " is in a field that has no type yet; give it one with --cast ",
              rule.path, "=TYPE"},
             rule.path);
    }
    write_value(out, value);
  }

  static bool is_count(const Value& value) {
    return is_integer(value.tag) && fits_integer(as_integer(value), I64);
  }

  static std::string shown(const LogicalType& type, const Value& count) {
    return iso_text(moment_of(i64(as_integer(count)), type), type);
  }

  bool to_decimal(const LeafRule& rule, const Value& value, Text& why, Buffer& out) {
    printed_.clear();
    if (is_text(value.tag)) printed_.append(value.text());
    else if (value.tag == NUMBER) printed_.append(value.number_text());
    else print_value(printed_, value);
    const auto text = decimal_text(printed_.text(), rule.target, why);
    if (text) write_text(out, STRING, *text);
    return text.has_value();
  }

  static bool to_time(const LeafRule& rule, const Value& value, Text& why, Buffer& out) {
    const LogicalType &from = rule.source.is_time() ? rule.source : rule.target, &to = rule.target;
    std::optional<Moment> moment;
    if (is_text(value.tag)) {
      if (value.text() == "NaT") return out.push(NUL), true;
      why = to.is_calendar()                 ? "it is not ISO 8601, such as 2024-01-31T12:30:45"
            : to.family == LogicalType::TIME ? "it is not ISO 8601, such as 12:30:45"
                                             : "it is not ISO 8601, such as PT1H30M";
      if (!(moment = parse_iso(value.text(), to.family))) return false;
      why = "it has a zone, so the type needs one, as in timestamp[us,UTC]";
      if (moment->zoned && to.zone == LogicalType::NO_ZONE) return false;
    } else {
      const double real = is_real(value.tag) ? as_double(value) : NAN;
      why = "a time is ISO 8601 text, or a whole number of its units";
      if (!is_count(value) && !(real == std::trunc(real) && std::fabs(real) < 0x1p53)) return false;
      moment = moment_of(is_count(value) ? i64(as_integer(value)) : i64(real), from);
      why = "it is another kind of time";
      if (from.is_calendar() != to.is_calendar()) return false;
      why = "its date depends on the zone; for the one in UTC, cast it to a timestamp first";
      if (from.zone == LogicalType::OTHER_ZONE && to.family == LogicalType::DATE) return false;
    }
    why = "it has no offset from UTC, which only the zone UTC can do without";
    if (!moment->zoned && to.zone == LogicalType::OTHER_ZONE) return false;
    const std::optional<i64> count = count_of(*moment, to, why);
    if (count) write_fixed(out, I64, *count);
    return count.has_value();
  }
};

}  // namespace

std::optional<Digits> digits_of(Text text) {
  auto take_sign = [&] {
    const bool negative = !text.empty() && text[0] == '-';
    if (negative || (!text.empty() && text[0] == '+')) text.remove_prefix(1);
    return negative;
  };
  auto take_digits = [&] {
    const Text digits = text.substr(0, text.find_first_not_of("0123456789"));
    return text.remove_prefix(digits.size()), digits;
  };
  Digits number{take_sign(), std::string(take_digits())};
  if (!text.empty() && text[0] == '.') {
    text.remove_prefix(1);
    const Text fraction = take_digits();
    number.digits += fraction;
    number.exponent = -i64(fraction.size());
  }
  if (number.digits.empty()) return {};
  if (!text.empty() && (text[0] | 0x20) == 'e') {
    text.remove_prefix(1);
    const bool negative = take_sign();
    const Text power = take_digits();
    int size;
    if (std::from_chars(power.data(), power.data() + power.size(), size).ec != std::errc())
      return {};
    number.exponent += negative ? -size : size;
  }
  if (!text.empty()) return {};
  number.digits.erase(0, number.digits.find_first_not_of('0'));
  if (number.digits.empty()) return Digits();
  for (; number.digits.back() == '0'; ++number.exponent) number.digits.pop_back();
  return number;
}

// Arrow's spelling, which is also Python's and Java's.
std::optional<std::string> decimal_text(Text text, const LogicalType& type, Text& why) {
  std::optional<Digits> number = at_scale(text, type, why);
  if (!number) return {};
  std::string& digits = number->digits;
  const i64 size = digits.size(), power = size - 1 - type.scale;
  if (type.scale < 0 || power < -6) {
    if (size > 1) digits.insert(1, ".");
    digits += concat({power < 0 ? "E" : "E+", power});
  } else if (type.scale) {
    if (size <= type.scale) digits.insert(0, type.scale + 1 - size, '0');
    digits.insert(digits.size() - type.scale, ".");
  }
  return number->negative ? "-" + digits : digits;
}

std::string decimal_order(Text text, const LogicalType& type) {
  Text why;
  const std::optional<Digits> number = at_scale(text, type, why);
  if (!number) return concat({"~", text});
  std::string key = char(number->digits.size()) + number->digits;
  if (number->negative)
    for (char& letter : key) letter = char(127 - letter);
  return (number->negative ? "-" : "0") + key;
}

Convert convert_leaves(LeafRule root) { return LeafConverter(std::move(root)); }

}  // namespace dscli
