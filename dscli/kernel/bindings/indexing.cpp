// Rows by number, so that numpy can decide which of them go where. Numbers are int64 buffers.
#include "bindings/arrays.hpp"
#include "ordering/key_table.hpp"
#include "records/lengths.hpp"

namespace dscli {
namespace {

// One number for each row.
template <class Number> nb::bytes numbers_of(const Batch& in, Number number) {
  Buffer out;
  without_gil([&] {
    out.room(8 * in.rows.size() + 1);
    for (const Row& row : in.rows) out.put<i64>(number(row));
  });
  return nb::bytes(out.data(), out.size());
}

template <class Number> nb::bytes looked_up(const KeyTable& table, const Batch& in, Number number) {
  in.inside_keys();
  std::vector<i64> numbers;
  without_gil([&] {
    numbers.reserve(in.rows.size());
    table.fetching(in.rows,
                   [&](const Row& row, u64 hash) { numbers.push_back(number(key_of(row), hash)); });
  });
  return as_bytes(numbers);
}

Rows take_rows(const Rows& in, Borrowed indexes) {
  return make_rows(in.form, nb::find(in), [&](Batch& out) {
    out.rows.reserve(indexes.size / 8);
    for (size_t at = 0; at + 8 <= indexes.size; at += 8) {
      const u64 index = load<u64>(indexes.data + at);
      require(index < in.rows.size(), "an index is out of range");
      out.borrow(in.rows[index]);
    }
  });
}

void key_by_numbers(const Batch& in, Chunk numbers, Batch& out) {
  require(numbers.size == 8 * in.rows.size(), "each row needs a number");
  out.form = Form::keyed(in.form);
  for (const Row& row : in.rows) {
    out.data.put<u32>(8);
    put_big_endian(out.data, load<u64>(numbers.data + 8 * out.rows.size()));
    out.copy(row);
  }
}

void strip_numbers(const Batch& in, Batch& out) {
  out.form = inside_numbers(in);
  for (const Row& numbered : in.rows) {
    const Row rest = row_of(numbered);
    require_form(rest.size >= 8, "a key that was only seen has no row");
    out.borrow(rest.holding(rest.data + 8, rest.size - 8));
  }
}

void under_keys(const Batch& in, const Converter& step, Batch& out) {
  in.inside_keys().require(step.takes);
  out.form = Form::keyed(step.gives);
  const Convert convert = step.giving(Form::ANY);
  for_each_row(in, out, [&](const Row& keyed) {
    out.data.append(keyed.data, 4 + key_of(keyed).size());
    convert(row_of(keyed), out.data);
    out.commit(keyed);
  });
}

Converter complete_key(std::vector<Converter> parts) {
  std::vector<Convert> keys;
  for (const Converter& part : parts) {
    part.takes.require(Form::VALUES);
    keys.push_back(part.giving(Form::KEYS));
  }
  return {Form::VALUES, Form::KEYS, [keys](const Row& row, Buffer& out) {
            const size_t first = out.size();
            for (const Convert& key : keys) {
              const size_t start = out.size();
              key(row, out);
              if (out.data()[start] == KEY_MISSING || out.data()[start] == KEY_NAN)
                return out.truncate(first), out.append(UNEQUAL_KEY);
            }
          }};
}

void drop_missing_keys(const Batch& in, Batch& out) {
  in.inside_keys(), out.form = in.form;
  out.rows.reserve(in.rows.size());
  for (const Row& keyed : in.rows)
    if (key_of(keyed) != UNEQUAL_KEY) out.borrow(keyed);
}

}  // namespace

DSCLI_COLD void bind_indexing(nb::module_& m) {
  m.def("take_rows", take_rows, "rows"_a, "indexes"_a, "A view of the rows at these indexes.");
  m.def("key_by_numbers", filling(key_by_numbers), "rows"_a, "numbers"_a,
        "Keys each row by its number, which must not be negative.");
  m.def("list_length", converter(list_length, Form::VALUES, Form::KEYS), "path"_a, "option"_a,
        "A value becomes the int64 length of its list. `option` is for the message.");
  m.def("strip_numbers", filling<BORROWED_ROWS>(strip_numbers), "numbered"_a);
  m.def(
      "positions_of",
      [](const Rows& in) {
        inside_numbers(in);
        return numbers_of(in,
                          [](const Row& row) { return row_of(row).size ? position_of(row) : -1; });
      },
      "numbered"_a);
  m.def(
      "parts_of",
      [](const Rows& in) { return numbers_of(in, [](const Row& row) { return row.origin.part; }); },
      "rows"_a);
  m.def(
      "key_at",
      [](const Rows& in, size_t index) {
        in.inside_keys(), require(index < in.rows.size(), "an index is out of range");
        return key_of(in.rows[index]);
      },
      "keyed"_a, "index"_a);
  m.def("under_keys", filling(under_keys), "keyed"_a, "step"_a, "Converts rows under their keys.");
  m.def("complete_key", complete_key, "parts"_a,
        "The parts' keys end to end, or one that equals nothing if any is missing or NaN.");
  m.def("drop_missing_keys", filling<BORROWED_ROWS>(drop_missing_keys), "keyed"_a);

  nb::class_<KeyTable>(m, "KeyTable", "Numbers distinct keys from 0, first seen first.")
      .def(nb::init<size_t>(), "expected"_a = 0)
      .def("__len__", &KeyTable::size)
      .def_prop_ro("held", &KeyTable::held)
      .def(
          "add",
          [](KeyTable& self, const Rows& in) {
            return looked_up(self, in, [&](Text key, u64 hash) { return self.add(key, hash); });
          },
          "keyed"_a, "Each row's number.")
      .def(
          "find",
          [](const KeyTable& self, const Rows& in) {
            return looked_up(self, in, [&](Text key, u64 hash) { return self.find(key, hash); });
          },
          "keyed"_a, "Each row's number, or the table's length if it has none.");
}

}  // namespace dscli
