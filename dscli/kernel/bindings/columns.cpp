// Batches that stay Arrow columns. A *label* stands for a row: its index, source and packed size.
#include "arrays/arrow.hpp"
#include "bindings/arrays.hpp"

namespace dscli {
namespace {

struct Label {
  u64 index;
  u32 source, size;
};

Label label_at(Chunk labels, size_t at) { return load<Label>(labels.data + at * sizeof(Label)); }

Rows with_labels(const Rows& in, Borrowed labels) {
  require(labels.size == sizeof(Label) * in.rows.size(), "each row needs a label");
  return make_rows(in.form, nb::find(in), [&](Batch& out) {
    out.rows = in.rows;
    for (size_t at = 0; at < out.rows.size(); ++at) {
      const Label label = label_at(labels, at);
      out.rows[at].source = label.source, out.rows[at].origin.index = label.index;
    }
  });
}

nb::memoryview positions_among(const Rows& in, Borrowed labels) {
  Buffer positions;
  without_gil([&] {
    u8* to = positions.room(8 * in.rows.size() + 8);
    const Row* row = in.rows.data();
    const Row* const end = row + in.rows.size();
    for (size_t at = 0; row < end; ++at) {
      require(at < labels.size / sizeof(Label), "a row is not among the labels");
      const Label label = label_at(labels, at);
      const bool is_found = (label.index == row->origin.index) & (label.source == row->source);
      store<u64>(to, at);
      to += 8 * is_found, row += is_found;
    }
    positions.advance_to(to);
  });
  return as_view(std::move(positions));
}

bool holds_ascii(Borrowed offsets, Borrowed data, size_t count, size_t width) {
  return without_gil([&] {
    const auto text =
        (width == 4 ? all_text<int32_t> : all_text<i64>)(text_of(offsets.data, offsets.size),
                                                         text_of(data.data, data.size), count);
    return text && is_ascii(*text);
  });
}

}  // namespace

DSCLI_COLD void bind_columns(nb::module_& m) {
  m.def("with_labels", with_labels, "rows"_a, "labels"_a, "The same rows, with these origins.");
  m.def("positions_among", positions_among, "rows"_a, "labels"_a,
        "Of rows that were kept in their order, the int64 positions among the labels of all.");
  m.def("holds_ascii", holds_ascii, "offsets"_a, "data"_a, "count"_a, "width"_a,
        "Whether a column of text has sound offsets, of `width` bytes each, and only ASCII.");
}

}  // namespace dscli
