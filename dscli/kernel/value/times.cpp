// Times between units, and to and from ISO 8601. The calendar is the proleptic Gregorian.
#include "value/logical.hpp"

namespace dscli {
namespace {

constexpr i64 DAY = 86400, ATTO = 1'000'000'000'000'000'000;

Wide floor_div(Wide a, i64 b) {
  if (a == i64(a)) return i64(a) / b - (i64(a) % b < 0);  // dividing 128 bits is slow
  return a / b - (a % b < 0);
}

i64 floor_mod(Wide a, i64 b) { return i64(a - floor_div(a, b) * b); }

struct Civil {
  Wide year;
  int month, day;
};

// These two are Howard Hinnant's algorithms.
Wide days_of(Civil date) {
  const Wide year = date.year - (date.month <= 2);
  const i64 of_era = floor_mod(year, 400);
  const int of_year = (153 * ((date.month + 9) % 12) + 2) / 5 + date.day - 1;
  return floor_div(year, 400) * 146097 + of_era * 365 + of_era / 4 - of_era / 100 + of_year -
         719468;
}

Civil civil_of(Wide days) {
  const int of_era = int(floor_mod(days + 719468, 146097));
  const int year = (of_era - of_era / 1460 + of_era / 36524 - of_era / 146096) / 365;
  const int of_year = of_era - (365 * year + year / 4 - year / 100);
  const int from_march = (5 * of_year + 2) / 153, month = (from_march + 2) % 12 + 1;
  return {floor_div(days + 719468, 146097) * 400 + year + (month <= 2), month,
          of_year - (153 * from_march + 2) / 5 + 1};
}

void put_number(std::string& out, Wide number, int width = 1) {
  char digits[40], *at = std::end(digits);
  for (; number || width > 0; --width, number = floor_div(number, 10))
    *--at = char('0' + floor_mod(number, 10));
  out.append(at, std::end(digits));
}

void put_fraction(std::string& out, i64 attoseconds) {
  if (!attoseconds) return;
  int width = 18;
  for (; attoseconds % 1000 == 0; width -= 3) attoseconds /= 1000;
  put_number(out += '.', attoseconds, width);
}

Moment negated(const Moment& moment) {
  const bool borrows = moment.attoseconds;
  return {-moment.seconds - borrows, borrows ? ATTO - moment.attoseconds : 0, -moment.months};
}

std::string duration_text(Moment length) {
  const bool negative = length.seconds < 0 || length.months < 0;
  if (negative) length = negated(length);
  std::string out = negative ? "-P" : "P";
  auto part = [&](Wide number, char letter) {
    if (number) put_number(out, number), out += letter;
  };
  const i64 rest = floor_mod(length.seconds, DAY);
  part(length.months, 'M');
  part(floor_div(length.seconds, DAY), 'D');
  if (!rest && !length.attoseconds) return out.back() == 'P' ? "PT0S" : out;
  out += 'T';
  part(rest / 3600, 'H');
  part(rest / 60 % 60, 'M');
  if (rest % 60 || length.attoseconds) {
    put_number(out, rest % 60);
    put_fraction(out, length.attoseconds);
    out += 'S';
  }
  return out;
}

class IsoParser {
 public:
  explicit IsoParser(Text text) : rest_(text) {}

  std::optional<Moment> parse(LogicalType::Family family) {
    while (take(" ")) {
    }
    if (family == LogicalType::DURATION) duration();
    else if (family == LogicalType::TIME) clock();
    else timestamp();
    while (take(" ")) {
    }
    return sound_ && rest_.empty() ? std::optional(moment_) : std::nullopt;
  }

 private:
  Text rest_;
  Moment moment_;
  bool sound_ = true;

  // The next character, if it is one of these.
  char take(Text letters) {
    if (rest_.empty() || letters.find(rest_[0]) == Text::npos) return 0;
    const char letter = rest_[0];
    return rest_.remove_prefix(1), letter;
  }

  bool at_digit() const { return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9'; }

  Wide number(int least, int most) {
    Wide value = 0;
    int count = 0;
    for (; count < most && at_digit(); ++count, rest_.remove_prefix(1))
      value = value * 10 + (rest_[0] - '0');
    sound_ &= count >= least;
    return value;
  }

  int below(int limit, int least_digits = 2) {
    const int value = int(number(least_digits, 2));
    sound_ &= value < limit;
    return value;
  }

  bool fraction() {
    if (!take(".,")) return false;
    sound_ &= at_digit();
    for (i64 place = ATTO / 10; place && at_digit(); place /= 10)
      moment_.attoseconds += place * i64(number(1, 1));
    while (take("0")) {
    }
    return true;
  }

  void clock() {
    moment_.seconds += 3600 * below(24, 1);
    sound_ &= bool(take(":"));
    moment_.seconds += 60 * below(60);
    if (!take(":")) return;
    moment_.seconds += below(60);
    fraction();
  }

  void timestamp() {
    const char sign = take("+-");
    const Wide year = number(4, sign ? 24 : 4);
    const char separator = take("-/");
    Civil date{sign == '-' ? -year : year, below(13, 1), 0};
    sound_ &= separator && take({&separator, 1}) && date.month;
    date.day = below(32, 1);
    const Wide days = days_of(date);
    sound_ &= civil_of(days).day == date.day;
    moment_.seconds = days * DAY;
    if (!take("Tt ") || rest_.empty()) return;
    clock();
    take(" ");
    if (rest_ == "UTC") rest_ = "Z";
    const char zone = take("Zz+-");
    moment_.zoned = zone;
    if (zone != '+' && zone != '-') return;
    int offset = 3600 * below(24);
    if (take(":") || at_digit()) offset += 60 * below(60);
    moment_.seconds += zone == '+' ? -offset : offset;
  }

  void duration() {
    const bool negative = take("+-") == '-';
    sound_ &= take("Pp") && !rest_.empty();
    // Each letter may come once, in this order.
    Text letters = "YMWD";
    for (bool in_time = false; sound_ && !rest_.empty() && rest_[0] != ' ';) {
      if (!in_time && take("Tt")) in_time = true, letters = "HMS";
      const Wide count = number(1, 28);
      const bool has_fraction = fraction();
      const char letter = rest_.empty() ? 0 : rest_[0] & ~0x20;
      const size_t position = letters.find(letter);
      sound_ &= position != Text::npos && (!has_fraction || letter == 'S');
      if (!sound_) return;
      rest_.remove_prefix(1), letters.remove_prefix(position + 1);
      if (in_time) moment_.seconds += count * (letter == 'H' ? 3600 : letter == 'M' ? 60 : 1);
      else if (letter == 'Y' || letter == 'M') moment_.months += count * (letter == 'Y' ? 12 : 1);
      else moment_.seconds += count * (letter == 'W' ? 7 * DAY : DAY);
    }
    if (negative) moment_ = negated(moment_);
  }
};

}  // namespace

Moment moment_of(i64 count, const LogicalType& type) {
  const Wide steps = Wide(count) * type.step;
  const bool zoned = type.zone != LogicalType::NO_ZONE;
  if (!type.months)
    return {floor_div(steps, type.per_second),
            floor_mod(steps, type.per_second) * (ATTO / type.per_second), 0, zoned};
  if (!type.is_calendar()) return {0, 0, steps};
  return {DAY * days_of({1970 + floor_div(steps, 12), int(floor_mod(steps, 12)) + 1, 1})};
}

std::optional<i64> count_of(const Moment& moment, const LogicalType& type, Text& why) {
  const bool is_midnight = !floor_mod(moment.seconds, DAY) && !moment.attoseconds;
  Wide steps = moment.months;
  why = "it has a time of day";
  if (type.family == LogicalType::DATE && !is_midnight) return {};
  why = "it is no whole number of that unit";
  if (type.months && type.is_calendar()) {
    const Civil date = civil_of(floor_div(moment.seconds, DAY));
    if (date.day != 1) return {};
    steps = (date.year - 1970) * 12 + date.month - 1;
  } else if (type.months) {
    if (moment.seconds || moment.attoseconds) return {};
  } else {
    const i64 tick = ATTO / type.per_second;
    if (moment.months || moment.attoseconds % tick) return {};
    if (std::fabs(double(moment.seconds)) * double(type.per_second) > 1e37)
      return why = "it is out of that type's range", std::nullopt;
    steps = moment.seconds * type.per_second + moment.attoseconds / tick;
  }
  if (floor_mod(steps, type.step)) return {};
  const Wide count = floor_div(steps, type.step);
  why = "it is out of that type's range";
  if (type.family == LogicalType::TIME && floor_div(moment.seconds, DAY)) return {};
  return count == i64(count) ? std::optional(i64(count)) : std::nullopt;
}

std::string iso_text(const Moment& moment, const LogicalType& type) {
  const Wide days = floor_div(moment.seconds, DAY);
  const i64 clock = floor_mod(moment.seconds, DAY);
  if (type.family == LogicalType::DURATION || (type.family == LogicalType::TIME && days))
    return duration_text(moment);
  std::string out;
  if (type.is_calendar()) {
    const Civil date = civil_of(days);
    if (date.year < 0 || date.year > 9999) out += date.year < 0 ? '-' : '+';
    put_number(out, date.year < 0 ? -date.year : date.year, 4);
    put_number(out += '-', date.month, 2);
    put_number(out += '-', date.day, 2);
    if (type.family == LogicalType::DATE && !clock && !moment.attoseconds) return out;
    out += 'T';
  }
  put_number(out, clock / 3600, 2);
  put_number(out += ':', clock / 60 % 60, 2);
  put_number(out += ':', clock % 60, 2);
  put_fraction(out, moment.attoseconds);
  if (moment.zoned) out += 'Z';
  return out;
}

std::optional<Moment> parse_iso(Text text, LogicalType::Family family) {
  return IsoParser(text).parse(family);
}

}  // namespace dscli
