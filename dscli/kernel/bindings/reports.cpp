// Profiles, samples, comparisons and tallies.
#include "bindings/python.hpp"
#include "reports/compare.hpp"
#include "reports/profile.hpp"
#include "reports/sample.hpp"
#include "reports/tally.hpp"

namespace dscli {
namespace {

nb::object report(const Extent& extent) {
  if (extent.least > extent.most) return nb::none();
  return nb::make_tuple(extent.least, extent.most, extent.total, extent.least_at, extent.most_at);
}

nb::bytes save(const Sum& sum) {
  const std::string saved = sum.saved();
  return nb::bytes(saved.data(), saved.size());
}

Sum merged(const std::vector<nb::bytes>& saved) {
  Sum sum;
  for (const nb::bytes& each : saved) sum.merge(Text(each.c_str(), each.size()));
  return sum;
}

Dict<int, nb::bytes> sum_by_source(const Batch& values, const Summand& summand) {
  Table<u32, Sum> sums;
  Buffer scratch;
  run([&](Batch& out) {
    for_each_row(values.as(Form::VALUES), out, [&](const Row& row) {
      sums[row.source].add_field(value_at(row.data), summand, scratch);
    });
  });
  Dict<int, nb::bytes> saved;
  for (const auto& [source, sum] : sums.entries) saved[nb::int_(source)] = save(sum);
  return saved;
}

void describe_node(const Profile& profile, nb::dict& node) {
  nb::object least = nb::none(), most = nb::none();
  auto widen = [&](auto low, auto high) {
    if (low <= high && (least.is_none() || nb::cast(low) < least)) least = nb::cast(low);
    if (low <= high && (most.is_none() || nb::cast(high) > most)) most = nb::cast(high);
  };
  widen(profile.least_integer, profile.most_integer);
  widen(profile.least_large, profile.most_large);
  widen(profile.least_float, profile.most_float);
  nb::dict observations;
  for (const Observation& first : profile.observations)
    observations[kind_name(first.kind)] =
        nb::make_tuple(profile.occurrences[first.kind], first.row, first.example);
  node["count"] = profile.count;
  node["observations"] = observations;
  node["lengths"] = report(profile.lengths);
  node["text_bytes"] = report(profile.text_bytes);
  node["most_characters"] = profile.most_characters;
  node["least"] = least;
  node["most"] = most;
  node["total"] = profile.sum;
  node["infinities"] = profile.infinities;
  node["squares"] = profile.moments.squares_from_mean();
}

void describe_node(const ValueSample& sample, nb::dict& node) {
  node["scalars"] = std::vector<Text>(sample.scalars.kept.begin(), sample.scalars.kept.end());
  node["lengths"] = sample.lengths.kept;
}

template <class Tree> Report report(const Tree& tree) {
  nb::dict node, fields;
  describe_node(tree, node);
  for (const auto& field : tree.fields) fields[nb::cast(field->name)] = report(*field);
  node["item"] = tree.item ? nb::object(report(*tree.item)) : nb::none();
  node["fields"] = fields;
  return node;
}

Report sample_values(const Rows& rows, const Converter& decode, size_t capacity) {
  Sampler sampler;
  sampler.capacity = std::max<size_t>(capacity, 1);
  run([&](Batch& status) { sampler.observe(rows, decode, status); });
  return report(sampler.root);
}

using Shown = std::optional<std::string>;

std::vector<size_t> unequal(const Rows& left, const Rows& right, const Converter& left_key,
                            const Converter& right_key, Flag same_codec) {
  std::vector<size_t> positions;
  run([&](Batch& status) {
    find_unequal(left, right, left_key, right_key, same_codec, positions, status);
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
  nb::class_<Observer>(m, "Observer",
                       "Accumulates a profile of values. One thread at a time may use it.")
      .def(nb::init<>())
      .def("observe", filling<NO_ROWS>(&Observer::observe), "rows"_a, "decode"_a)
      .def("merge", filling<NO_ROWS>(&Observer::merge), "later"_a)
      .def(
          "report", [](const Observer& self) { return report(self.root); },
          "The tree that a `Profile` wraps.");
  m.def("sample_values", sample_values, "rows"_a, "decode"_a, "capacity"_a,
        "A tree of `item` and `fields`, like a profile's.\n\n"
        "Each node has a random sample, of at most `capacity`, of its packed `scalars` and of the\n"
        "`lengths` of its lists.");
  m.def("abridge", converter(abridge_values), "items"_a, "values"_a,
        "Cuts each list to `items`, and each record to about `values` values.");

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
      .def("add", &Matcher::add, "keyed"_a, Released())
      .def("finish", finish_matching);

  nb::class_<Summand>(m, "Summand", "`reports/sum.hpp` explains this and the sums below.")
      .def(nb::init<std::string, std::string, bool, int>(), "path"_a, "source"_a, "is_decimal"_a,
           "scale"_a)
      .def_ro("is_decimal", &Summand::is_decimal)
      .def_ro("scale", &Summand::scale);
  m.def("sum_by_source", sum_by_source, "values"_a, "summand"_a, "Each source's saved sum.");
  m.def(
      "merge_sums", [](const std::vector<nb::bytes>& saved) { return save(merged(saved)); },
      "saved"_a);
  m.def(
      "print_sum", [](nb::bytes saved, int scale) { return merged({saved}).text(scale); },
      "saved"_a, "scale"_a);

  m.def("tally", filling(tally_rows), "rows"_a, "decode"_a, "key"_a, "paths"_a,
        "summand"_a = nb::none(),
        "One keyed list for each distinct key: its count, its sum, and then its values.");
  nb::class_<TallyMerger>(m, "TallyMerger")
      .def(nb::init<int>(), "scale"_a = 0)
      .def("add", filling(&TallyMerger::add), "keyed"_a)
      .def("finish", filling(&TallyMerger::finish));
  m.def("print_tally", converter(print_tally, Form::TALLIES, Form::BYTES), "batch"_a,
        "drop_remainder"_a, "as_json"_a, "shows"_a = nb::tuple());
}

}  // namespace dscli
