#include "bindings/python.hpp"
#include "records/unbatch.hpp"

namespace dscli {
namespace {

struct Rule : nb::object {
  NB_OBJECT_DEFAULT(Rule, object, "dscli.kernel.PadRule", bool)
  template <class T> T get(const char* name) const { return nb::cast<T>(attribute(*this, name)); }
};

std::string packed_if_any(Text bytes) { return bytes.empty() ? "" : packed_value(bytes); }

Convert pad_lists(std::vector<Rule> given, Text filler, bool truncate) {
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
  return Padder(std::move(rules), packed_if_any(filler), truncate);
}

struct BoundUnbatcher : Unbatcher {
  nb::object supplied;

  BoundUnbatcher(Paths whole, std::optional<nb::typed<nb::mapping, nb::str, nb::str>> length_paths,
                 Flag restores_bare) {
    options = {whole, length_paths.has_value(), {}, restores_bare};
    for (nb::handle item : length_paths ? length_paths->items() : nb::list())
      options.length_paths[nb::cast<std::string>(item[0])] = nb::cast<std::string>(item[1]);
  }

  void supply_rows(const Rows& values) {
    supply(values);
    supplied = nb::find(values);
  }

  Rows take_rows(size_t limit) { return filling(&Unbatcher::take)(*this, limit); }
};

}  // namespace

DSCLI_COLD void bind_padding(nb::module_& m) {
  m.def("pad_lists", converter(pad_lists), "rules"_a, "filler"_a, "truncate"_a,
        "Pads a record of lists of lists, and adds the field F_length beside each.");
  m.def("bucket_number", converter(bucket_number), "path"_a, "boundaries"_a);
  nb::class_<BoundUnbatcher>(
      m, "Unbatcher",
      "`records/unbatch.hpp` explains the options. Without `length_paths`, padding stays.")
      .def(nb::init<Paths, std::optional<nb::typed<nb::mapping, nb::str, nb::str>>, Flag>(),
           "whole"_a, "length_paths"_a.none(), "restores_bare"_a)
      .def("supply", &BoundUnbatcher::supply_rows, "values"_a)
      .def("take", &BoundUnbatcher::take_rows, "limit"_a,
           "About `limit` bytes of records; nothing means that the supply is spent.");
}

}  // namespace dscli
