// Evaluates an expression tree on one record at a time.
#pragma once

#include <atomic>

#include "expressions/functions.hpp"
#include "expressions/logical.hpp"
#include "expressions/searches.hpp"

namespace dscli {

enum Operation : int {
  CONSTANT,
  FIELD,
  VARIABLE,
  MEMBER,
  INDEX,
  SLICE,
  MAKE_LIST,
  AND,
  OR,
  NOT,
  IF,  // a test, and two branches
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
  ABS,
  LEN,
  MIN,
  MAX,
  SUM,
  ANY,
  ALL,
  IS_NAN,
  EACH_IS_NAN,
  CALL,  // of a `Function`
  ONCE,  // its operand is the same for every record
  // These two hold a clause. A clause ends in the next one, or in the item that it makes.
  COMPREHENSION,
  GENERATOR,  // the same list, but a loop over it makes only the items that it reaches
  FOR,        // a target, and what to loop over
  WHEN,       // a test
  UNPACK,     // a target of several targets
  // A loose feature of one element, as its `Reading` says.
  CONTAINER,
  SCALAR,
  // A pattern, perhaps a replacement, and a text: expressions/searches.hpp.
  SEARCH,
  ASK,
  ATTEMPT,  // runs a generator for its questions, until it ends or fails
  // To and from the values of expressions/logical.hpp.
  LIFT,
  LOWER,
  OPERATIONS,
};

constexpr const char* OPERATION_NAME[OPERATIONS] = {"constant",
                                                    "field",
                                                    "variable",
                                                    "member",
                                                    "index",
                                                    "slice",
                                                    "list",
                                                    "and",
                                                    "or",
                                                    "not",
                                                    "if",
                                                    "chain",
                                                    "==",
                                                    "!=",
                                                    "<",
                                                    "<=",
                                                    ">",
                                                    ">=",
                                                    "in",
                                                    "not in",
                                                    "+",
                                                    "-",
                                                    "*",
                                                    "/",
                                                    "//",
                                                    "%",
                                                    "**",
                                                    "negative",
                                                    "positive",
                                                    "abs",
                                                    "len",
                                                    "min",
                                                    "max",
                                                    "sum",
                                                    "any",
                                                    "all",
                                                    "isnan",
                                                    "each isnan",
                                                    "call",
                                                    "once",
                                                    "comprehension",
                                                    "generator",
                                                    "for",
                                                    "when",
                                                    "unpack",
                                                    "container",
                                                    "scalar",
                                                    "search",
                                                    "ask",
                                                    "attempt",
                                                    "lift",
                                                    "lower"};

// What the first records showed of a loose feature. Python sets it before any row is evaluated,
// and all copies see that.
struct Reading {
  enum Kind { UNSEEN, ONE_VALUE, LISTS };
  std::shared_ptr<std::atomic<Kind>> kind;
};

// What the terms of an expression share.
struct Scope {
  Limit limit;
  Searches searches;
  Value record;
  std::vector<Value> variables;
  bool has_logical = false;
  u32 turns = 0;  // of all loops
};

// Nested loops can outlast a user's patience. The bindings define this, which throws after Ctrl-C.
void heed_interrupts();

struct Term {
  Operation operation = CONSTANT;
  std::string detail;  // a packed constant, a path, or a function's name
  std::string source;  // as the user wrote it
  std::vector<Term> operands;
  size_t slot = 0;  // of a variable
  Reading reading;
  Meanings meanings;
  std::vector<std::string> literals;  // of a search: every match holds one, if there are any

  bool has_its_operands() const;

  // Finds the functions, and makes room for the variables.
  void prepare(Scope& scope);

  // The result lives here until this term runs again, so a loop copies what it keeps.
  const Value& evaluate(Scope& scope);

 private:
  using Visit = std::function<bool(const Value&)>;

  Value result_;
  Buffer scratch_;
  Value (*function_)(const Call&) = nullptr;
  std::vector<Value> arguments_;

  Value compute(Scope& scope);
  Value apply(const Value& a, const Value& b, Scope& scope);
  Value compute_rare(Scope& scope);
  Value sum(Scope& scope);
  Value extreme() const;
  void mark_nans(const Value& value);
  Value field_of(const Value& record);
  Value member_of(const Value& value);
  Value as_container(const Value& value, const Limit& limit);
  Value search(Scope& scope);

  // These visit items for as long as `visit` returns true, and tell whether it always did.
  template <class Visitor> bool each_item(Scope& scope, Visitor visit);
  bool run_clause(Scope& scope, const Visit& visit);
  void bind(const Value& value, Scope& scope) const;

  const Term* first_field(const Value& record, bool missing);
  [[noreturn]] DSCLI_COLD void explain(const Refusal& refusal, const Value& record);
};

Convert evaluate_expression(Term term, size_t limit, Searches searches);

// Keeps the rows of `in` by what `decode` makes of the same rows of `tested`.
void rows_where(const Batch& tested, const Batch& in, const Converter& decode, Term term,
                bool wanted, size_t limit, Searches searches, Batch& out);

// Runs a term for the questions that it leaves in `searches`. Its faults wait for the evaluation.
void gather_questions(const Batch& values, Term term, size_t limit, Searches searches, Batch&);

}  // namespace dscli
