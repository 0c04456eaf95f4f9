// Expressions, and what they need of Python: RE2's answers, and what it knows of characters.
#include "bindings/python.hpp"
#include "expressions/limits.hpp"
#include "expressions/term.hpp"
#include "expressions/unicode.hpp"

namespace dscli {
namespace {

void make_term(Term* self, std::string operation, std::string source, std::vector<Term> operands,
               Text detail, u16 slot, const Reading* reading, Meanings meanings,
               std::vector<Text> literals) {
  Term term;
  term.operation = Operation(index_of(operation, OPERATION_NAME, OPERATIONS));
  term.detail = term.operation == CONSTANT ? packed_value(detail) : std::string(detail);
  term.source = std::move(source);
  term.operands = std::move(operands);
  term.slot = slot;
  if (reading) term.reading = *reading;
  term.meanings = std::move(meanings);
  term.literals.assign(literals.begin(), literals.end());
  require(term.has_its_operands(), "the operation takes other operands");
  new (self) Term(std::move(term));
}

Convert limited(const Converter& edit, std::string path, size_t limit, bool may_deepen) {
  Form(Form::VALUES).require(edit.takes);
  return within_limits(edit.giving(Form::VALUES), path, limit, may_deepen);
}

// The pattern, the replacement, whether the texts are bytes, the texts as the offsets and the data
// of an Arrow array, and the size of the longest.
using Question = nb::typed<nb::tuple, Text, std::optional<Text>, bool, Text, Text, int>;

List<Question> questions(const Searches& searches) {
  List<Question> all;
  for (const auto& [key, search] : *searches.all) {
    const size_t first = search.found.size();
    if (first == search.texts.size()) continue;
    Buffer offsets;
    size_t longest = 0, size = 0;
    offsets.put(i64(0));
    for (size_t at = first; at < search.texts.size(); ++at) {
      offsets.put(i64(size += search.texts.key(at).size()));
      longest = std::max(longest, search.texts.key(at).size());
    }
    const Text data(size ? search.texts.key(first).data() : "", size);  // they lie end to end
    const auto& [pattern, replacement, is_bytes] = key;
    all.append(nb::make_tuple(Text(pattern), std::optional<Text>(replacement), is_bytes,
                              offsets.text(), data, longest));
  }
  return all;
}

Search& asked(Searches& searches, Text pattern, std::optional<Text> replacement, bool is_bytes) {
  return searches.all->at(
      {std::string(pattern), std::optional<std::string>(replacement), is_bytes});
}

void answer(Searches& searches, Text pattern, std::optional<Text> replacement, Flag is_bytes,
            Borrowed holds, Borrowed offsets, Borrowed data) {
  Search& search = asked(searches, pattern, replacement, is_bytes);
  const size_t count = search.texts.size() - search.found.size();
  require(holds.size >= count && (!replacement || offsets.size / 8 > count),
          "there are too few answers");
  for (size_t at = 0; at < count; ++at) {
    search.found.emplace_back().holds = holds.data[at];
    if (!replacement) continue;
    const size_t from = load<u64>(offsets.data + 8 * at), to = load<u64>(offsets.data + 8 * at + 8);
    search.found.back().text = text_of(data.data, data.size).substr(from, to - from);
  }
}

void reject(Searches& searches, Text pattern, std::optional<Text> replacement, Flag is_bytes,
            std::string error) {
  Search& search = asked(searches, pattern, replacement, is_bytes);
  search.found.resize(search.texts.size());
  search.error = std::move(error);
}

std::vector<u32> mapped(const std::vector<u32>& points, const char* method) {
  const nb::object text = owned(PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, points.data(),
                                                          points.size())),
                   result = call(attribute(text, method));
  std::vector<u32> found(PyUnicode_GetLength(result.ptr()));
  PyUnicode_AsUCS4(result.ptr(), found.data(), found.size(), 0);
  return found;
}

}  // namespace

DSCLI_COLD void heed_interrupts() {
  const GilScope held(true);
  if (enter_python(PyErr_CheckSignals)) throw nb::python_error();
}

DSCLI_COLD void describe_characters(u32 first, CharacterBlock& block) {
  const GilScope held(true);
  for (u32 point = first; point < first + BLOCK_SIZE; ++point) {
    Character& known = block[point - first];
    for (auto [method, to] : {std::pair("lower", known.lower), std::pair("upper", known.upper)}) {
      std::vector<u32> points = mapped({point}, method);
      points.resize(3);
      std::copy(points.begin(), points.end(), to);
    }
    // Python shows a character's casing only by what it does to a sigma that follows.
    known.casing = mapped({point, SIGMA}, "lower").back() == FINAL_SIGMA ? Character::CASED
                   : mapped({'a', point, SIGMA}, "lower").back() == FINAL_SIGMA
                       ? Character::IGNORED
                       : Character::UNCASED;
    known.digit = int8_t(Py_UNICODE_TODECIMAL(point));
    known.is_space = Py_UNICODE_ISSPACE(point);
    known.is_printable = Py_UNICODE_ISPRINTABLE(point);
    known.is_alpha = Py_UNICODE_ISALPHA(point);
    known.is_digit = Py_UNICODE_ISDIGIT(point);
    known.is_alnum = Py_UNICODE_ISALNUM(point);
    known.is_lower = Py_UNICODE_ISLOWER(point);
    known.is_upper = Py_UNICODE_ISUPPER(point);
    known.is_title = Py_UNICODE_ISTITLE(point);
  }
}

DSCLI_COLD void bind_expressions(nb::module_& m) {
  nb::class_<Reading>(m, "Reading", "Whether a loose feature is one value or a list.")
      .def("__init__",
           [](Reading* self) {
             new (self) Reading{std::make_shared<std::atomic<Reading::Kind>>(Reading::UNSEEN)};
           })
      .def(
          "decide",
          [](Reading& self, Flag is_list) {
            *self.kind = is_list ? Reading::LISTS : Reading::ONE_VALUE;
          },
          "is_list"_a);
  nb::class_<Term>(m, "Term",
                   "A node of an expression; `expressions/term.hpp` lists the operations.")
      .def("__init__", make_term, "operation"_a, "source"_a, "operands"_a = nb::tuple(),
           "detail"_a = nb::bytes(""), "slot"_a = 0, "reading"_a = nb::none(),
           "meanings"_a = nb::tuple(), "literals"_a = nb::tuple());
  nb::class_<Searches>(m, "Searches", "`expressions/searches.hpp` explains this.")
      .def("__init__",
           [](Searches* self) {
             new (self) Searches{std::make_shared<std::map<Search::Key, Search>>()};
           })
      .def("questions", questions)
      .def("answer", answer, "pattern"_a, "replacement"_a, "is_bytes"_a, "holds"_a, "offsets"_a,
           "data"_a,
           "`holds` has a byte for each text. The replaced texts come as the questions' texts did.")
      .def("reject", reject, "pattern"_a, "replacement"_a, "is_bytes"_a, "error"_a);
  m.def("evaluator", converter(evaluate_expression), "term"_a, "limit"_a = INT32_MAX,
        "searches"_a = Searches());
  m.def("rows_where", filling<BORROWED_ROWS>(rows_where), "tested"_a, "rows"_a, "decode"_a,
        "term"_a, "wanted"_a, "limit"_a, "searches"_a,
        "A view of the rows for which the truth of the term, on those of `tested`, is `wanted`.");
  m.def("gather_questions", filling<NO_ROWS>(gather_questions), "values"_a, "term"_a, "limit"_a,
        "searches"_a);
  m.def("within_limits", converter(limited), "edit"_a, "path"_a, "limit"_a, "may_deepen"_a);
}

}  // namespace dscli
