#include "arrays/arrow.hpp"
#include "arrays/numpy.hpp"
#include "bindings/python.hpp"

namespace dscli {
namespace {

List<std::tuple<int, Text, Text, Text>> to_columns(const Rows& values, NodePtr type) {
  ColumnBuilder builder(type);
  without_gil([&] { builder.add_rows(values.as(Form::VALUES)); });
  nb::list columns;
  for (const Column& column : builder.columns)
    columns.append(nb::make_tuple(column.length, column.nulls ? column.valid.text() : "",
                                  column.offsets.text(), column.data.text()));
  return columns;
}

Rows from_columns(List<std::tuple<Borrowed, Borrowed, Borrowed>> columns, NodePtr type, u64 count,
                  u32 source, u64 first_index) {
  std::vector<Borrowed> held;
  auto view = [&](nb::object buffer) {
    const Borrowed& bytes = held.emplace_back(nb::cast<Borrowed>(buffer));
    return text_of(bytes.data, bytes.size);
  };
  std::vector<ColumnView> views;
  for (nb::handle column : columns)
    views.push_back({view(column[0]), view(column[1]), view(column[2])});
  return make_rows(Form::VALUES, [&](Batch& out) {
    ColumnReader(type, views).read(count, source, first_index, out);
  });
}

}  // namespace

DSCLI_COLD void bind_arrays(nb::module_& m) {
  m.def("decode_numpy", converter(decode_numpy_rows, Form::BYTES), "type"_a);
  m.def("encode_numpy", converter(encode_numpy_rows, Form::VALUES, Form::BYTES), "type"_a);
  m.def("to_columns", to_columns, "values"_a, "type"_a,
        "Length, validity (a byte each; empty without nulls), offsets and data, parents first.");
  m.def("from_columns", from_columns, "columns"_a, "type"_a, "count"_a, "source"_a,
        "first_index"_a);
}

}  // namespace dscli
