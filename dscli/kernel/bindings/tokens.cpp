// Texts out to a tokenizer, its ids back in, and packing. Numbers are int64 buffers.
#include "bindings/arrays.hpp"
#include "records/packing.hpp"
#include "records/select.hpp"

namespace dscli {
namespace {

Convert text_to_tokenize(std::string path, std::string into) {
  return [=, scratch = Buffer()](const Row& row, Buffer& out) mutable {
    const Value record = value_at(row.data);
    if (into != path && find_field(record, into, scratch))
      fail(CONFLICT, "the tokens would overwrite this field; name another with --into", into);
    const Value text = unwrapped(find_field(record, path, scratch).value_or(Value()));
    if (text.tag == NUL)
      fail(CONFLICT, {"it is missing; --fill '", path, "=\"\"' makes it empty text"}, path);
    if (!is_text(text.tag)) fail(CONFLICT, {"tokenize needs text, not ", describe(text)}, path);
    if (text.tag == BYTES && !is_utf8(text.text()))
      fail(CONFLICT, "tokenize needs text, and these bytes are not UTF-8", path);
    write_text(out, STRING, text.text());
  };
}

void set_arrays(const Batch& in, std::string path, std::string dtype_name, Chunk data,
                Chunk lengths, Batch& out) {
  const Tag dtype = Tag(index_of(dtype_name, TAG_NAME, NUL));
  require(lengths.size == 8 * in.rows.size(), "each row needs a length");
  out.form = Form::VALUES;
  out.data.room(in.bytes + data.size);
  Buffer scratch;
  size_t done = 0;
  for_each_row(in.as(Form::VALUES), out, [&](const Row& row) {
    const u32 count = checked_size(load<u64>(lengths.data + 8 * out.rows.size()));
    const size_t size = size_t(count) * WIDTH[dtype];
    require(size <= data.size - done, "the lengths overrun the buffer");
    const u8* dims = reinterpret_cast<const u8*>(&count);
    const Value array{TENSOR, dtype, 1, false, count, dims, data.data + done, size};
    const Value record = value_at(row.data);
    if (!is_object(record.tag) && path == BARE_NAME) write_value(out.data, array);
    else write_with_field(as_record(record, scratch), path, array, {}, path, out.data);
    out.commit(row);
    done += size;
  });
}

nb::bytes piece_lengths(const Rows& pieces) {
  std::vector<i64> lengths;
  for (const Row& piece : pieces.as(Form::VALUES).rows) lengths.push_back(piece_length(piece));
  return as_bytes(lengths);
}

nb::bytes assign_best_fit(Borrowed lengths, u32 capacity) {
  std::vector<i64> numbers(lengths.size / 8);
  for (size_t at = 0; at < numbers.size(); ++at) numbers[at] = load<u32>(lengths.data + 8 * at);
  without_gil([&] { numbers = best_fit(numbers, capacity); });
  return as_bytes(numbers);
}

void make_cutter(ListCutter* self, Paths paths, u32 length, std::string too_long, Flag end_to_end,
                 Flag for_trainer) {
  require(length && !paths.empty(), "there is nothing to fill");
  new (self) ListCutter(paths, length, TooLong(index_of(too_long, TOO_LONG_NAME, 5)), end_to_end,
                        for_trainer);
}

void make_packer(RowPacker* self, u32 length, const Rows& fillers, Paths segment_names) {
  std::vector<std::string> packed;
  for (const Row& filler : fillers.as(Form::VALUES).rows) packed.emplace_back(filler.text());
  new (self) RowPacker(length, packed, segment_names);
}

}  // namespace

DSCLI_COLD void bind_tokens(nb::module_& m) {
  m.def("text_to_tokenize", converter(text_to_tokenize), "path"_a, "into"_a);
  m.def("set_arrays", filling(set_arrays), "values"_a, "path"_a, "dtype"_a, "data"_a, "lengths"_a,
        "Each record's field becomes the next so many numbers of `data`.");

  nb::class_<ListCutter>(m, "ListCutter", "`records/packing.hpp` explains this and what follows.")
      .def("__init__", make_cutter, "paths"_a, "length"_a, "too_long"_a, "end_to_end"_a,
           "for_trainer"_a = false)
      .def_ro("empty", &ListCutter::empty)
      .def_ro("too_long", &ListCutter::too_long)
      .def_ro("lost", &ListCutter::lost)
      .def_ro("empty_at", &ListCutter::empty_at)
      .def_ro("dropped_at", &ListCutter::dropped_at)
      .def_prop_ro("other_fields",
                   [](const ListCutter& self) {
                     return Paths(self.other_fields.begin(), self.other_fields.end());
                   })
      .def_prop_ro(
          "labels",
          [](const ListCutter& self) { return Paths(self.labels.begin(), self.labels.end()); })
      .def("start_at", &ListCutter::start_at, "tokens"_a)
      .def("cut", filling(&ListCutter::cut), "values"_a);
  m.def("for_transformers", converter(for_transformers), "has_mask"_a);
  m.def("names_a_mask", names_a_mask, "name"_a);
  m.def("piece_lengths", piece_lengths, "pieces"_a);
  m.def("best_fit", assign_best_fit, "lengths"_a, "capacity"_a);
  nb::class_<RowPacker>(m, "RowPacker")
      .def("__init__", make_packer, "length"_a, "fillers"_a, "segment_names"_a)
      .def("pad_with_ignored", &RowPacker::pad_with_ignored, "position"_a)
      .def("add", filling(&RowPacker::add), "keyed"_a)
      .def("finish", filling(&RowPacker::finish));
}

}  // namespace dscli
