// Evaluates an expression tree on one record at a time.
#pragma once

#include "expressions/operators.hpp"

namespace dscli {

enum Operation {
  CONSTANT,
  FIELD,
  MEMBER,
  INDEX,
  SLICE,
  MAKE_LIST,
  AND,
  OR,
  NOT,
  CHAIN,
  // The links of a chain of comparisons, each with its right side as the one operand.
  EQUAL,
  UNEQUAL,
  LESS,
  AT_MOST,
  GREATER,
  AT_LEAST,
  IN,
  NOT_IN,
  ADD,
  SUBTRACT,
  MULTIPLY,
  DIVIDE,
  FLOOR_DIVIDE,
  MODULO,
  POWER,
  NEGATIVE,
  POSITIVE,
  LEN,
  MIN,
  MAX,
  SUM,
  ABS,
  ANY,
  ALL,
  IS_NAN,
  EACH_IS_NAN,
  OPERATIONS,
};

constexpr const char* OPERATION_NAME[OPERATIONS] = {
    "constant", "field", "member", "index", "slice", "list", "and", "or",       "not",
    "chain",    "==",    "!=",     "<",     "<=",    ">",    ">=",  "in",       "not in",
    "+",        "-",     "*",      "/",     "//",    "%",    "**",  "negative", "positive",
    "len",      "min",   "max",    "sum",   "abs",   "any",  "all", "isnan",    "each isnan"};

struct Term {
  Operation operation = CONSTANT;
  std::string detail;  // a packed constant, or a path
  std::string source;  // as the user wrote it
  std::vector<Term> operands;

  bool has_its_operands() const {
    if (operation == CONSTANT || operation == FIELD || operation == MAKE_LIST) return true;
    if (operation == SLICE) return operands.size() == 4;
    for (size_t i = 1; operation == CHAIN && i < operands.size(); ++i)
      if (operands[i].operation < EQUAL || operands[i].operation > NOT_IN) return false;
    return !operands.empty();
  }

  // A term runs at most once per record, so its result can live here until the next one.
  const Value& evaluate(const Value& record) {
    try {
      result_ = compute(record);
    } catch (const Refusal& refusal) {
      explain(refusal, record);
    }
    return result_;
  }

 private:
  Value result_;
  Buffer scratch_;

  Value compute(const Value& record) {
    switch (operation) {
      case CONSTANT: return value_at(bytes_of(detail));
      case FIELD: return field_of(record);
      case AND:
      case OR:
        for (size_t i = 0; i + 1 < operands.size(); ++i)
          if (const Value& value = operands[i].evaluate(record);
              is_true(value) == (operation == OR))
            return value;
        return operands.back().evaluate(record);
      case CHAIN: {
        const Value* left = &operands[0].evaluate(record);
        for (size_t i = 1; i < operands.size(); ++i) {
          const Value* right = &operands[i].operands[0].evaluate(record);
          if (!holds(operands[i].operation, *left, *right)) return boolean(false);
          left = right;
        }
        return boolean(true);
      }
      default:
        for (Term& operand : operands) operand.evaluate(record);
        return operation == MAKE_LIST ? list_of_operands()
                                      : apply(operands[0].result_, operands.back().result_);
    }
  }

  Value apply(const Value& a, const Value& b) {
    switch (operation) {
      case MEMBER: return member_of(a);
      case INDEX: return index_into(a, b);
      case SLICE: return slice(a, operands[1].result_, operands[2].result_, b, scratch_);
      case NOT: return boolean(!is_true(a));
      case ADD: return plus(a, b, scratch_);
      case MULTIPLY: return product(a, b, scratch_);
      case ABS: return absolute(a, scratch_);
      case MIN:
      case MAX: return extreme();
      case ANY:
      case ALL: {
        const bool usual = operation == ALL;
        bool result = usual;
        iterate(a, [&](const Value& item) { return (result = is_true(item)) == usual; });
        return boolean(result);
      }
      case IS_NAN: return boolean(is_nan(a));
      case EACH_IS_NAN: {
        scratch_.clear();
        const size_t start = open_container(scratch_, LIST);
        mark_nans(a);
        close_container(scratch_, start, (scratch_.size() - start) / 2);
        return value_at(scratch_.data());
      }
      default: return packed_number(calculate(a, b), scratch_);
    }
  }

  Number calculate(const Value& a, const Value& b) const {
    if (operation == LEN) return Number::of(Wide(length_of(container(a))));
    if (operation == SUM) {
      Number total = Number::of(Wide(0));
      iterate(a, [&](const Value& item) { return total = add(total, require_number(item)), true; });
      return total;
    }
    const Number x = require_number(a), y = require_number(b);
    switch (operation) {
      case SUBTRACT: return subtract(x, y);
      case DIVIDE: return divide(x, y);
      case FLOOR_DIVIDE: return divide_whole(x, y).first;
      case MODULO: return divide_whole(x, y).second;
      case POWER: return power(x, y);
      case NEGATIVE: return negate(x);
      default: return x;
    }
  }

  static DSCLI_INLINE bool holds(Operation link, const Value& a, const Value& b) {
    if (link == EQUAL || link == UNEQUAL) return are_equal(a, b) == (link == EQUAL);
    if (link == IN || link == NOT_IN) return contains(b, a) == (link == IN);
    const Order order = order_values(a, b);
    if (order == SAME) return link == AT_MOST || link == AT_LEAST;
    return order == (link == LESS || link == AT_MOST ? BELOW : ABOVE);
  }

  Value extreme() const {
    std::optional<Value> best;
    auto consider = [&](const Value& item) {
      if (!best || order_values(item, *best) == (operation == MIN ? BELOW : ABOVE)) best = item;
      return true;
    };
    if (operands.size() == 1) iterate(operands[0].result_, consider);
    else
      for (const Term& operand : operands) consider(single(operand.result_));
    if (!best) refuse("the list is empty; test len() first");
    return *best;
  }

  void mark_nans(const Value& value) {
    if (!is_list(value.tag)) return write_fixed<u8>(scratch_, BOOL, is_nan(value));
    for (const Value& item : Items(value)) mark_nans(item);
  }

  Value list_of_operands() {
    scratch_.clear();
    const size_t start = open_container(scratch_, LIST);
    for (const Term& operand : operands) write_result(scratch_, single(operand.result_));
    close_container(scratch_, start, operands.size());
    return value_at(scratch_.data());
  }

  // The keys a/b and a/c of an Example together are the object `a`.
  DSCLI_INLINE Value field_of(const Value& record) {
    if (const auto found = find_field(record, detail, scratch_)) return *found;
    scratch_.clear();
    const size_t start = open_container(scratch_, OBJECT);
    size_t count = 0;
    for_each_field(record, [&](const Member& member) {
      if (!lies_under(member.key, detail)) return;
      write_key(scratch_, member.key.substr(detail.size() + 1));
      write_value(scratch_, member.value);
      ++count;
    });
    close_container(scratch_, start, count);
    return count ? value_at(scratch_.data()) : Value();
  }

  Value member_of(const Value& value) {
    if (value.tag != NUL && value.tag != LIST && !is_object(value.tag))
      refuse({shown(value), " has no fields"});
    scratch_.clear();
    return append_nested(value, detail, scratch_) ? value_at(scratch_.data()) : Value();
  }

  // The first field that this term reads, or the first of those that the record lacks.
  const Term* first_field(const Value& record, bool missing) {
    if (operation == FIELD) return !missing || field_of(record).tag == NUL ? this : nullptr;
    for (Term& operand : operands)
      if (const Term* found = operand.first_field(record, missing)) return found;
    return nullptr;
  }

  [[noreturn]] DSCLI_COLD void explain(const Refusal& refusal, const Value& record) {
    const std::string problem = concat({"in `", source, "`: ", refusal.cause});
    if (const Term* lacking = first_field(record, true))
      fail(CONFLICT,
           {problem, "; test `", lacking->source,
            " is not None` first, or give a value with --fill ", lacking->detail, "=VALUE"},
           lacking->detail);
    const Term* field = first_field(record, false);
    const bool advises = refusal.cause.find("; ") != std::string::npos;
    fail(CONFLICT, {problem, advises ? "" : "; inspect shows each field's type and range"},
         field ? Text(field->detail) : "");
  }
};

inline Convert evaluate_expression(Term term) {
  return [term](const Row& row, Buffer& out) mutable {
    write_result(out, term.evaluate(value_at(row.data)));
  };
}

inline void rows_where(const Batch& in, const Converter& decode, Term term, bool wanted,
                       Batch& out) {
  Converted decoded(decode.giving(Form::VALUES, in));
  out.form = in.form;
  for_each_row(in, out, [&](const Row& row) {
    if (is_true(term.evaluate(value_at(decoded(row).data))) == wanted) out.borrow(row);
  });
}

}  // namespace dscli
