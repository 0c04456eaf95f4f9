#include "bindings/python.hpp"
#include "ordering/group.hpp"

namespace dscli {

static Windows windows_of(u64 size, const Dict<Text, int>& by_key) {
  Windows windows{size};
  for (const auto [key, own] : by_key)
    windows.by_key[std::string(nb::cast<Text>(key))] = nb::cast<u64>(own);
  return windows;
}

DSCLI_COLD void bind_groups(nb::module_& m) {
  m.def(
      "bundle_runs",
      [](const Rows& values, size_t size) {
        require(size, "the size must be positive");
        return make_rows(Form::BUNDLES,
                         [&](Batch& out) { bundle_runs(values.as(Form::VALUES), size, out); });
      },
      "values"_a, "size"_a, "Every `size` values become a bundle: one list of whole records.");
  m.def(
      "bundle_across",
      [](std::vector<Object<Rows>> inputs) {
        const auto batches = equally_long(inputs, Form::VALUES);
        return make_rows(Form::BUNDLES, [&](Batch& out) { bundle_across(batches, out); });
      },
      "inputs"_a);
  m.def("transpose", converter(construct<Transposer, Paths>, Form::BUNDLES),
        "single"_a = nb::tuple(),
        "A bundle becomes a record of lists, but for the `single` fields.");
  m.def("merge_records", converter(merge_records, Form::BUNDLES), "names"_a,
        "A bundle becomes one record with all the fields; bare record i is named `names[i]`.");
  m.def("stack_values", converter(construct<Stacker, bool>, Form::BUNDLES), "last_axis"_a);

  constexpr Form KEYED_VALUES = Form::keyed(Form::VALUES), PARTS = Form::keyed(Form::PARTS),
                 GROUPS = Form::keyed(Form::BUNDLES);
  nb::class_<Grouper>(m, "Grouper", "`ordering/group.hpp` explains this and `PartJoiner`.")
      .def(
          "__init__",
          [](Grouper* self, u64 window, Dict<Text, int> by_key, std::string path, Flag ascending) {
            new (self) Grouper(windows_of(window, by_key), path, ascending);
          },
          "window"_a, "window_by_key"_a, "path"_a, "ascending"_a)
      .def_ro("held", &Grouper::held)
      .def_ro("ascending", &Grouper::keys_are_integers)
      .def("add", step(&Grouper::add, KEYED_VALUES, Form::BUNDLES), "keyed"_a)
      .def("take_leftovers", step(&Grouper::take_leftovers, Form::BUNDLES), "limit"_a)
      .def("take_parts", step(&Grouper::take_parts, PARTS), "limit"_a)
      .def("make_parts", step(&Grouper::make_parts, KEYED_VALUES, PARTS), "keyed"_a);
  nb::class_<PartJoiner>(m, "PartJoiner")
      .def(
          "__init__",
          [](PartJoiner* self, u64 window, Dict<Text, int> by_key, Flag ascending,
             Flag drop_remainder) {
            new (self) PartJoiner(windows_of(window, by_key), ascending, drop_remainder);
          },
          "window"_a, "window_by_key"_a, "ascending"_a, "drop_remainder"_a)
      .def("add", step(&PartJoiner::add, PARTS, GROUPS), "parts"_a)
      .def("finish", step(&PartJoiner::finish_group, GROUPS));
  nb::class_<LargeGroup>(m, "LargeGroup")
      .def(nb::init<Paths>(), "single"_a)
      .def("add", step(&LargeGroup::add, Form::BUNDLES, Form::VALUES), "segment"_a,
           "After a group's last segment, its record of lists; before that, nothing.");
  m.def(
      "count_whole", [](const Rows& bundles) { return count_whole(bundles.as(Form::BUNDLES)); },
      "bundles"_a, "How many leading bundles are whole groups, and not segments of a large one.");
  m.def(
      "is_large_record",
      [](const Rows& rows) {
        return rows.rows.size() == 1 && rows.rows[0].origin.part == LARGE_RECORD;
      },
      "rows"_a, "Whether `LargeGroup` made these rows.");
}

}  // namespace dscli
