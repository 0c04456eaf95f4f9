
#include "bindings/arrays.hpp"

namespace dscli {
namespace {

// Lends bytes to a memoryview without copying them.
struct Bytes {
  Buffer own;
  nb::object lender;
  Text text;
};

int lend_bytes(PyObject* self, Py_buffer* view, int flags) {
  const Text text = nb::inst_ptr<Bytes>(self)->text;
  return PyBuffer_FillInfo(view, self, const_cast<char*>(text.data()), text.size(), 1, flags);
}

template <auto WRITE> nb::memoryview view_of(const Rows& rows) {
  Buffer buffer;
  without_gil([&] { WRITE(rows, buffer); });
  return as_view(std::move(buffer));
}

nb::memoryview joined(const Rows& rows) {
  if (!rows.bytes || !without_gil([&] { return is_contiguous(rows); }))
    return view_of<append_bytes>(rows);
  return nb::memoryview(
      nb::cast(Bytes{{}, nb::find(rows), text_of(rows.rows[0].data, rows.bytes)}));
}

Object<Rows> sliced(const Rows& rows, nb::slice where) {
  const auto [start, stop, step, count] = where.compute(rows.rows.size());
  require(step > 0, "the step must be positive");
  if (count == rows.rows.size()) return nb::find(rows);
  // A slice of a slice borrows from the first owner, so that no chain of slices builds up.
  Rows out(rows.form, rows.data.capacity() ? nb::find(rows) : rows.lenders);
  borrow_rows(rows, start, stop, step, out);
  out.finish();
  return nb::cast(std::move(out));
}

// A few rows take less time to copy than the GIL takes to come back.
Rows copied(const Rows& rows) {
  if (rows.bytes + sizeof(Row) * rows.rows.size() > 1 << 12)
    return make_rows(rows.form, [&](Batch& out) { copy_rows(rows, out); });
  Rows out(rows.form, {});
  copy_rows(rows, out);
  out.finish();
  return out;
}

Object<Rows> join_rows(nb::typed<nb::iterable, Rows> batches) {
  const nb::object kept = python(PySequence_Tuple, batches.ptr());
  std::vector<const Rows*> all;
  Form form;
  size_t count = 0;
  for (nb::handle batch : kept) {
    all.push_back(&rows_in(batch));
    form.join(all.back()->form);
    count += all.back()->rows.size();
  }
  if (all.size() == 1) return nb::find(*all[0]);
  return nb::cast(make_rows(form, kept, [&](Batch& out) {
    out.rows.reserve(count);
    for (const Rows* rows : all) borrow_rows(*rows, 0, rows->rows.size(), 1, out);
  }));
}

Rows rows_from_list(nb::typed<nb::iterable, Text> items, u32 source, u64 index) {
  Rows out(Form::BYTES, python(PySequence_Tuple, items.ptr()));
  for (nb::handle item : out.lenders) {
    if (!PyBytes_Check(item.ptr())) throw nb::type_error("expected bytes");
    const Text text = nb::cast<Text>(item);
    out.borrow(make_row(bytes_of(text), checked_size(text.size()), source, index++, 0));
  }
  out.finish();
  return out;
}

void rows_from_fixed(Chunk bytes, u32 width, u64 count, u32 source, u64 index, u64 position,
                     Batch& out) {
  require(!width || count <= bytes.size / width, "the rows overrun the buffer");
  out.form = Form::BYTES;
  out.rows.reserve(count);
  for (u64 i = 0; i < count; ++i)
    out.borrow(make_row(bytes.data + i * width, width, source, index + i, position + i * width));
}

Rows rows_from_offsets(Borrowed bytes, Borrowed offsets, u32 source, u64 index) {
  return make_rows(Form::BYTES, bytes.view, [&](Batch& out) {
    for (size_t at = 0; at + 16 <= offsets.size; at += 8) {
      const u64 start = load<u64>(offsets.data + at), stop = load<u64>(offsets.data + at + 8);
      require(start <= stop && stop <= bytes.size && !((stop - start) >> 32),
              "the offsets overrun the buffer");
      out.borrow(make_row(bytes.data + start, stop - start, source, index++, 0));
    }
  });
}

void write_offsets(const Batch& in, Buffer& out) {
  i64 offset = 0;
  out.put(offset);
  for (const Row& row : in.rows) out.put(offset += row.size);
}

std::map<u64, u64> count_by_source(const Batch& in) {
  std::map<u64, u64> counts;
  for (const Row& row : in.rows) ++counts[row.source];
  return counts;
}

Rows with_sources(const Rows& rows, const std::map<u64, u64>& numbers) {
  return make_rows(rows.form, nb::find(rows), [&](Batch& out) {
    out.rows = rows.rows;
    for (Row& row : out.rows) row.source = numbers.at(row.source);
  });
}

Rows rows_without(const Rows& rows, const Rows& kept) {
  return make_rows(rows.form, nb::find(rows), [&](Batch& out) {
    auto next = kept.rows.begin();
    for (const Row& row : rows.rows)
      if (next != kept.rows.end() && next->source == row.source &&
          next->origin.index == row.origin.index && next->text() == row.text())
        ++next;
      else out.borrow(row);
    require(next == kept.rows.end(), "the kept rows are not among the others");
  });
}

Rows join_across(std::vector<Object<Rows>> inputs) {
  const auto batches = equally_long(inputs, Form::BYTES);
  return make_rows(Form::BYTES, [&](Batch& out) { join_rows_across(batches, out); });
}

Object<Rows> converted(const Converter& self, const Rows& rows) {
  if (!self.convert) return nb::find(rows);
  return nb::cast(
      make_rows(self.applied_to(rows), [&](Batch& out) { convert_rows(self.convert, rows, out); }));
}

Object<Converter> then(const Converter& first, const Converter& second) {
  if (!first.convert || !second.convert) return nb::find(first.convert ? first : second);
  first.gives.require(second.takes);
  return nb::cast(Converter{first.takes, second.gives, chain(first.convert, second.convert)});
}

}  // namespace

nb::memoryview as_view(Buffer&& buffer) {
  const Text text = buffer.size() ? buffer.text() : "";
  return nb::memoryview(nb::cast(Bytes{std::move(buffer), {}, text}));
}

DSCLI_COLD void bind_rows(nb::module_& m) {
  static const PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(lend_bytes)}, {}};
  nb::class_<Bytes>(m, "_Bytes", nb::type_slots(slots));

  nb::class_<Rows>(m, "Rows",
                   "An immutable batch of byte strings, each of which knows where it came from.")
      .def("__len__", [](const Rows& rows) { return rows.rows.size(); })
      .def("__getitem__", sliced, "where"_a, "A view, which keeps the whole batch alive.")
      .def_prop_ro(
          "form", [](const Rows& rows) { return rows.form.name(); },
          "What the rows hold, such as `keyed values`.")
      .def_prop_ro("nbytes", [](const Rows& rows) { return rows.bytes; })
      .def_prop_ro(
          "footprint", [](const Rows& rows) { return rows.bytes + rows.rows.size() * sizeof(Row); },
          "The rows' bytes and their bookkeeping.")
      .def("of_part", filling<BORROWED_ROWS>(borrow_part), "part"_a)
      .def("copy", copied)
      .def("count_within", count_within, "limit"_a, "overhead"_a = 0,
           "How many leading rows fit in `limit` bytes, each counted `overhead` larger.")
      .def(
          "origin", [](const Rows& rows, size_t position) { return rows.rows.at(position); },
          "position"_a)
      .def("count_by_source", count_by_source, Released())
      .def("to_list",
           [](const Rows& rows) {
             List<Text> items;
             for (const Row& row : rows.rows) items.append(row.text());
             return items;
           })
      .def("joined", joined)
      .def("packed", view_of<pack_rows>,
           "The rows with their origins and form, for `unpack_rows` in this same version.");

  m.def("unpack_rows", filling<BORROWED_ROWS>(unpack_rows), "packed"_a);
  m.def("join_rows", join_rows, "batches"_a);
  m.def("with_sources", with_sources, "rows"_a, "numbers"_a,
        "The same rows, whose origins have other numbers for their sources.");
  m.def("rows_without", rows_without, "rows"_a, "kept"_a,
        "The others, where `kept` has some of the rows unchanged and in their order.");
  m.def("join_rows_across", join_across, "inputs"_a,
        "Row i of the result is row i of every input, end to end.");
  m.def("rows_from_list", rows_from_list, "items"_a, "source"_a = 0, "first_index"_a = 0);
  m.def("rows_from_fixed", filling<BORROWED_ROWS>(rows_from_fixed), "data"_a, "width"_a, "count"_a,
        "source"_a, "first_index"_a, "position"_a);
  m.def("rows_from_offsets", rows_from_offsets, "data"_a, "offsets"_a, "source"_a, "first_index"_a);
  m.def("offsets_of", view_of<write_offsets>, "rows"_a,
        "The int64 offsets of the rows within `rows.joined()`.");

  nb::class_<Converter>(
      m, "Converter",
      "Turns each row into one other. It may be called from several threads at once.")
      .def("__call__", converted, "rows"_a)
      .def("then", then, "following"_a, "Both in one pass, with no batch in between.");
  m.attr("IDENTITY") = Converter();
  m.def("convert_portion", filling(convert_portion), "step"_a, "rows"_a, "first"_a, "limit"_a,
        "Converts rows from `first` on, until the results take `limit` bytes.");
}

}  // namespace dscli
