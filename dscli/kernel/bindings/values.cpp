#include "bindings/python.hpp"
#include "value/conform.hpp"

namespace dscli {
namespace {

struct FitName : nb::str {
  NB_OBJECT_DEFAULT(FitName, str, "dscli.kernel.Fit", PyUnicode_Check)
};

void make_node(NodePtr* self, std::string kind, std::string name, std::string path,
               std::vector<NodePtr> children, i64 length, Flag optional, Flag open, FitName fit,
               Flag json_as_text, Flag any_shape, Flag any_bytes, std::string encoding,
               int ragged_rank, int cell_rank, Flag with_shape, u64 offset, u64 width, Flag swapped,
               Flag zero_padded) {
  static constexpr const char *FITS[] = {"exact", "adopt", "cast"},
                              *ENCODINGS[] = {"none", "bytes", "zlib"};
  const Tag tag = Tag(index_of(kind, TAG_NAME, std::size(TAG_NAME)));
  require(tag != LIST || children.size() == 1, "a list has one item type");
  const NodePtr node(new Node{tag, name, path, length, children, optional, open,
                              Fit(index_of(fit.c_str(), FITS, 3)), json_as_text, any_shape,
                              any_bytes, Encoding(index_of(encoding, ENCODINGS, 3)), ragged_rank,
                              cell_rank, with_shape, offset, width, swapped, zero_padded});
  node->seal();
  new (self) NodePtr(node);
}

}  // namespace

std::string packed_value(Text bytes) {
  try {
    validate_whole_value(bytes);
  } catch (const Fault& fault) {
    require(false, fault.message.c_str());
  }
  return std::string(bytes);
}

DSCLI_COLD void bind_values(nb::module_& m) {
  nb::class_<NodePtr>(m, "Node", "A node of a type tree; `value/node.hpp` explains the attributes.")
      .def("__init__", make_node, "kind"_a, nb::kw_only(), "name"_a = "", "path"_a = "",
           "children"_a = nb::tuple(), "length"_a = -1, "optional"_a = false, "open"_a = false,
           "fit"_a = "exact", "json_as_text"_a = false, "any_shape"_a = false,
           "any_bytes"_a = false, "encoding"_a = "none", "ragged_rank"_a = 0, "cell_rank"_a = 0,
           "with_shape"_a = false, "offset"_a = 0, "width"_a = 0, "swapped"_a = false,
           "zero_padded"_a = false);
  m.def("validate_values", converter(validate_values, Form::BYTES),
        "Checks packed values that came from outside.");
  m.def("conform", converter(construct<Conformer, NodePtr, std::string>), "type"_a,
        "advice"_a = "");
  m.def("round_to_float32", converter(round_to_float32));
  m.def(
      "either",
      [](const Converter& first, const Converter& second) {
        return Converter{Form(first.takes).join(second.takes), Form(first.gives).join(second.gives),
                         either(first.giving(Form::ANY), second.giving(Form::ANY))};
      },
      "first"_a, "second"_a,
      "`second` for the rows that `first` refuses. Neither may be IDENTITY.");
}

}  // namespace dscli
