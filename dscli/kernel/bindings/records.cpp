// Edits to single records.
#include "bindings/python.hpp"
#include "records/decode.hpp"
#include "records/select.hpp"

namespace dscli {
namespace {

template <bool KEEP> Convert choose(Paths paths) { return choose_fields(paths, KEEP); }

Convert add_ids(Dict<int, nb::str> prefixes) {
  std::unordered_map<u32, std::string> by_source;
  for (const auto [source, prefix] : prefixes)
    by_source[nb::cast<u32>(source)] = encoded(prefix, "replace");
  return add_tfds_id(std::move(by_source));
}

Convert fill(std::string path, Text whole, Text inside, bool as_feature) {
  return fill_field(path, packed_value(whole), packed_value(inside), as_feature);
}

Convert set(std::string path, const Converter& compute) {
  Form(Form::VALUES).require(compute.takes);
  return set_field(path, compute.convert ? compute.giving(Form::VALUES) : nullptr);
}

Convert rename(Dict<nb::str, nb::str> renames) {
  return Renamer(nb::cast<Paths>(renames.keys()), nb::cast<Paths>(renames.values()));
}

auto paths_found(const Rows& rows, const Converter& decode, List<nb::str> paths) {
  const Paths wanted = nb::cast<Paths>(paths);
  std::vector<bool> found;
  run([&](Batch& status) { found = find_paths(rows, decode, wanted, status); });
  nb::typed<nb::set, nb::str> present;
  for (size_t at = 0; at < std::min(found.size(), paths.size()); ++at)
    if (found[at]) present.add(paths[at]);
  return present;
}

}  // namespace

DSCLI_COLD void bind_records(nb::module_& m) {
  m.def("keep_fields", converter(choose<true>), "paths"_a);
  m.def("drop_fields", converter(choose<false>), "paths"_a);
  m.def("nest_under", converter(nest_under), "name"_a);
  m.def("add_tfds_id", converter(add_ids), "prefixes"_a);
  m.def("fill_field", converter(fill), "path"_a, "whole"_a, "inside"_a, "as_feature"_a = false,
        "The packed value `whole` replaces a missing field, and `inside` a null in its lists.");
  m.def("decode_field", converter(decode_field), "path"_a, "type"_a, "size_paths"_a = nb::tuple(),
        "Bytes become raw arrays. An axis that has a path takes its size from that field.");
  m.def("parse_tensors", converter(parse_tensors), "path"_a,
        "Serialized TensorProtos become their values.");
  m.def("describe_tensor", describe_tensor, "data"_a,
        "The dtype and shape of a whole TensorProto, or else nothing.");
  m.def("set_numbers", filling(set_numbers), "values"_a, "path"_a, "numbers"_a,
        "Each record's field becomes its int64 of `numbers`.");
  m.def("set_field", converter(set), "path"_a, "compute"_a);
  m.def("rename_fields", converter(rename), "renames"_a);
  m.def("find_paths", paths_found, "rows"_a, "decode"_a, "paths"_a);
}

}  // namespace dscli
