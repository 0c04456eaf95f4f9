// Batches that stay Arrow columns. A *label* stands for a row: its index, source and packed size.
#include "arrays/arrow.hpp"
#include "arrays/take.hpp"
#include "arrays/thrift.hpp"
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

std::pair<size_t, nb::memoryview> skip_thrift(Borrowed data, size_t start, u8 kind,
                                              std::vector<ThriftWalker::Path> wanted) {
  ThriftWalker walker(data, start, std::move(wanted));
  walker.skip(kind);
  return {walker.at, as_view(std::move(walker.marks))};
}

using View = std::tuple<Borrowed, Borrowed, Borrowed, u64>;

class ChunkedColumns {
 public:
  explicit ChunkedColumns(std::vector<std::pair<size_t, bool>> widths) {
    for (const auto& [bits, is_text] : widths) columns_.emplace_back(bits, is_text);
  }

  void add(std::vector<View> views, u32 count) {
    require(views.size() == columns_.size(), "each column needs a chunk");
    auto text = [&](const Borrowed& bytes) {
      return lenders_.push_back(bytes.view), text_of(bytes.data, bytes.size);
    };
    std::vector<CellsView> chunks;
    for (const auto& [valid, offsets, data, first] : views) {
      chunks.push_back({text(valid), text(offsets), text(data), first});
      columns_[chunks.size() - 1].check(chunks.back(), count);
    }
    for (size_t at = 0; at < chunks.size(); ++at) columns_[at].add(chunks[at]);
    index_.add(count);
  }

  List<std::tuple<nb::memoryview, nb::memoryview, nb::memoryview>> take(Borrowed positions) const {
    std::vector<TakenCells> taken(columns_.size());
    without_gil([&] {
      const std::vector<CellPlace> places = index_.places_of(positions);
      for (size_t at = 0; at < taken.size(); ++at) columns_[at].take(places, taken[at]);
    });
    nb::list columns;
    for (auto& [valid, offsets, data] : taken)
      columns.append(nb::make_tuple(as_view(std::move(valid)), as_view(std::move(offsets)),
                                    as_view(std::move(data))));
    return columns;
  }

 private:
  std::vector<ChunkedColumn> columns_;
  ChunkIndex index_;
  std::vector<nb::object> lenders_;
};

}  // namespace

DSCLI_COLD void bind_columns(nb::module_& m) {
  m.def("with_labels", with_labels, "rows"_a, "labels"_a, "The same rows, with these origins.");
  m.def("positions_among", positions_among, "rows"_a, "labels"_a,
        "Of rows that were kept in their order, the int64 positions among the labels of all.");
  m.def("holds_ascii", holds_ascii, "offsets"_a, "data"_a, "count"_a, "width"_a,
        "Whether a column of text has sound offsets, of `width` bytes each, and only ASCII.");
  m.def("skip_thrift", skip_thrift, "data"_a, "start"_a, "kind"_a, "wanted"_a,
        "Where a value ends, and its marks: `arrays/thrift.hpp` explains them.");
  nb::class_<ChunkedColumns>(m, "ChunkedColumns", "`arrays/take.hpp` explains the arguments.")
      .def(nb::init<std::vector<std::pair<size_t, bool>>>(), "widths"_a)
      .def("add", &ChunkedColumns::add, "views"_a, "count"_a)
      .def("take", &ChunkedColumns::take, "positions"_a, "Any thread may call it, after the adds.");
}

}  // namespace dscli
