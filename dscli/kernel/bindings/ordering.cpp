#include "bindings/python.hpp"
#include "ordering/gather.hpp"
#include "ordering/sort.hpp"

namespace dscli {
namespace {

using Turn = std::pair<Rows, std::optional<size_t>>;

Turn turn(Rows rows, i64 asking) {
  return {std::move(rows), asking < 0 ? std::nullopt : std::optional<size_t>(asking)};
}

// Each of these remembers the form of its rows, and keeps alive the batches that it points into.
struct SortedRun : RunSorter {
  Form form;
  std::vector<Object<Rows>> batches;

  explicit SortedRun(std::vector<Object<Rows>> keyed) : batches(std::move(keyed)) {
    for (nb::handle batch : batches) {
      form.join(rows_in(batch).form).inside(Form::KEYED);
      add(&rows_in(batch));
    }
    without_gil([&] { sort(); });
  }

  Rows take_rows(size_t limit) {
    Rows out = make_rows(form, [&](Batch& batch) { take(limit, batch); });
    // Only a row larger than the limit is borrowed; other results must not pin the run.
    if (!out.rows.empty() && out.rows.back().size > limit) out.lenders = nb::find(*this);
    return out;
  }
};

struct BoundMerger : RunMerger {
  Form form;
  nb::dict batches;

  void supply_rows(size_t run, const Rows& keyed) {
    require(!keyed.rows.empty() && !batches.contains(run),
            "a run needs rows, and only when it asks for them");
    keyed.inside_keys();
    form.join(keyed.form);
    batches[nb::cast(run)] = nb::find(keyed);
    supply(run, &keyed);
  }

  Turn merge_rows(size_t limit) {
    i64 spent = -1;
    Rows out = make_rows(form, [&](Batch& batch) { spent = merge(limit, batch); });
    if (spent >= 0) nb::del(batches[nb::cast(spent)]);
    return turn(std::move(out), spent);
  }
};

struct BoundShuffle : ShuffleBuffer {
  using ShuffleBuffer::ShuffleBuffer;
  BoundShuffle(const BoundShuffle&) = delete;
  Form form;
};

struct BoundGatherer : Gatherer {
  Form form;
  std::vector<nb::object> batches;
  i64 asking = -1;

  BoundGatherer(size_t slots, u64 block) : Gatherer(slots, block), batches(slots) {
    require(slots && block, "slots and block must be positive");
  }

  void supply_rows(const Rows& rows) {
    require(asking >= 0, "no slot asked for rows");
    form.join(rows.form);
    supply(&rows);
    batches[asking] = nb::find(rows);
  }

  Turn gather_rows(size_t limit) {
    Rows out = make_rows(form, [&](Batch& batch) { asking = gather(limit, batch); });
    return turn(std::move(out), asking);
  }
};

}  // namespace

DSCLI_COLD void bind_ordering(nb::module_& m) {
  m.def("record_key", converter(record_key, Form::VALUES, Form::KEYS), "paths"_a = nb::tuple(),
        "reverse"_a = false, "unwrap_lists"_a = false,
        "A value becomes the key bytes of its fields at `paths`, or of the whole record.");
  m.def(
      "with_key",
      [](const Converter& key) {
        return Converter{key.takes, Form::keyed(key.takes), with_key(key.giving(Form::KEYS))};
      },
      "key"_a, "A row becomes a keyed row: what `key` makes of it, and then the row untouched.");
  m.def(
      "strip_keys",
      [](const Rows& keyed) {
        return make_rows(keyed.inside_keys(), nb::find(keyed),
                         [&](Batch& out) { strip_keys(keyed, out); });
      },
      "keyed"_a);
  m.def(
      "add_shuffle_keys",
      [](const Rows& rows, u64 seed, u64 epoch, u64 position) {
        return make_rows(Form::keyed(rows.form),
                         [&](Batch& out) { add_shuffle_keys(rows, seed, epoch, position, out); });
      },
      "rows"_a, "seed"_a, "epoch"_a, "position"_a,
      "Keys rows, the first of which is at `position`, by their 8-byte rank in a full shuffle.");
  m.def(
      "philox_words",
      [](u32 first, u32 second, size_t count, u64 skip) {
        List<int> words;
        for (PhiloxStream stream(first, second, skip); count--;) words.append(stream.next());
        return words;
      },
      "first"_a, "second"_a, "count"_a, "skip"_a = 0);

  nb::class_<SortedRun>(m, "SortedRun", "Keyed rows, sorted stably in memory.")
      .def(nb::init<std::vector<Object<Rows>>>(), "batches"_a)
      .def("take", &SortedRun::take_rows, "limit"_a);
  nb::class_<BoundMerger>(m, "RunMerger")
      .def(nb::init<>())
      .def("__bool__", [](const BoundMerger& self) { return !self.empty(); })
      .def("supply", &BoundMerger::supply_rows, "run"_a, "keyed"_a)
      .def("merge", &BoundMerger::merge_rows, "limit"_a,
           "Merged rows, and the run that needs its next batch, if one does.");
  nb::class_<BoundShuffle>(m, "ShuffleBuffer")
      .def(nb::init<u64, u32, u32>(), "capacity"_a, "first"_a, "second"_a)
      .def(
          "add",
          [](BoundShuffle& self, const Rows& rows) {
            return make_rows(self.form.join(rows.form), [&](Batch& out) { self.add(rows, out); });
          },
          "rows"_a)
      .def(
          "drain",
          [](BoundShuffle& self, size_t limit) {
            return make_rows(self.form, [&](Batch& out) { self.drain(limit, out); });
          },
          "limit"_a);
  nb::class_<BoundGatherer>(
      m, "Gatherer", "Takes a block of rows from each slot in turn, or from slots drawn at random.")
      .def(nb::init<size_t, u64>(), "slots"_a, "block"_a)
      .def(
          "draw_by",
          [](BoundGatherer& self, std::vector<double> weights, u32 first, u32 second) {
            require(weights.size() == self.batches.size(), "each slot needs a weight");
            self.asking = -1, self.draw_by(weights, first, second);
          },
          "weights"_a, "first"_a, "second"_a)
      .def("gather", &BoundGatherer::gather_rows, "limit"_a,
           "Rows, and the slot that ran out. Answer that with one of the three methods below.")
      .def("supply", &BoundGatherer::supply_rows, "rows"_a)
      .def("end_visit", [](BoundGatherer& self) { self.asking = -1, self.end_visit(); })
      .def("retire", [](BoundGatherer& self) { self.asking = -1, self.retire(); });
}

}  // namespace dscli
