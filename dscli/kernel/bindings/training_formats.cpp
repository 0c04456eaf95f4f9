// WebDataset's tars, and token files.
#include "arrays/flat.hpp"
#include "bindings/python.hpp"
#include "tar/adjacency.hpp"
#include "tar/framing.hpp"
#include "tar/members.hpp"

namespace dscli {
namespace {

Convert decode_members() { return tar::Decoder(nullptr, {}, false); }

Rows sequences(Borrowed tokens, NodePtr dtype, Borrowed lengths, Borrowed documents, u32 source,
               u64 index, u64 position) {
  return make_rows(Form::VALUES, [&](Batch& out) {
    cut_sequences(tokens, dtype->tag, lengths, documents,
                  {nullptr, 0, source, {position, index, 0}}, out);
  });
}

}  // namespace

DSCLI_COLD void bind_training_formats(nb::module_& m) {
  nb::class_<tar::Scanner>(m, "TarScanner",
                           "Cuts the chunks of one tar into the member rows of `tar/framing.hpp`.")
      .def(nb::init<u32, u64>(), "source"_a, "max_record"_a)
      .def_prop_ro("origin", &tar::Scanner::next_record, "Of the next record.")
      .def_ro("left_out", &tar::Scanner::left_out)
      .def_ro("first_left_out", &tar::Scanner::first_left_out)
      .def("feed", filling(&tar::Scanner::feed), "chunk"_a, "last"_a = false);
  nb::class_<tar::Marker>(m, "TarMarker", "`tar/adjacency.hpp` explains this and `ApartFinder`.")
      .def(nb::init<>())
      .def_ro("may_lie_apart", &tar::Marker::may_lie_apart)
      .def("mark", filling(&tar::Marker::mark), "members"_a);
  nb::class_<tar::ApartFinder>(m, "ApartFinder")
      .def(nb::init<>())
      .def("find", filling(&tar::ApartFinder::find), "marks"_a);
  nb::class_<tar::Framer>(m, "TarFramer", "Given a `first` number, it numbers the keys from there.")
      .def(nb::init<std::optional<u64>>(), "first"_a.none())
      .def("frame", filling(&tar::Framer::frame), "members"_a);
  m.def(
      "starts_with_tar_header",
      [](Text head) { return head.size() >= tar::BLOCK && tar::is_header(bytes_of(head)); },
      "head"_a);
  m.def("decode_members", converter(decode_members));
  m.def("decode_named_members", converter(construct<tar::Decoder, NodePtr, tar::MemberNames, bool>),
        "type"_a, "members"_a, "bare"_a, "`tar/members.hpp` explains the `members`.");
  m.def("encode_members", converter(construct<tar::Encoder, NodePtr, tar::MemberNames>), "type"_a,
        "members"_a);

  m.def("flatten_numbers", converter(stateless<flatten_numbers>, Form::VALUES, Form::BYTES),
        "The bytes of every number in a conformed value.");
  m.def("cut_sequences", sequences, "tokens"_a, "dtype"_a, "lengths"_a, "documents"_a, "source"_a,
        "first_index"_a, "position"_a,
        "Records of `tokens`, whose lengths are int32, and of `document` if there are any int64.");
}

}  // namespace dscli
