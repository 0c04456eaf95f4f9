#include "reports/profile.hpp"

#include "bindings/python.hpp"
#include "reports/sample.hpp"

namespace dscli {
namespace {

nb::object report(const Extent& extent) {
  if (extent.least > extent.most) return nb::none();
  return nb::make_tuple(extent.least, extent.most, extent.total, extent.least_at, extent.most_at);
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

}  // namespace

DSCLI_COLD void bind_profile(nb::module_& m) {
  nb::class_<Observer>(m, "Observer",
                       "Accumulates a profile of values. One thread at a time may use it.")
      .def(nb::init<>())
      .def(
          "observe",
          [](Observer& self, const Rows& rows, const Converter& decode) {
            run([&](Batch& status) {
              self.observe(rows, decode.giving(Form::VALUES, rows), status);
            });
          },
          "rows"_a, "decode"_a)
      .def(
          "merge",
          [](Observer& self, const Observer& later) {
            run([&](Batch& status) { self.merge(later, status); });
          },
          "later"_a)
      .def(
          "report", [](const Observer& self) { return report(self.root); },
          "The tree that a `Profile` wraps.");
  m.def(
      "sample_values",
      [](const Rows& rows, const Converter& decode, size_t capacity) {
        Sampler sampler;
        sampler.capacity = std::max<size_t>(capacity, 1);
        run([&](Batch& status) {
          sampler.observe(rows, decode.giving(Form::VALUES, rows), status);
        });
        return report(sampler.root);
      },
      "rows"_a, "decode"_a, "capacity"_a,
      "A tree of `item` and `fields`, like a profile's.\n\n"
      "Each node has a random sample, of at most `capacity`, of its packed `scalars` and of the\n"
      "`lengths` of its lists.");
  m.def("abridge", converter(abridge_values), "items"_a, "values"_a,
        "Cuts each list to `items`, and each record to about `values` values.");
}

}  // namespace dscli
