#include "ordering/split.hpp"

#include <numeric>

#include "bindings/python.hpp"

namespace dscli {
namespace {

Form numbered(Form rows) { return Form::keyed(rows.under(Form::NUMBERED)); }
Form inside_numbers(const Rows& rows) { return rows.inside_keys().inside(Form::NUMBERED); }

struct BoundDeduplicator : Deduplicator {
  Form form;  // of the rows whose keys it holds
};

struct BoundAssigner : PartAssigner {
  nb::object classes;

  BoundAssigner(size_t parts, u64 seed, Flag consecutive) : PartAssigner(parts, seed, consecutive) {
    require(parts, "there must be a part");
  }
};

}  // namespace

DSCLI_COLD void bind_split(nb::module_& m) {
  m.def(
      "number_rows",
      [](const Rows& keyed, u64 seed, u64 position) {
        return make_rows(numbered(keyed.inside_keys()),
                         [&](Batch& out) { number_rows(keyed, seed, position, out); });
      },
      "keyed"_a, "seed"_a, "position"_a,
      "Lets keyed rows, the first of which is at `position`, be sorted by key and back again.");
  m.def(
      "assign_by_hash",
      [](const Rows& keyed, u64 seed, std::vector<u64> bounds) {
        require(!bounds.empty(), "there must be a part");
        return make_rows(keyed.inside_keys(), nb::find(keyed),
                         [&](Batch& out) { assign_by_hash(keyed, seed, bounds, out); });
      },
      "keyed"_a, "seed"_a, "bounds"_a,
      "The rows, each in the first part whose bound lies above a 63-bit hash of its key.");
  m.def("count_parts", [](const Rows& rows) { return dict_of(count_parts(rows)); }, "rows"_a);

  nb::class_<BoundDeduplicator>(m, "Deduplicator", "Keeps the first row of each key.")
      .def(nb::init<>())
      .def_prop_ro("held", [](const BoundDeduplicator& self) { return self.held(); })
      .def(
          "keep_new",
          [](BoundDeduplicator& self, const Rows& keyed) {
            return make_rows(self.form.join(keyed.inside_keys()), nb::find(keyed),
                             [&](Batch& out) { self.keep_new(keyed, out); });
          },
          "keyed"_a)
      .def(
          "take_seen",
          [](BoundDeduplicator& self, size_t limit) {
            return make_rows(numbered(self.form), [&](Batch& out) { self.take_seen(limit, out); });
          },
          "limit"_a, "The keys so far, to be sorted ahead of the rows numbered with seed 0.")
      .def(
          "keep_sorted",
          [](BoundDeduplicator& self, const Rows& rows) {
            return make_rows(Form::keyed(inside_numbers(rows)),
                             [&](Batch& out) { self.keep_sorted(rows, out); });
          },
          "numbered"_a, "The first rows, keyed by position.");

  nb::class_<Classes>(m, "Classes", "Counts the rows of each key.")
      .def(nb::init<>())
      .def("held", &Classes::held, "parts"_a)
      .def(
          "add",
          [](Classes& self, const Rows& keyed) {
            keyed.inside_keys(), without_gil([&] { self.add(keyed); });
          },
          "keyed"_a)
      .def(
          "histogram", [](const Classes& self) { return dict_of(self.histogram()); },
          "How many classes there are of each size.");
  nb::class_<SortedClasses>(
      m, "SortedClasses",
      "Counts the rows of each key in sorted rows, for `PartAssigner.expect_sizes`.")
      .def(nb::init<>())
      .def(
          "add",
          [](SortedClasses& self, const Rows& rows) {
            return inside_numbers(rows),
                   make_rows(Form::SIZES, [&](Batch& out) { self.add(rows, out); });
          },
          "numbered"_a)
      .def("finish", step(&SortedClasses::finish, Form::SIZES))
      .def("histogram", [](const SortedClasses& self) { return dict_of(self.histogram); });

  nb::class_<BoundAssigner>(
      m, "PartAssigner", "Assigns rows to parts of exact size; `ordering/split.hpp` explains how.")
      .def(nb::init<size_t, u64, Flag>(), "parts"_a, "seed"_a, "consecutive"_a)
      .def(
          "allot",
          [](BoundAssigner& self, u64 size, u64 classes, std::vector<u64> totals) {
            require(classes && std::accumulate(totals.begin(), totals.end(), Wide(0)) ==
                                   Wide(size) * classes,
                    "the totals must add up to the classes' rows");
            self.allot(size, classes, totals);
          },
          "size"_a, "classes"_a, "totals"_a)
      .def(
          "start_one_class", [](BoundAssigner& self, u64 size) { self.start_one_class(size); },
          "size"_a)
      .def(
          "start_classes",
          [](BoundAssigner& self, const Classes& classes) {
            self.classes = nb::find(classes);
            without_gil([&] { self.start_classes(&classes); });
          },
          "classes"_a)
      .def(
          "assign",
          [](BoundAssigner& self, const Rows& rows) {
            return make_rows(self.classes ? rows.inside_keys() : rows.form, nb::find(rows),
                             [&](Batch& out) { self.assign(rows, out); });
          },
          "rows"_a, "After `start_classes`, the rows must be keyed.")
      .def_prop_ro("sizes_ahead", [](const BoundAssigner& self) { return self.sizes_ahead(); })
      .def(
          "expect_sizes",
          [](BoundAssigner& self, const Rows& sizes) { self.expect_sizes(sizes.as(Form::SIZES)); },
          "sizes"_a)
      .def(
          "assign_sorted",
          [](BoundAssigner& self, const Rows& rows) {
            return make_rows(Form::keyed(inside_numbers(rows)),
                             [&](Batch& out) { self.assign_sorted(rows, out); });
          },
          "numbered"_a, "The rows in their parts, keyed by position.");
}

}  // namespace dscli
