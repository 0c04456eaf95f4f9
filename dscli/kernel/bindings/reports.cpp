#include "bindings/python.hpp"
#include "reports/compare.hpp"
#include "reports/tally.hpp"

namespace dscli {
namespace {

using Shown = std::optional<std::string>;

std::vector<size_t> unequal(const Rows& left, const Rows& right, const Converter& left_key,
                            const Converter& right_key, Flag same_codec) {
  require(left.rows.size() == right.rows.size(), "the batches must be equally long");
  std::vector<size_t> positions;
  run([&](Batch& status) {
    find_unequal(left, right, left_key.giving(Form::KEYS, left),
                 right_key.giving(Form::KEYS, right), same_codec, positions, status);
  });
  return positions;
}

auto find_changes(const Rows& left, const Rows& right, Flag unwrap_lists) {
  ChangeFinder finder(unwrap_lists);
  finder.compare(left.as(Form::VALUES).rows.at(0), right.as(Form::VALUES).rows.at(0));
  auto shown = [](const std::string& text) { return text.empty() ? nb::none() : nb::cast(text); };
  List<std::tuple<nb::str, Shown, Shown>> changes;
  for (const Change& change : finder.changes)
    changes.append(nb::make_tuple(change.path, shown(change.left), shown(change.right)));
  return changes;
}

nb::list examples_of(const std::vector<Match>& matches, nb::list examples = {}) {
  for (const Match& match : matches) {
    auto first = [&](int side) {
      return match.times[side] ? nb::cast(match.first[side]) : nb::none();
    };
    examples.append(nb::make_tuple(nb::make_tuple(match.times[0], match.times[1]),
                                   nb::make_tuple(first(0), first(1)), Text(match.row)));
  }
  return examples;
}

Report finish_matching(Matcher& matcher) {
  matcher.finish();
  auto both = [](const u64* sides) { return nb::make_tuple(sides[0], sides[1]); };
  nb::dict found;
  found["records"] = both(matcher.records);
  found["surplus"] = both(matcher.surplus);
  found["in_shared"] = both(matcher.in_shared);
  found["shared"] = matcher.shared;
  found["surplus_examples"] =
      examples_of(matcher.surplus_examples[1], examples_of(matcher.surplus_examples[0]));
  found["shared_examples"] = examples_of(matcher.shared_examples);
  return found;
}

}  // namespace

DSCLI_COLD void bind_reports(nb::module_& m) {
  m.def("narrow_to_float32", converter(construct<Narrower, Paths, bool>), "paths"_a, "for_key"_a);
  m.def("find_unequal", unequal, "left"_a, "right"_a, "left_key"_a, "right_key"_a, "same_codec"_a);
  m.def("find_changes", find_changes, "left"_a, "right"_a, "unwrap_lists"_a,
        "Each path at which the two first values differ, and what either has there.");
  m.def(
      "sided",
      [](const Converter& key, u8 side) {
        require(side <= 1, "a side is 0 or 1");
        return Converter{key.takes, Form::keyed(Form::SIDED),
                         with_key(key.giving(Form::KEYS), std::string(1, char(side)))};
      },
      "key"_a, "side"_a, "A row becomes a keyed row for `Matcher`.");
  nb::class_<Matcher>(m, "Matcher",
                      "Counts sorted, sided rows; `reports/compare.hpp` explains the result.")
      .def(nb::init<size_t>(), "examples"_a)
      .def(
          "add",
          [](Matcher& self, const Rows& keyed) {
            without_gil([&] { self.add(keyed.as(Form::keyed(Form::SIDED))); });
          },
          "keyed"_a)
      .def("finish", finish_matching);

  m.def(
      "tally",
      [](const Rows& rows, const Converter& decode, Paths paths) {
        return make_rows(Form::keyed(Form::TALLIES), [&](Batch& out) {
          tally_rows(rows, decode.giving(Form::VALUES, rows), paths, out);
        });
      },
      "rows"_a, "decode"_a, "paths"_a,
      "One keyed list for each distinct key: its count, then its values.");
  nb::class_<TallyMerger>(m, "TallyMerger")
      .def(nb::init<>())
      .def("add", step(&TallyMerger::add, Form::keyed(Form::TALLIES), Form::TALLIES), "keyed"_a)
      .def("finish", step(&TallyMerger::finish, Form::TALLIES));
  m.def("print_tally", converter(print_tally, Form::TALLIES, Form::BYTES), "batch"_a,
        "drop_remainder"_a, "as_json"_a);
}

}  // namespace dscli
