// The functions and methods that need only their arguments' values.
#pragma once

#include "expressions/operators.hpp"

namespace dscli {

// A method's first argument is its subject. The result may point into `out`, which starts empty, or
// into an argument.
struct Call {
  const std::vector<Value>& arguments;
  Buffer& out;
  const Limit& limit;

  bool has(size_t at) const { return at < arguments.size(); }
  Value operator[](size_t at) const { return has(at) ? arguments[at] : Value(); }
};

struct Function {
  Text name;
  Value (*run)(const Call&);
};

// In conversions.cpp, lists.cpp, sets.cpp and text.cpp.
extern const std::vector<Function> CONVERSIONS, LIST_FUNCTIONS, SET_FUNCTIONS, TEXT_METHODS;

Value to_str(const Call& call);
Value stable_hash(const Call& call);

std::vector<Value> items_of(const Value& value);
Value list_of(const std::vector<Value>& items, const Call& call);

// The subject of a text method, or an argument that must be text.
Value require_text(const Value& value);

// Lists have methods of these names too.
Value count_in_text(const Call& call);
Value index_in_text(const Call& call);

// The positions that the arguments from `first` on mark, as in x[start:end]. Only the end is
// held to `length`, so a start beyond it leaves not even an empty range.
std::pair<Wide, Wide> range_argument(const Call& call, size_t first, size_t length);

}  // namespace dscli
