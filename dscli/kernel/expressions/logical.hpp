// Times and decimals inside an expression. A record holds them as integers and text, so a field is
// lifted to values that know their type, and a result is lowered again. These tags go nowhere else.
#pragma once

#include "expressions/operators.hpp"
#include "value/logical.hpp"

namespace dscli {

enum Operation : int;

// The logical types inside a value, by their paths from it. Lists take no part in a path.
using Meanings = std::vector<std::pair<std::string, LogicalType>>;

Value lifted(const Value& value, const Meanings& meanings, Buffer& out);

// A time takes the unit that `meanings` gives it. Without one, it is its own count.
Value lowered(const Value& value, const Meanings& meanings, Buffer& out);

// As a record holds it: a count, or text.
Value stored(const Value& value);

// ISO 8601, or a decimal's own text.
std::string logical_text(const Value& value);

// A time's count, or the float64 nearest to a decimal.
Number logical_number(const Value& value);

bool is_duration(const Value& value);

// Each of these takes at least one logical value. A unary operator gets its operand twice.
std::optional<Order> logical_order(const Value& a, const Value& b);
Value logical_arithmetic(Operation operation, Value a, Value b, Buffer& out, const Limit& limit);

// A decimal's whole part, by `to_whole` for floats; and the decimal rounded to so many places.
Wide whole_decimal(const Value& value, double (*to_whole)(double));
Value rounded_decimal(const Value& value, int places, Buffer& out);

// Python's operator on plain numbers.
Number calculate(Operation operation, Number a, Number b);

}  // namespace dscli
