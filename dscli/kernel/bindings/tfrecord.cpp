#include "bindings/python.hpp"
#include "example/decode.hpp"
#include "example/encode.hpp"
#include "tfrecord/framing.hpp"

namespace dscli {
namespace {

// Python's zlib serves the rare TFDS features that need it, so the kernel links no library.
template <bool INFLATE> bool use_zlib(const u8* data, size_t size, Buffer& out) {
  const GilScope held(true);
  static PyObject* zlib = nullptr;
  try {
    if (!zlib) zlib = python(PyImport_ImportModule, "zlib").release().ptr();
    if (!INFLATE)
      return out.append(nb::cast<Text>(call(attribute(zlib, "compress"), text_of(data, size)))),
             true;
    const nb::object inflater = call(attribute(zlib, "decompressobj"));
    out.append(
        nb::cast<Text>(call(attribute(inflater, "decompress"), text_of(data, size), 1LL << 31)));
    return attribute(inflater, "eof").is(Py_True) && !nb::len(attribute(inflater, "unused_data"));
  } catch (const std::exception&) {
    return false;
  }
}

Convert decode_example(NodePtr type, bool partial) {
  return ExampleDecoder(type, partial, use_zlib<true>);
}
Convert encode_example(NodePtr type) { return ExampleEncoder(type, use_zlib<false>); }

}  // namespace

DSCLI_COLD void bind_tfrecord(nb::module_& m) {
  nb::class_<FrameScanner>(
      m, "FrameScanner",
      "Cuts the chunks of one file into payloads, verifying both checksums of each.")
      .def(
          "__init__",
          [](FrameScanner* self, u32 source, u64 max_record, std::optional<u64> file_size) {
            new (self) FrameScanner(source, max_record, file_size.value_or(UINT64_MAX));
          },
          "source"_a, "max_record"_a, "file_size"_a.none())
      .def_prop_ro("origin", &FrameScanner::next_record, "Of the next record.")
      .def(
          "feed",
          [](FrameScanner& self, Borrowed chunk, Flag last) {
            return make_rows(Form::BYTES, chunk.view,
                             [&](Batch& out) { self.feed(chunk.data, chunk.size, last, out); });
          },
          "chunk"_a, "last"_a = false);
  m.def(
      "starts_with_frame",
      [](Text head) { return head.size() >= FRAME_HEADER && header_is_sound(bytes_of(head)); },
      "head"_a);
  m.def("masked_crc", [](Text data) { return masked_crc(bytes_of(data), data.size()); }, "data"_a);
  m.def(
      "crc32c",
      [](Text data, Flag by_table) {
        return by_table ? crc32c_by_table(bytes_of(data), data.size())
                        : crc32c(bytes_of(data), data.size());
      },
      "data"_a, "by_table"_a = false);
  m.def("frame_record", converter(frame_record, Form::BYTES, Form::BYTES));

  m.def("classify_payload", classify_payload,
        nb::sig("def classify_payload(payload: bytes, /) -> "
                "typing.Literal['empty', 'example', 'sequence', 'unprintable', 'other']"));
  m.def(
      "example_keys",
      [](NodePtr type) {
        List<nb::str> keys;
        for (const ExampleLayout layout(type); keys.size() < layout.slots.size();)
          keys.append(strict_str(layout.slots[keys.size()].key));
        return keys;
      },
      "type"_a);
  m.def("decode_loose_example", converter(decode_loose_example, Form::BYTES),
        "wanted"_a = nb::tuple());
  m.def("decode_example", converter(decode_example, Form::BYTES), "type"_a, "partial"_a = false);
  m.def("encode_example", converter(encode_example, Form::VALUES, Form::BYTES), "type"_a,
        "Like every typed encoder, this needs `conform` to come first.");
  m.def("decode_sequence", converter(decode_sequence_example, Form::BYTES));
  m.def("encode_sequence",
        converter(construct<SequenceEncoder, NodePtr>, Form::VALUES, Form::BYTES), "type"_a);
  m.def("decode_raw", converter(decode_raw, Form::BYTES));
  m.def("encode_raw", converter(encode_raw, Form::VALUES, Form::BYTES));
}

}  // namespace dscli
