#include "bindings/python.hpp"
#include "records/unbatch.hpp"

namespace dscli {
namespace {

struct Rule : nb::object {
  NB_OBJECT_DEFAULT(Rule, object, "dscli.kernel.PadRule", bool)
  template <class T> T get(const char* name) const { return nb::cast<T>(attribute(*this, name)); }
};

std::string packed_if_any(Text bytes) { return bytes.empty() ? "" : packed_value(bytes); }

Convert pad_lists(std::vector<Rule> given, Text filler, bool truncate, bool left, bool mask,
                  Paths with_ignored) {
  std::vector<PadRule> rules;
  for (const Rule& rule : given) {
    auto packed = [&](const char* name) {
      return packed_if_any(nb::cast<Text>(attribute(rule, name)));
    };
    rules.push_back({rule.get<std::string>("path"), rule.get<Flag>("skip"), rule.get<Flag>("named"),
                     rule.get<i64>("length"), rule.get<std::vector<i64>>("shape"), packed("filler"),
                     packed("sample")});
    require(rules.back().shape.empty() || !rules.back().filler.empty(), "a shape needs a filler");
  }
  return Padder(std::move(rules), packed_if_any(filler), {truncate, left, mask, with_ignored});
}

std::pair<Paths, Paths> find_labels(const Rows& values) {
  std::map<std::string, int> signs;
  for (const Row& row : values.as(Form::VALUES).rows) gather_signs(value_at(row.data), "", signs);
  Paths labels, others;
  for (const auto& [path, own] : signs)
    if (own) (are_labels(own) ? labels : others).push_back(path);
  return {labels, others};
}

struct BoundUnbatcher : Unbatcher {
  nb::object supplied;

  BoundUnbatcher(Paths whole, std::optional<nb::typed<nb::mapping, nb::str, nb::str>> length_paths,
                 Flag restores_bare, Flag left, Flag masks, Flag checks_side) {
    options = {whole, length_paths.has_value(), {}, restores_bare, left, masks, checks_side};
    for (nb::handle item : length_paths ? length_paths->items() : nb::list())
      options.length_paths[nb::cast<std::string>(item[0])] = nb::cast<std::string>(item[1]);
  }

  void supply_rows(const Rows& values) {
    supply(values);
    supplied = nb::find(values);
  }

  std::tuple<bool, bool, bool> fitting_sides(const Rows& values) {
    const Sides sides = possible_sides(values);
    return {sides.left, sides.right, sides.usual};
  }

  Rows take_rows(size_t limit) { return filling(&Unbatcher::take)(*this, limit); }
};

}  // namespace

DSCLI_COLD void bind_padding(nb::module_& m) {
  m.def("pad_lists", converter(pad_lists), "rules"_a, "filler"_a, "truncate"_a, "left"_a = false,
        "mask"_a = false, "with_ignored"_a = nb::tuple(),
        "Pads a record of lists of lists, and adds the field F_length beside each.");
  m.def("find_labels", find_labels, "values"_a,
        "The lists that are labels, and those that cannot be.");
  m.def("bucket_number", converter(bucket_number), "path"_a, "boundaries"_a);
  nb::class_<BoundUnbatcher>(
      m, "Unbatcher",
      "`records/unbatch.hpp` explains the options. Without `length_paths`, padding stays.")
      .def(nb::init<Paths, std::optional<nb::typed<nb::mapping, nb::str, nb::str>>, Flag, Flag,
                    Flag, Flag>(),
           "whole"_a, "length_paths"_a.none(), "restores_bare"_a, "left"_a = false,
           "masks"_a = false, "checks_side"_a = false)
      .def("fitting_sides", &BoundUnbatcher::fitting_sides, "values"_a,
           "Whether the padding may be on the left, on the right, and there with the usual values.")
      .def("supply", &BoundUnbatcher::supply_rows, "values"_a)
      .def("take", &BoundUnbatcher::take_rows, "limit"_a,
           "About `limit` bytes of records; nothing means that the supply is spent.");
}

}  // namespace dscli
