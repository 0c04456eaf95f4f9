#include "bindings/python.hpp"
#include "expressions/term.hpp"

namespace dscli {

DSCLI_COLD void bind_expressions(nb::module_& m) {
  nb::class_<Term>(m, "Term",
                   "A node of an expression; `expressions/term.hpp` lists the operations.")
      .def(
          "__init__",
          [](Term* self, std::string operation, std::string source, std::vector<Term> operands,
             Text detail) {
            Term term;
            term.operation = Operation(index_of(operation, OPERATION_NAME, OPERATIONS));
            term.detail = term.operation == CONSTANT ? packed_value(detail) : std::string(detail);
            term.source = std::move(source);
            term.operands = std::move(operands);
            require(term.has_its_operands(), "the operation takes other operands");
            new (self) Term(std::move(term));
          },
          "operation"_a, "source"_a, "operands"_a = nb::tuple(), "detail"_a = nb::bytes(""));
  m.def("evaluator", converter(evaluate_expression), "term"_a);
  m.def(
      "rows_where",
      [](const Rows& rows, const Converter& decode, const Term& term, Flag wanted) {
        return make_rows(rows.form, nb::find(rows), [&](Batch& out) {
          rows_where(rows, decode.giving(Form::VALUES, rows), term, wanted, out);
        });
      },
      "rows"_a, "decode"_a, "term"_a, "wanted"_a,
      "A view of the rows for which the truth of the term is `wanted`.");
}

}  // namespace dscli
