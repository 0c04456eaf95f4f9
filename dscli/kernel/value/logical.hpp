// Times and decimals, which are integers and text whose meaning only the schema knows.
// `schema/logical.py` says how they are stored.
#pragma once

#include "value/numbers.hpp"

namespace dscli {

struct LogicalType {
  enum Family { PLAIN, TIMESTAMP, DATE, TIME, DURATION, DECIMAL } family = PLAIN;
  std::string name;  // for messages
  // A unit is step / per_second seconds, or else `step` months.
  i64 step = 1, per_second = 1;
  bool months = false;
  enum Zone { NO_ZONE, UTC, OTHER_ZONE } zone = NO_ZONE;
  int precision = 0, scale = 0;

  bool is_time() const { return family != PLAIN && family != DECIMAL; }
  bool is_calendar() const { return family == TIMESTAMP || family == DATE; }
};

// A time of any unit: since 1970, since midnight, or a length. Only a duration has months.
struct Moment {
  Wide seconds = 0;
  i64 attoseconds = 0;  // below one second, and never negative
  Wide months = 0;
  bool zoned = false;
};

Moment moment_of(i64 count, const LogicalType& type);
// Nothing if the type has no such value, with the reason in `why`.
std::optional<i64> count_of(const Moment& moment, const LogicalType& type, Text& why);
// ISO 8601, the same for equal times of any unit. An instant is given in UTC.
std::string iso_text(const Moment& moment, const LogicalType& type);
std::optional<Moment> parse_iso(Text text, LogicalType::Family family);

// A number is digits * 10^exponent. The digits have no zero at either end, so zero has none.
struct Digits {
  bool negative = false;
  std::string digits;
  i64 exponent = 0;
};

std::optional<Digits> digits_of(Text text);

// The text of a number as the type stores it; nothing if it would change, or is no number.
std::optional<std::string> decimal_text(Text number, const LogicalType& type, Text& why);
// Text that sorts as the values of one decimal type do.
std::string decimal_order(Text number, const LogicalType& type);

// What to do to a leaf, inside any lists; or the fields of an object that have rules.
struct LeafRule {
  enum Action {
    PRINT,     // a time becomes ISO 8601
    CONVERT,   // a `source` value, text or a plain number becomes a `target` value, exactly
    MATCH,     // the same, but what does not convert stays as it is
    NUMBER,    // a decimal, or a float32 as it prints, becomes a JSON number
    ORDER,     // a decimal becomes its `decimal_order`
    TO_NAT,    // null becomes the least int64, which may not be there already
    FROM_NAT,  // and back
    ONLY_NULL  // refuses any value
  };

  std::string name;
  std::vector<LeafRule> children;
  std::string path;
  Action action = PRINT;
  LogicalType source, target;
  int rank = 0;  // the lists around the leaf; a null in place of one is no NaT
};

Convert convert_leaves(LeafRule root);

}  // namespace dscli
