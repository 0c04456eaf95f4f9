// A sum that nothing rounds until it is printed, so that no order of adding can change it.
#pragma once

#include "json/print.hpp"
#include "rows/table.hpp"
#include "value/logical.hpp"
#include "value/paths.hpp"

namespace dscli {

// An integer of any size in base 10^9, lowest first. Limbs may be any number until `take_digits`.
struct Limbs {
  static constexpr int DIGITS = 9, BASE = 1000000000;
  std::vector<Wide> limbs;

  // Gives what is left above the top limb: -1 for a negative number, or else 0.
  Wide carry() {
    Wide over = 0;
    for (size_t at = 0; at < limbs.size() || (over && over != -1); ++at) {
      if (at == limbs.size()) limbs.push_back(0);
      const Wide total = limbs[at] + over;
      over = total / BASE;
      if ((limbs[at] = total - over * BASE) < 0) limbs[at] += BASE, --over;
    }
    return over;
  }

  // With a sign if it is negative, and perhaps with leading zeros.
  std::string take_digits() {
    const bool negative = carry();
    if (negative) {
      for (Wide& limb : limbs) limb = -limb;
      limbs.push_back(1), carry();
    }
    std::string text = negative ? "-0" : "0";
    for (; !limbs.empty(); limbs.pop_back())
      text += std::to_string(BASE + i64(limbs.back())).substr(1);
    return text;
  }
};

// The field that holds what is summed.
struct Summand {
  std::string path;
  std::string source;  // its expression, for messages
  bool is_decimal;
  int scale;
};

class Sum {
 public:
  void add_field(const Value& record, const Summand& summand, Buffer& scratch) {
    const Value value = unwrapped(find_field(record, summand.path, scratch).value_or(Value()));
    if (value.tag <= U64) whole_ += as_integer(value);
    else if (is_long_integer(value)) add_exact(value.number_text());
    else if (is_real(value.tag)) add_float(as_printed(value));
    else if (summand.is_decimal && is_text(value.tag)) add_exact(value.text());
    else if (value.tag != NUL) refuse(value, summand.source);
  }

  // For `merge`: whether it is a float, what is not finite, and the rest in decimal.
  std::string saved() const {
    std::string state(1 + sizeof unbounded_, is_float_);
    store(state.data() + 1, unbounded_);
    const Digits number = exact();
    return concat({state, number.negative ? "-0" : "0", number.digits, "e", number.exponent});
  }

  void merge(Text saved) {
    require(saved.size() > 1 + sizeof unbounded_, "the saved sum is cut short");
    is_float_ |= saved[0];
    unbounded_ += load<double>(saved.data() + 1);
    add_exact(saved.substr(1 + sizeof unbounded_));
  }

  // As JSON. A sum with any float in it is the nearest float64; others have `scale` decimals.
  std::string text(int scale) const {
    auto [negative, digits, exponent] = exact();
    if (is_float_) {
      const std::string all = concat({negative ? "-0" : "0", digits, "e", exponent});
      u8 to[NUMBER_ROOM];
      const double nearest = unbounded_ != 0 ? unbounded_ : parse_double(all).number;
      return std::string(text_of(to, print_float64(to, nearest) - to));
    }
    const size_t places = std::max<i64>({0, scale, -exponent});
    digits.append(exponent + places, '0');
    if (digits.size() <= places) digits.insert(0, places + 1 - digits.size(), '0');
    if (places) digits.insert(digits.size() - places, ".");
    return negative ? "-" + digits : digits;
  }

 private:
  Wide whole_ = 0;              // of integers up to 64 bits
  Table<int, Wide> mantissas_;  // of finite floats, by binary exponent
  Limbs rest_;
  i64 exponent_ = 0;      // of ten, by which `rest_` is multiplied
  double unbounded_ = 0;  // of infinities and NaN
  bool is_float_ = false;

  void add_float(double number) {
    is_float_ = true;
    int exponent;
    if (!std::isfinite(number)) return void(unbounded_ += number);
    const i64 mantissa = i64(std::frexp(number, &exponent) * 0x1p53);
    mantissas_[exponent - 53] += mantissa;
  }

  void add_exact(Text text) {
    std::optional<Digits> number = digits_of(text);
    if (!number) fail(CONFLICT, "a decimal is no number");
    std::vector<Wide>& limbs = rest_.limbs;
    for (; exponent_ > number->exponent; exponent_ -= Limbs::DIGITS) limbs.insert(limbs.begin(), 0);
    const size_t shift = number->exponent - exponent_;
    const std::string& digits = number->digits.append(shift % Limbs::DIGITS, '0');
    for (size_t at = shift / Limbs::DIGITS, stop = digits.size(); stop; ++at) {
      const size_t start = stop - std::min<size_t>(stop, Limbs::DIGITS);
      i64 limb = 0;
      std::from_chars(&digits[start], &digits[stop], limb);
      if (at >= limbs.size()) limbs.resize(at + 1);
      limbs[at] += number->negative ? -limb : limb;
      stop = start;
    }
  }

  // As 2^-n is 5^n * 10^-n, each float has an exact decimal.
  void add_scaled(Wide number, int exponent) {
    Limbs size{{number < 0 ? -number : number}};
    for (int left = std::abs(exponent); left;) {
      i64 factor = 1;
      for (int turn = 0; left && turn < 27; ++turn, --left) factor *= exponent < 0 ? 5 : 2;
      size.carry();
      for (Wide& limb : size.limbs) limb *= factor;
    }
    add_exact(concat({number < 0 ? "-" : "", size.take_digits(), "e", std::min(exponent, 0)}));
  }

  Digits exact() const {
    Sum all;
    all.rest_ = rest_, all.exponent_ = exponent_;
    all.add_scaled(whole_, 0);
    for (const auto& [exponent, mantissa] : mantissas_.entries) all.add_scaled(mantissa, exponent);
    return *digits_of(concat({all.rest_.take_digits(), "e", all.exponent_}));
  }

  [[noreturn]] static void refuse(const Value& value, Text source) {
    const char* advice = is_list(value.tag)   ? "; len() counts its items, and sum() adds them"
                         : is_text(value.tag) ? "; len() gives its length, and float() its number"
                                              : "";
    fail(CONFLICT, {"--sum needs a real number, but `", source, "` is ", describe(value), advice});
  }
};

}  // namespace dscli
