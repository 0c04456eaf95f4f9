// Statistics, and encoding by them.
#include "reports/statistics.hpp"

#include "bindings/python.hpp"
#include "records/encode.hpp"

namespace dscli {
namespace {

template <class T> Text bytes_in(const T& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

nb::object integer(Wide number) {
  return number < 0 ? nb::cast(i64(number)) : nb::cast(u64(number));
}

nb::list report(const ExactSums& sums) {
  nb::list found;
  for (const auto& [key, sum] : sums.terms.entries)
    found.append(nb::make_tuple(key, bytes_in(sum)));
  return found;
}

nb::dict report(const Numbers& numbers) {
  nb::list integers, bins;
  for (const auto& [number, times] : numbers.integers.entries)
    integers.append(nb::make_tuple(integer(number), times));
  for (const auto& entry : numbers.bins.entries)
    bins.append(nb::make_tuple(entry.second.least, entry.second.count));
  auto bound = [&](Wide whole, double real) {
    return numbers.is_whole && !numbers.is_listed ? integer(whole) : nb::cast(real);
  };
  nb::dict found;
  found["integers"] = integers;
  found["sums"] = report(numbers.sums);
  found["bins"] = bins;
  found["least"] = bound(numbers.least_integer, numbers.least);
  found["most"] = bound(numbers.most_integer, numbers.most);
  return found;
}

Report report_field(const Statistician& self, Text path) {
  const FieldStatistics& field = self.fields.at(std::string(path));
  nb::list texts, axes, dimensions;
  for (size_t at = 0; at < field.text_counts.size(); ++at)
    texts.append(nb::make_tuple(field.texts->key(at), field.text_counts[at]));
  for (const Numbers& lengths : field.list_lengths) axes.append(report(lengths));
  for (const auto& one : field.dimensions.each)
    dimensions.append(nb::make_tuple(one.count, one.least, one.most, report(one.sums)));
  nb::dict found;
  found["present"] = field.present;
  found["nan"] = field.nans;
  found["infinite"] = field.infinities;
  found["complex"] = field.others;
  found["booleans"] = nb::make_tuple(field.booleans[0], field.booleans[1]);
  found["numbers"] = report(field.numbers);
  found["texts"] = texts;
  found["text_lengths"] = report(field.text_lengths);
  found["list_lengths"] = axes;
  found["dimensions"] = dimensions;
  return found;
}

Converter encode_ids(std::string path, const Rows& keys, std::optional<i64> unknown, bool has_texts,
                     bool has_numbers, bool has_booleans) {
  auto ids = std::make_shared<KeyTable>();
  for (const Row& key : keys.as(Form::KEYS).rows) ids->add(key.text());
  const IdCode code{ids, unknown, has_texts, has_numbers, has_booleans};
  return {Form::VALUES, Form::VALUES, LeafEncoder(path, code)};
}

Convert standardize(std::string path, Text scales) {
  require(!scales.empty() && scales.size() % sizeof(Scale) == 0, "a scale is three doubles");
  StandardScore code;
  for (size_t at = 0; at < scales.size(); at += sizeof(Scale))
    code.scales.push_back(load<Scale>(scales.data() + at));
  return LeafEncoder(path, code);
}

}  // namespace

DSCLI_COLD void bind_statistics(nb::module_& m) {
  nb::class_<Statistician>(m, "Statistician", "`reports/statistics.hpp` explains what it keeps.")
      .def(nb::init<>())
      .def_ro("records", &Statistician::records)
      .def_prop_ro("held", &Statistician::held)
      .def("observe", filling<NO_ROWS>(&Statistician::observe), "values"_a)
      .def("saved",
           [](const Statistician& self) {
             Buffer out;
             self.save(out);
             return nb::bytes(out.data(), out.size());
           })
      .def(
          "merge", [](Statistician& self, Text saved) { self.merge(SavedState(saved)); }, "saved"_a)
      .def("paths",
           [](const Statistician& self) {
             std::vector<Text> paths;
             for (const auto& field : self.fields) paths.push_back(field.first);
             return paths;
           })
      .def("report", report_field, "path"_a);
  m.def("encode_ids", encode_ids, "path"_a, "keys"_a, "unknown"_a, "has_texts"_a, "has_numbers"_a,
        "has_booleans"_a, "Each value becomes the position of its key among `keys`.");
  m.def("standardize", converter(standardize), "path"_a, "scales"_a,
        "`scales` has a mean, its rest and a deviation as doubles: once, or for each dimension.");
}

}  // namespace dscli
