#include "expressions/logical.hpp"

#include "expressions/term.hpp"
#include "json/print.hpp"
#include "value/paths.hpp"

namespace dscli {
namespace {

// The bytes of a TIME_VALUE.
struct Time {
  i64 count, step, per_second;
  LogicalType::Family family;
  LogicalType::Zone zone;
  bool months;
  bool from_text = false;  // so no schema may have foreseen its type

  static Time of(i64 count, const LogicalType& type) {
    return {count, type.step, type.per_second, type.family, type.zone, type.months};
  }
  LogicalType type() const { return {family, {}, step, per_second, months, zone}; }
  Moment moment() const { return moment_of(count, type()); }
  bool is_calendar() const { return type().is_calendar(); }
  bool is_duration() const { return family == LogicalType::DURATION; }
  bool is_like(const Time& other) const {
    return family == other.family || (is_calendar() && other.is_calendar());
  }
};

Time time_in(const Value& value) { return load<Time>(value.data); }

void write_time(Buffer& out, const Time& time) {
  const size_t start = open_container(out, TIME_VALUE);
  out.put(time);
  close_container(out, start, !time.is_duration() || time.count);
}

// The bytes of a DECIMAL_VALUE are these, and then its text.
struct DecimalHeader {
  int scale;
  bool is_computed;
};

Text text_in(const Value& decimal) { return decimal.text().substr(sizeof(DecimalHeader)); }

void write_decimal(Buffer& out, Text text, DecimalHeader header) {
  const size_t start = open_container(out, DECIMAL_VALUE);
  out.put(header);
  out.append(text);
  close_container(out, start, text.find_first_of("123456789") < text.find_first_of("eE"));
}

// units * 10^-scale
struct Fixed {
  Wide units;
  int scale;

  Number at_scale(int finer) const { return Number::of(times(units, power_of_ten(finer - scale))); }
};

Fixed fixed_of(const Value& value) {
  if (value.tag != DECIMAL_VALUE) return {require_number(value).integer, 0};
  const Digits number = *digits_of(text_in(value));
  Number size = Number::of(Wide(0));
  for (char digit : number.digits)
    size = add(Number::of(times(size.integer, 10)), Number::of(Wide(digit - '0')));
  const int own = int(-number.exponent),
            scale = std::max({load<DecimalHeader>(value.data).scale, own, 0});
  return {Fixed{number.negative ? -size.integer : size.integer, own}.at_scale(scale).integer,
          scale};
}

Value packed_decimal(Fixed number, Buffer& out) {
  LogicalType type;
  type.precision = 2 * MOST_DIGITS, type.scale = number.scale;
  Buffer digits;
  print_value(digits, packed_number(Number::of(number.units), out));
  Text why;
  const auto text = decimal_text(concat({digits.text(), "E", -number.scale}), type, why);
  out.clear();
  write_decimal(out, *text, {number.scale, true});
  return value_at(out.data());
}

// Rewrites each leaf with `edit(leaf, its logical type or null)`.
template <class Edit>
void write_leaves(const Value& value, const Meanings& meanings, std::string& path, Buffer& out,
                  Edit edit) {
  if (is_list(value.tag))
    return write_each_item(
        value, out, [&](const Value& item) { write_leaves(item, meanings, path, out, edit); });
  if (is_object(value.tag))
    return write_each_member(value, out, [&, above = path.size()](const Member& member) {
      path.append(above ? "/" : "").append(member.key);
      write_leaves(member.value, meanings, path, out, edit);
      path.resize(above);
    });
  for (const auto& [where, type] : meanings)
    if (where == path) return edit(value, &type);
  edit(value, nullptr);
}

template <class Edit>
Value with_leaves(const Value& value, const Meanings& meanings, Buffer& out, Edit edit) {
  std::string path;
  out.clear();
  write_leaves(value, meanings, path, out, edit);
  return value_at(out.data());
}

// The time as another type counts it.
Time converted(const Moment& moment, Time to, const Value& original) {
  Text why;
  const std::optional<i64> count = count_of(moment, to.type(), why);
  if (!count) refuse({shown(original), " does not fit the result's type: ", why});
  return to.count = *count, to;
}

// Text or a date has no zone of its own, and only UTC can be taken for granted.
void require_same_clock(const Time& time, const Moment& other, bool may_be_utc,
                        const Value& value) {
  if (other.zoned && time.zone == LogicalType::NO_ZONE && time.family != LogicalType::DATE)
    refuse({shown(value),
            " has a zone, and the other time has none; --cast F=timestamp[us,UTC] gives it one"});
  if (!other.zoned && time.zone != LogicalType::NO_ZONE &&
      !(may_be_utc && time.zone == LogicalType::UTC))
    refuse({shown(value), " has no zone, and the other time has one; ",
            is_text(value.tag) ? "add an offset, as in 2024-01-31T00:00+01:00"
                               : "--cast F=timestamp[us,UTC] gives it one"});
}

void require_same_clock(const Value& a, const Value& b) {
  const Time x = time_in(a), y = time_in(b);
  if (x.zone && !y.zone) require_same_clock(x, y.moment(), y.family == LogicalType::DATE, b);
  if (y.zone && !x.zone) require_same_clock(b, a);
}

Moment parsed_beside(const Time& time, const Value& text) {
  const std::optional<Moment> moment = parse_iso(text.text(), time.family);
  if (!moment)
    refuse({shown(text), " is not ISO 8601; write it as ",
            time.is_calendar()   ? "2024-01-31 or 2024-01-31T12:30:45"
            : time.is_duration() ? "P2D or PT1H30M"
                                 : "12:30:45"});
  require_same_clock(time, *moment, true, text);
  return *moment;
}

[[noreturn]] void refuse_months() {
  refuse("months and years have no fixed length; count in days, as in P30D");
}

Order order_moments(const Moment& a, const Moment& b) {
  if ((a.months || b.months) && (a.seconds || a.attoseconds || b.seconds || b.attoseconds))
    refuse_months();
  return order_of(std::tie(a.months, a.seconds, a.attoseconds),
                  std::tie(b.months, b.seconds, b.attoseconds));
}

std::optional<Order> order_time(const Value& a, const Value& b) {
  if (is_real(b.tag)) return order_values(stored(a), b);
  const Time time = time_in(a);
  if (is_text(b.tag)) return order_moments(time.moment(), parsed_beside(time, b));
  if (b.tag != TIME_VALUE || !time.is_like(time_in(b))) return {};
  require_same_clock(a, b);
  return order_moments(time.moment(), time_in(b).moment());
}

// A float counts as the number that it prints as, so that 0.10 equals 0.1.
std::optional<Order> order_decimal(const Value& a, const Value& b) {
  Buffer packed, printed;
  if (is_real(b.tag)) {
    if (const double real = as_double(b); !std::isfinite(real)) return order_of(0.0, real);
    write_result(packed, b);
    print_value(printed, value_at(packed.data()));
  }
  const Value other = stored(b);
  const auto x = digits_of(text_in(a)),
             y = digits_of(is_text(other.tag) ? other.text() : printed.text());
  if (!y) return {};
  auto sign = [](const Digits& number) {
    return number.digits.empty() ? 0 : number.negative ? -1 : 1;
  };
  if (sign(*x) != sign(*y)) return order_of(sign(*x), sign(*y));
  auto size = [](const Digits& number) {
    return std::pair(i64(number.digits.size()) + number.exponent, Text(number.digits));
  };
  return x->negative ? order_of(size(*y), size(*x)) : order_of(size(*x), size(*y));
}

// Gives both the longest unit in which each is whole.
void share_unit(Time& a, Time& b, const Value& left, const Value& right) {
  Time unit = a;
  if (a.months != b.months && (a.months ? a : b).is_duration()) refuse_months();
  unit.months = a.months && b.months;
  unit.per_second = std::max(a.per_second, b.per_second);
  auto step = [&](const Time& time) {
    return time.months != unit.months ? 86400
                                      : Wide(time.step) * (unit.per_second / time.per_second);
  };
  Wide divisor = step(a);
  for (Wide rest = step(b); rest;) divisor = std::exchange(rest, divisor % rest);
  unit.step = i64(divisor);
  for (auto [time, value] : {std::pair(&a, &left), std::pair(&b, &right)}) {
    unit.family = time->family, unit.zone = time->zone;
    *time = converted(time->moment(), unit, *value);
  }
}

// Text beside a time is a duration, or a time of the same kind, in the same unit.
Time operand_beside(const Value& value, const Value& other) {
  if (value.tag == TIME_VALUE) return time_in(value);
  Time time = time_in(other);
  if (const auto length = parse_iso(value.text(), LogicalType::DURATION)) {
    if (length->months && !time.months) refuse_months();
    time.family = LogicalType::DURATION, time.zone = LogicalType::NO_ZONE;
    if (time_in(other).family == LogicalType::DATE && !time.months &&
        (length->seconds % 86400 || length->attoseconds))
      refuse("a date has no time of day; use --cast F=timestamp[s]");
    return converted(*length, time, value);
  }
  return converted(parsed_beside(time, value), time, value);
}

Value time_arithmetic(Operation operation, const Value& left, const Value& right, Buffer& out) {
  Time a = operand_beside(left, right), b = operand_beside(right, left);
  if (operation == ADD && a.is_duration()) std::swap(a, b);
  const bool shifts =
      (operation == ADD || operation == SUBTRACT) && a.is_calendar() && b.is_duration();
  if (!shifts && !(a.is_like(b) && (a.is_duration() ? operation != MULTIPLY && operation != POWER
                                                    : operation == SUBTRACT)))
    refuse({"cannot apply ", OPERATION_NAME[operation], " to ", shown(left), " and ", shown(right),
            "; int() gives a time's count of units"});
  if (!shifts && left.tag == right.tag) require_same_clock(left, right);
  const bool stays_date =
      b.months || b.step % (Wide(86400) * b.per_second) == 0 || left.tag != right.tag;
  const bool from_text = a.from_text || b.from_text || left.tag != right.tag;
  share_unit(a, b, left, right);
  a.from_text = from_text;
  const Number result = calculate(operation, Number::of(Wide(a.count)), Number::of(Wide(b.count)));
  if (operation == DIVIDE || operation == FLOOR_DIVIDE) return packed_number(result, out);
  if (!shifts) a.family = LogicalType::DURATION, a.zone = LogicalType::NO_ZONE;
  else if (!stays_date) a.family = LogicalType::TIMESTAMP;
  if (result.integer != (a.count = i64(result.integer)))
    refuse("the time is out of range for its unit");
  out.clear();
  write_time(out, a);
  return value_at(out.data());
}

Value decimal_arithmetic(Operation operation, Fixed a, Fixed b, Buffer& out) {
  if (operation == MULTIPLY) {
    if (a.scale + b.scale > 2 * MOST_DIGITS) refuse("a decimal passes the limit of 76 places");
    return packed_decimal({times(a.units, b.units), a.scale + b.scale}, out);
  }
  const int scale = std::max(a.scale, b.scale);
  const Number result = calculate(operation, a.at_scale(scale), b.at_scale(scale));
  if (operation == DIVIDE || operation == FLOOR_DIVIDE) return packed_number(result, out);
  return packed_decimal({result.integer, scale}, out);
}

}  // namespace

Value lifted(const Value& value, const Meanings& meanings, Buffer& out) {
  return with_leaves(value, meanings, out, [&](const Value& leaf, const LogicalType* type) {
    if (type && type->is_time() && is_integer(leaf.tag))
      write_time(out, Time::of(i64(as_integer(leaf)), *type));
    else if (type && !type->is_time() && is_text(leaf.tag) && digits_of(leaf.text()))
      write_decimal(out, leaf.text(), {type->scale, false});
    else write_value(out, leaf);
  });
}

Value lowered(const Value& value, const Meanings& meanings, Buffer& out) {
  return with_leaves(value, meanings, out, [&](const Value& leaf, const LogicalType* type) {
    if (leaf.tag == TIME_VALUE && type && type->is_time()) {
      const Time time = time_in(leaf), wanted = Time::of(0, *type);
      if (!time.is_like(wanted)) refuse({shown(leaf), " is not a ", type->name});
      write_fixed(out, I64, converted(time.moment(), wanted, leaf).count);
    } else if (leaf.tag == TIME_VALUE && time_in(leaf).from_text) {
      refuse({shown(leaf),
              " would be stored as a bare count, since it comes from text; give the text's field "
              "a type first, with --cast F=timestamp[us], F=date or F=duration[us]"});
    } else if (leaf.tag == DECIMAL_VALUE && !type && load<DecimalHeader>(leaf.data).is_computed) {
      // A JSON number keeps every digit too, and stands beside other numbers.
      const double nearest = logical_number(leaf).real;
      write_fixed(out, NUMBER, nearest);
      out.push(fits_float32(nearest) ? FITS_FLOAT32 : 0);
      const Text text = text_in(leaf);
      write_key(out, concat({text, text.find_first_of(".E") == Text::npos ? ".0" : ""}));
    } else {
      write_result(out, stored(leaf));
    }
  });
}

Value stored(const Value& value) {
  if (value.tag == TIME_VALUE) return scalar_view(I64, value.data, sizeof(i64));
  return value.tag == DECIMAL_VALUE ? text_view(STRING, text_in(value)) : value;
}

std::string logical_text(const Value& value) {
  if (value.tag == DECIMAL_VALUE) return std::string(text_in(value));
  return iso_text(time_in(value).moment(), time_in(value).type());
}

Number logical_number(const Value& value) {
  if (value.tag == TIME_VALUE) return Number::of(Wide(time_in(value).count));
  const Text text = text_in(value);
  const ParsedDouble nearest = parse_double(text);
  if (!nearest.is_number || nearest.is_out_of_range)
    refuse({text, " is out of range for a float64"});
  return Number::of(nearest.number);
}

bool is_duration(const Value& value) {
  return value.tag == TIME_VALUE && time_in(value).is_duration();
}

std::optional<Order> logical_order(const Value& a, const Value& b) {
  if (a.tag == TIME_VALUE) return order_time(a, b);
  if (a.tag == DECIMAL_VALUE) return order_decimal(a, b);
  const std::optional<Order> order = logical_order(b, a);
  return order == BELOW ? ABOVE : order == ABOVE ? BELOW : order;
}

Value logical_arithmetic(Operation operation, Value a, Value b, Buffer& out, const Limit& limit) {
  auto is_exact = [](const Value& value) {
    return value.tag == DECIMAL_VALUE || value.tag <= U64 || is_long_integer(value);
  };
  auto is_time = [](const Value& value) { return value.tag == TIME_VALUE || is_text(value.tag); };
  const bool has_time = a.tag == TIME_VALUE || b.tag == TIME_VALUE;
  if (has_time && is_time(a) && is_time(b) && (operation < NEGATIVE || is_duration(a)))
    return time_arithmetic(operation, a, b, out);
  if (!has_time && is_exact(a) && is_exact(b) && operation != POWER)
    return decimal_arithmetic(operation, fixed_of(a), fixed_of(b), out);
  if (operation == ADD && !has_time && (is_text(a.tag) || is_text(b.tag)))
    return plus(stored(a), stored(b), out, limit);
  return packed_number(calculate(operation, require_number(a), require_number(b)), out);
}

Wide whole_decimal(const Value& value, double (*to_whole)(double)) {
  const Fixed number = fixed_of(value);
  const Wide unit = power_of_ten(number.scale), rest = number.units % unit,
             size = rest < 0 ? -rest : rest;
  // A small float that lies between its neighbours as the decimal does, and is as odd, rounds
  // alike.
  const Wide even = number.units / unit / 2 * 2;
  const double fraction = !rest ? 0 : size < unit - size ? 0.25 : size == unit - size ? 0.5 : 0.75;
  return even +
         Wide(to_whole(double(number.units / unit - even) + (rest < 0 ? -fraction : fraction)));
}

Value rounded_decimal(const Value& value, int places, Buffer& out) {
  const Fixed number = fixed_of(value);
  if (places >= number.scale) return packed_decimal(number, out);
  const Wide units = without_digits(number.units, number.scale - places);
  return packed_decimal({units ? times(units, power_of_ten(-places)) : 0, std::max(places, 0)},
                        out);
}

}  // namespace dscli
