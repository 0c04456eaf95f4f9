#include "expressions/term.hpp"

#include "rows/block.hpp"
#include "value/paths.hpp"

namespace dscli {

bool Term::has_its_operands() const {
  const size_t count = operands.size();
  auto is_target = [](const Term& term) {
    return term.operation == VARIABLE || term.operation == UNPACK;
  };
  auto is_link = [](const Term& term) {
    return term.operation >= EQUAL && term.operation <= NOT_IN;
  };
  switch (operation) {
    case CONSTANT:
    case FIELD:
    case VARIABLE:
    case MAKE_LIST:
    case CALL: return true;
    case SLICE: return count == 4;
    case IF: return count == 3;
    case FOR: return count == 3 && is_target(operands[0]);
    case WHEN: return count == 2;
    case UNPACK: return std::all_of(operands.begin(), operands.end(), is_target);
    case CHAIN: return count && std::all_of(operands.begin() + 1, operands.end(), is_link);
    case CONTAINER:
    case SCALAR: return count && reading.kind;
    default: return count;
  }
}

void Term::prepare(Scope& scope) {
  for (Term& operand : operands) operand.prepare(scope);
  if (slot >= scope.variables.size()) scope.variables.resize(slot + 1);
  scope.has_logical |= operation == LIFT;
  if (operation != CALL) return;
  for (const auto* table : {&CONVERSIONS, &LIST_FUNCTIONS, &SET_FUNCTIONS, &TEXT_METHODS})
    for (const Function& function : *table)
      if (function.name == detail) function_ = function.run;
  require(function_, "there is no such function");
}

Number calculate(Operation operation, Number a, Number b) {
  switch (operation) {
    case ADD: return add(a, b);
    case SUBTRACT: return subtract(a, b);
    case MULTIPLY: return multiply(a, b);
    case DIVIDE: return divide(a, b);
    case FLOOR_DIVIDE: return divide_whole(a, b).first;
    case MODULO: return divide_whole(a, b).second;
    case POWER: return power(a, b);
    case NEGATIVE: return negate(a);
    case ABS: return magnitude(a);
    default: return a;
  }
}

static DSCLI_INLINE bool holds(Operation link, const Value& a, const Value& b) {
  if (a.tag == I64 && b.tag == I64 && link != IN && link != NOT_IN) {
    const i64 x = load<i64>(a.data), y = load<i64>(b.data);
    const bool if_below = link == LESS || link == AT_MOST || link == UNEQUAL;
    const bool if_same = link == EQUAL || link == AT_MOST || link == AT_LEAST;
    const bool if_above = !(link == LESS || link == AT_MOST || link == EQUAL);
    return ((x < y) & if_below) | ((x == y) & if_same) | ((x > y) & if_above);
  }
  if (link == EQUAL || link == UNEQUAL) return are_equal(a, b) == (link == EQUAL);
  if (link == IN || link == NOT_IN) return contains(b, a) == (link == IN);
  const Order order = order_values(a, b);
  if (order == SAME) return link == AT_MOST || link == AT_LEAST;
  return order == (link == LESS || link == AT_MOST ? BELOW : ABOVE);
}

template <class Visitor> bool Term::each_item(Scope& scope, Visitor visit) {
  if (operation == GENERATOR) return operands[0].run_clause(scope, std::ref(visit));
  bool goes_on = true;
  iterate(evaluate(scope), [&](const Value& item) { return goes_on = visit(item); });
  return goes_on;
}

bool Term::run_clause(Scope& scope, const Visit& visit) {
  if (operation == WHEN)
    return !is_true(operands[0].evaluate(scope)) || operands[1].run_clause(scope, visit);
  if (operation != FOR) return visit(evaluate(scope));
  return operands[1].each_item(scope, [&](const Value& item) {
    if (++scope.turns % (1 << 20) == 0) heed_interrupts();
    operands[0].bind(item, scope);
    return operands[2].run_clause(scope, visit);
  });
}

void Term::bind(const Value& value, Scope& scope) const {
  if (operation == VARIABLE) return void(scope.variables[slot] = value);
  if (length_of(value) != operands.size())
    refuse({"cannot unpack ", shown(value), " into ", operands.size(), " names"});
  const Term* target = operands.data();
  iterate(value, [&](const Value& item) { return target++->bind(item, scope), true; });
}

DSCLI_INLINE Value Term::apply(const Value& a, const Value& b, Scope& scope) {
  switch (operation) {
    case MEMBER: return member_of(a);
    case INDEX: return index_into(a, b);
    case SLICE: return slice(a, operands[1].result_, operands[2].result_, b, scratch_);
    case NOT: return boolean(!is_true(a));
    case ADD: return plus(a, b, scratch_, scope.limit);
    case MULTIPLY: return product(a, b, scratch_, scope.limit);
    case ABS: return absolute(a, scratch_);
    case LEN: return packed_number(Number::of(Wide(length_of(container(a)))), scratch_);
    case MIN:
    case MAX: return extreme();
    case IS_NAN: return boolean(is_nan(a));
    case EACH_IS_NAN: {
      scratch_.clear();
      const size_t start = open_container(scratch_, LIST);
      mark_nans(a);
      close_container(scratch_, start, (scratch_.size() - start) / 2);
      return value_at(scratch_.data());
    }
    default: {
      const Number x = require_number(a);
      return packed_number(calculate(operation, x, require_number(b)), scratch_);
    }
  }
}

DSCLI_INLINE Value Term::compute(Scope& scope) {
  switch (operation) {
    case CONSTANT: return value_at(bytes_of(detail));
    case FIELD: return field_of(scope.record);
    case VARIABLE: return scope.variables[slot];
    case AND:
    case OR:
      for (size_t i = 0; i + 1 < operands.size(); ++i)
        if (const Value& value = operands[i].evaluate(scope); is_true(value) == (operation == OR))
          return value;
      return operands.back().evaluate(scope);
    case IF: return operands[is_true(operands[0].evaluate(scope)) ? 1 : 2].evaluate(scope);
    case CHAIN: {
      const Value* left = &operands[0].evaluate(scope);
      for (size_t i = 1; i < operands.size(); ++i) {
        const Value* right = &operands[i].operands[0].evaluate(scope);
        if (!holds(operands[i].operation, *left, *right)) return boolean(false);
        left = right;
      }
      return boolean(true);
    }
    case CONTAINER: {
      const Value& value = operands[0].evaluate(scope);
      return value.feature && value.tag == LIST ? as_container(value, scope.limit) : value;
    }
    case SUM: return sum(scope);
    case ANY:
    case ALL: {
      const bool usual = operation == ALL;
      return boolean(usual == operands[0].each_item(scope, [&](const Value& item) {
        return is_true(item) == usual;
      }));
    }
    default:
      if (operation == MAKE_LIST || operation >= CALL) return compute_rare(scope);
      for (Term& operand : operands) operand.evaluate(scope);
      Value &a = operands[0].result_, &b = operands.back().result_;
      if (scope.has_logical && (is_logical(single(a).tag) || is_logical(single(b).tag))) {
        if (operation >= ADD && operation <= ABS &&
            (operation != ADD || is_list(single(a).tag) == is_list(single(b).tag)))
          return logical_arithmetic(operation, single(a), single(b), scratch_, scope.limit);
        if (operation == LEN || operation == INDEX || operation == SLICE) a = stored(a);
      }
      return apply(a, b, scope);
  }
}

const Value& Term::evaluate(Scope& scope) {
  try {
    result_ = compute(scope);
  } catch (const Refusal& refusal) {
    explain(refusal, scope.record);
  }
  return result_;
}

Value Term::compute_rare(Scope& scope) {
  switch (operation) {
    case MAKE_LIST: {
      ListBuilder list(scratch_, scope.limit);
      for (Term& operand : operands) list.add(single(operand.evaluate(scope)));
      return list.finish();
    }
    case CALL:
      arguments_.clear();
      for (Term& operand : operands) arguments_.push_back(operand.evaluate(scope));
      scratch_.clear();
      scratch_.room(1);
      return function_({arguments_, scratch_, scope.limit});
    case ONCE:
      if (!scratch_.size()) write_result(scratch_, operands[0].evaluate(scope));
      return value_at(scratch_.data());
    case COMPREHENSION:
    case GENERATOR: {
      ListBuilder list(scratch_, scope.limit);
      operands[0].run_clause(scope, [&](const Value& item) { return list.add(item), true; });
      return list.finish();
    }
    case SCALAR: {
      const Value& value = operands[0].evaluate(scope);
      return *reading.kind == Reading::LISTS ? value : single(value);
    }
    case SEARCH:
    case ASK: return search(scope);
    case ATTEMPT: try { operands[0].each_item(scope, [](const Value&) { return true; });
      } catch (const Refusal&) {
      } catch (const Fault&) {
      }
      return {};
    case LIFT: return lifted(operands[0].evaluate(scope), meanings, scratch_);
    case LOWER: return lowered(operands[0].evaluate(scope), meanings, scratch_);
    default: throw std::invalid_argument("a clause stands outside a comprehension");
  }
}

Value Term::sum(Scope& scope) {
  if (!scope.has_logical) {
    Number total = Number::of(Wide(0));
    operands[0].each_item(
        scope, [&](const Value& item) { return total = add(total, require_number(item)), true; });
    return packed_number(total, scratch_);
  }
  Value total = packed_number(Number::of(Wide(0)), scratch_);
  Buffer next;
  bool is_first = true;
  operands[0].each_item(scope, [&](const Value& whole) {
    const Value item = single(whole);
    next.clear();
    if (std::exchange(is_first, false) && is_duration(item)) write_value(next, item);
    else if (!is_text(item.tag) && (is_logical(total.tag) || is_logical(item.tag)))
      logical_arithmetic(ADD, total, item, next, scope.limit);
    else packed_number(add(require_number(total), require_number(item)), next);
    scratch_.swap(next);
    return total = value_at(scratch_.data()), true;
  });
  return total;
}

Value Term::extreme() const {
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

void Term::mark_nans(const Value& value) {
  if (!is_list(value.tag)) return write_fixed<u8>(scratch_, BOOL, is_nan(value));
  for (const Value& item : Items(value)) mark_nans(item);
}

// A feature of text, as `len` and `in` are to see it.
Value Term::as_container(const Value& value, const Limit& limit) {
  const Reading::Kind kind = *reading.kind;
  if (value.count == 1 && kind == Reading::LISTS) {
    ListBuilder list(scratch_, limit);
    list.add(first_item(value));
    return list.finish();
  }
  if (value.count == 1 || kind == Reading::LISTS) return value;
  if (value.count ? !is_text(Items(value).next().tag) : kind == Reading::UNSEEN) return value;
  fail(CONFLICT,
       {"in `", source, "`: it is a list of ", value.count,
        " here, but counts as one text, since it was no list in the first 1,000 records; "
        "to read it as a list throughout, add --cast '",
        detail, "=string[-1]'"},
       detail);
}

// As Python's findall: each match, or its one group, or the list of its groups.
static Value marked_matches(Text marked, bool is_bytes, Tag tag, Buffer& out, const Limit& limit) {
  const size_t size = is_bytes ? marked.size() / 2 : marked.size();
  ListBuilder matches(out, limit);
  Buffer scratch;
  std::optional<ListBuilder> groups;
  for (size_t at = 0, from = 0; at < size; ++at) {
    const u8 mark = marked[at];
    if (mark < MATCH_STARTS || (is_bytes && marked[size + at])) continue;
    const Text part = marked.substr(from, at - from);
    from = at + 1;
    if (mark == MATCH_STARTS) continue;
    const Value group = text_view(tag == STRING && is_utf8(part) ? STRING : BYTES, part);
    if (mark == NEXT_GROUP && !groups) groups.emplace(scratch, limit);
    if (groups) groups->add(group);
    if (mark == MATCH_ENDS) matches.add(groups ? groups->finish() : group), groups.reset();
  }
  return matches.finish();
}

Value Term::search(Scope& scope) {
  require(bool(scope.searches.all), "a search needs its answers");
  for (Term& operand : operands) operand.evaluate(scope);
  const bool replaces = operands.size() == 3, finds_all = detail == "findall";
  Search::Key key(require_text(operands[0].result_).text(), std::nullopt, false);
  if (replaces) std::get<1>(key) = require_text(operands[1].result_).text();
  if (finds_all) std::get<1>(key) = MARK_MATCHES;
  const Value text = require_text(operands.back().result_);
  std::get<2>(key) = text.tag == BYTES || !is_utf8(std::get<0>(key));
  auto occurs = [&](Text literal) { return find_text(text.text(), literal) != Text::npos; };
  if (!std::get<2>(key) && !literals.empty() &&
      std::none_of(literals.begin(), literals.end(), occurs))
    return replaces    ? text
           : finds_all ? marked_matches({}, false, text.tag, scratch_, scope.limit)
                       : boolean(false);
  if (operation == ASK) {
    (*scope.searches.all)[key].texts.add(text.text());
    return {};
  }
  const Search& search = scope.searches.all->at(key);
  if (!search.error.empty()) refuse({search.error});
  const Search::Answer& answer = search.found.at(search.texts.find(text.text()));
  if (finds_all)
    return marked_matches(answer.text, std::get<2>(key), text.tag, scratch_, scope.limit);
  if (!replaces) return boolean(answer.holds);
  if (!answer.holds) scope.limit.refuse();
  return text_view(text.tag == STRING && is_utf8(answer.text) ? STRING : BYTES, answer.text);
}

// The keys a/b and a/c of an Example together are the object `a`.
DSCLI_INLINE Value Term::field_of(const Value& record) {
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

Value Term::member_of(const Value& value) {
  if (value.tag != NUL && value.tag != LIST && !is_object(value.tag))
    refuse({shown(value), " has no fields"});
  scratch_.clear();
  return append_nested(value, detail, scratch_) ? value_at(scratch_.data()) : Value();
}

// The first field that this term reads, or the first of those that the record lacks.
const Term* Term::first_field(const Value& record, bool missing) {
  if (operation == FIELD) return !missing || field_of(record).tag == NUL ? this : nullptr;
  for (Term& operand : operands)
    if (const Term* found = operand.first_field(record, missing)) return found;
  return nullptr;
}

void Term::explain(const Refusal& refusal, const Value& record) {
  const std::string problem = concat({"in `", source, "`: ", refusal.cause});
  if (const Term* lacking = first_field(record, true))
    fail(CONFLICT,
         {problem, "; test `", lacking->source, " is not None` first, or give a value with --fill ",
          lacking->detail, "=VALUE"},
         lacking->detail);
  const Term* field = first_field(record, false);
  const bool advises = refusal.cause.find("; ") != std::string::npos;
  fail(CONFLICT, {problem, advises ? "" : "; inspect shows each field's type and range"},
       field ? Text(field->detail) : "");
}

namespace {

class Evaluator {
 public:
  Evaluator(Term term, size_t limit, Searches searches)
      : term_(std::move(term)), scope_{{limit}, std::move(searches)} {
    term_.prepare(scope_);
  }

  DSCLI_INLINE const Value& operator()(const Row& row) {
    scope_.record = value_at(row.data);
    scope_.limit.record = row.size;
    return term_.evaluate(scope_);
  }

 private:
  Term term_;
  Scope scope_;
};

// The commonest test, of a field's number against a constant one, without the walk over terms.
class Comparison {
 public:
  explicit Comparison(const Term& term) {
    if (term.operation != CHAIN || term.operands.size() != 2) return;
    const Term &left = term.operands[0], &link = term.operands[1], &right = link.operands[0];
    if (left.operation != FIELD || right.operation != CONSTANT) return;
    if (link.operation == IN || link.operation == NOT_IN) return;
    key_ = left.detail, link_ = link.operation, constant_ = value_at(bytes_of(right.detail));
  }

  DSCLI_INLINE bool decides(const Row& row, bool& passes) const {
    const Value record = value_at(row.data);
    if (!is_real(constant_.tag) || !is_object(record.tag)) return false;
    for (const Member& member : Members(record)) {
      if (!same_text(member.key, key_)) continue;
      const Value number = unwrapped(member.value);
      return is_real(number.tag) && (passes = holds(link_, number, constant_), true);
    }
    return false;
  }

 private:
  Text key_;
  Operation link_ = EQUAL;
  Value constant_;
};

}  // namespace

Convert evaluate_expression(Term term, size_t limit, Searches searches) {
  return [evaluate = Evaluator(term, limit, searches)](const Row& row, Buffer& out) mutable {
    write_result(out, evaluate(row));
  };
}

void rows_where(const Batch& tested, const Batch& in, const Converter& decode, Term term,
                bool wanted, size_t limit, Searches searches, Batch& out) {
  require(tested.rows.size() == in.rows.size(), "the batches differ in length");
  Converted decoded(decode.giving(Form::VALUES, tested));
  Evaluator evaluate(term, limit, searches);
  const Comparison comparison(term);
  out.form = in.form;
  out.rows.resize(in.rows.size());
  size_t kept = 0;
  for_each_row(tested, out, [&](const Row& row) {
    const Row record = decoded(row);
    bool passes;
    if (!comparison.decides(record, passes)) passes = is_true(evaluate(record));
    out.rows[kept] = in.rows[&row - tested.rows.data()];
    kept += passes == wanted;  // unpredictable, so it must not be a branch
  });
  out.rows.resize(kept);
  if (kept < in.rows.size() / 2) out.rows.shrink_to_fit();
}

void gather_questions(const Batch& values, Term term, size_t limit, Searches searches, Batch&) {
  Evaluator evaluate(term, limit, searches);
  for (const Row& row : values.as(Form::VALUES).rows) {
    try {
      evaluate(row);
    } catch (const Fault&) {
    }
  }
}

}  // namespace dscli
