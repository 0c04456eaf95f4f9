// Keys, and what rests on them: sorting, shuffling, grouping and splitting.
#include "bindings/arrays.hpp"
#include "ordering/gather.hpp"
#include "ordering/group.hpp"
#include "ordering/kinds.hpp"
#include "ordering/meanings.hpp"
#include "ordering/sort.hpp"
#include "ordering/split.hpp"
#include "ordering/spread.hpp"

namespace dscli {
namespace {

using Turn = std::pair<Rows, std::optional<size_t>>;

Turn turn(Rows rows, i64 asking) {
  return {std::move(rows), asking < 0 ? std::nullopt : std::optional<size_t>(asking)};
}

void rank_positions(Borrowed numbers, u64 seed, u64 epoch, bool back) {
  require(!PyMemoryView_GET_BUFFER(numbers.view.ptr())->readonly, "the numbers are read-only");
  const ShuffleRank rank(seed, epoch);
  u8* const data = const_cast<u8*>(numbers.data);
  without_gil([&] {
    for (u8* at = data; at + 8 <= data + numbers.size; at += 8)
      store(at, back ? rank.position_of(load<u64>(at)) : rank(load<u64>(at)));
  });
}

// Each of these remembers the form of its rows, and keeps alive the batches that it points into.
struct SortedRun : RunSorter {
  Form form;
  std::vector<Object<Rows>> batches;

  SortedRun(std::vector<Object<Rows>> keyed, size_t parts) : batches(std::move(keyed)) {
    for (nb::handle batch : batches) {
      form.join(rows_in(batch).form).inside(Form::KEYED);
      add(&rows_in(batch));
    }
    without_gil([&] { divide(parts); });
  }

  nb::memoryview order() const {
    Buffer positions;
    without_gil([&] { write_order(positions); });
    return as_view(std::move(positions));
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

Windows windows_of(u64 size, const Dict<Text, int>& by_key, u64 step) {
  Windows windows{size, {}, step};
  for (const auto [key, own] : by_key)
    windows.by_key[std::string(nb::cast<Text>(key))] = nb::cast<u64>(own);
  return windows;
}

Rows bundled(std::vector<Object<Rows>> inputs) {
  const auto batches = equally_long(inputs, Form::VALUES);
  return make_rows(Form::BUNDLES, [&](Batch& out) { bundle_across(batches, out); });
}

auto sightings(KeyKinds& kinds, const Rows& keyed) {
  std::vector<Sighting> found;
  without_gil([&] { found = kinds.add(keyed); });
  List<std::tuple<int, nb::str, nb::str, nb::str>> first;
  for (const Sighting& each : found)
    first.append(nb::make_tuple(each.index, each.path, each.kind, each.text));
  return first;
}

}  // namespace

DSCLI_COLD void bind_ordering(nb::module_& m) {
  m.def("record_key", converter(record_key, Form::VALUES, Form::KEYS), "paths"_a = nb::tuple(),
        "reverse"_a = false, "unwrap_lists"_a = false, "skip_nulls"_a = false,
        "A value becomes the key bytes of its fields at `paths`, or of the whole record.");
  m.def(
      "with_key",
      [](const Converter& key) {
        return Converter{key.takes, Form::keyed(key.takes), with_key(key.giving(Form::KEYS))};
      },
      "key"_a, "A row becomes a keyed row: what `key` makes of it, and then the row untouched.");
  m.def("strip_keys", filling<BORROWED_ROWS>(strip_keys), "keyed"_a);
  m.def("ids_as_names", converter(ids_as_names), "path"_a, "names"_a);
  m.def("names_as_ids", converter(names_as_ids), "path"_a, "names"_a);
  m.def("cells_as_numbers", converter(cells_as_numbers), "path"_a,
        "Text becomes the number that it is in a CSV column of numbers, if it is one.");
  nb::class_<KeyKinds>(m, "KeyKinds", "Follows the kinds of value in the keys of these paths.")
      .def(nb::init<Paths, Flag>(), "paths"_a, "reverse"_a = false)
      .def("add", sightings, "keyed"_a,
           "The index, path, kind and any text of what these rows show for the first time.")
      .def_ro("rows", &KeyKinds::rows)
      .def_ro("keys", &KeyKinds::keys, "Without those that equal nothing.")
      .def("always", &KeyKinds::always, "The paths at which every key has a value.");
  m.def("add_shuffle_keys", filling(add_shuffle_keys), "rows"_a, "seed"_a, "epoch"_a, "position"_a,
        "Keys rows, the first of which is at `position`, by their 8-byte rank in a full shuffle.");
  m.def("rank_positions", rank_positions, "numbers"_a, "seed"_a, "epoch"_a, "back"_a,
        "Turns int64 positions into their ranks in a full shuffle, or `back`, in place.");
  m.def(
      "philox_words",
      [](u32 first, u32 second, size_t count, u64 skip) {
        List<int> words;
        for (PhiloxStream stream(first, second, skip); count--;) words.append(stream.next());
        return words;
      },
      "first"_a, "second"_a, "count"_a, "skip"_a = 0);

  nb::class_<SortedRun>(m, "SortedRun", "Keyed rows, in a stable order once each part is sorted.")
      .def(nb::init<std::vector<Object<Rows>>, size_t>(), "batches"_a, "parts"_a)
      .def(
          "sort", [](SortedRun& self, size_t part) { without_gil([&] { self.sort(part); }); },
          "part"_a)
      .def("order", &SortedRun::order, "Each row's int64 position in the batches, in key order.")
      .def("take", &SortedRun::take_rows, "limit"_a);
  nb::class_<BoundMerger>(m, "RunMerger")
      .def(nb::init<>())
      .def("__bool__", [](const BoundMerger& self) { return !self.empty(); })
      .def("supply", &BoundMerger::supply_rows, "run"_a, "keyed"_a)
      .def("merge", &BoundMerger::merge_rows, "limit"_a,
           "Merged rows, and the run that needs its next batch, if one does.");
  nb::class_<ShuffleBuffer>(m, "ShuffleBuffer")
      .def(nb::init<u64, u32, u32>(), "capacity"_a, "first"_a, "second"_a)
      .def("add", filling(&ShuffleBuffer::add), "rows"_a)
      .def("drain", filling(&ShuffleBuffer::drain), "limit"_a);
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
      .def_ro("taken", &BoundGatherer::taken, "How many rows each slot has given.")
      .def_rw("wanted", &BoundGatherer::wanted, "How many more rows it may give.")
      .def("gather", &BoundGatherer::gather_rows, "limit"_a,
           "Rows, and the slot that ran out. Answer that with one of the three methods below.")
      .def("supply", &BoundGatherer::supply_rows, "rows"_a)
      .def("end_visit", [](BoundGatherer& self) { self.asking = -1, self.end_visit(); })
      .def("retire", [](BoundGatherer& self) { self.asking = -1, self.retire(); });

  m.def("bundle_runs", filling(bundle_runs), "values"_a, "size"_a,
        "Every `size` values become a bundle: one list of whole records.");
  m.def("bundle_windows", filling(bundle_windows), "values"_a, "size"_a, "step"_a, "most"_a,
        "limit"_a,
        "Bundles that start `step` values apart: the `most` first, or about `limit` bytes.");
  m.def("bundle_across", bundled, "inputs"_a);
  m.def("transpose", converter(construct<Transposer, Paths>, Form::BUNDLES),
        "single"_a = nb::tuple(),
        "A bundle becomes a record of lists, but for the `single` fields.");
  m.def("merge_records", converter(merge_records, Form::BUNDLES), "names"_a,
        "A bundle becomes one record with all the fields; bare record i is named `names[i]`.");
  m.def("stack_values", converter(construct<Stacker, bool>, Form::BUNDLES), "last_axis"_a);

  nb::class_<Grouper>(m, "Grouper", "`ordering/group.hpp` explains this and `PartJoiner`.")
      .def(
          "__init__",
          [](Grouper* self, u64 window, Dict<Text, int> by_key, std::string path, Flag ascending,
             u64 step) { new (self) Grouper(windows_of(window, by_key, step), path, ascending); },
          "window"_a, "window_by_key"_a, "path"_a, "ascending"_a, "step"_a = 0)
      .def_ro("held", &Grouper::held)
      .def_rw("position", &Grouper::position, "Of the next row.")
      .def_ro("ascending", &Grouper::keys_are_integers)
      .def("add", filling(&Grouper::add), "keyed"_a, "limit"_a)
      .def("take_leftovers", filling(&Grouper::take_leftovers), "limit"_a)
      .def("take_parts", filling(&Grouper::take_parts), "limit"_a)
      .def("make_parts", filling(&Grouper::make_parts), "keyed"_a);
  nb::class_<PartJoiner>(m, "PartJoiner")
      .def(
          "__init__",
          [](PartJoiner* self, u64 window, Dict<Text, int> by_key, Flag ascending,
             Flag drop_remainder, u64 step) {
            new (self) PartJoiner(windows_of(window, by_key, step), ascending, drop_remainder);
          },
          "window"_a, "window_by_key"_a, "ascending"_a, "drop_remainder"_a, "step"_a = 0)
      .def_ro("position", &PartJoiner::position, "Of the next part.")
      .def("add", filling(&PartJoiner::add), "parts"_a, "limit"_a)
      .def("finish", filling(&PartJoiner::finish_group), "limit"_a);
  nb::class_<LargeGroup>(m, "LargeGroup")
      .def(nb::init<Paths>(), "single"_a)
      .def("add", filling(&LargeGroup::add), "segment"_a,
           "After a group's last segment, its record of lists; before that, nothing.");
  m.def("count_whole", count_whole, "bundles"_a,
        "How many leading bundles are whole groups, and not segments of a large one.");
  m.def("is_large_record", is_large_record, "rows"_a, "Whether `LargeGroup` made these rows.");

  m.def("number_rows", filling(number_rows), "keyed"_a, "seed"_a, "position"_a,
        "Lets keyed rows, the first of which is at `position`, be sorted by key and back again.");
  m.def("assign_by_hash", filling<BORROWED_ROWS>(assign_by_hash), "keyed"_a, "seed"_a, "bounds"_a,
        "The rows, each in the first part whose bound lies above a 63-bit hash of its key.");
  m.def("in_parts_of", filling<BORROWED_ROWS>(in_parts_of), "marks"_a, "rows"_a);
  m.def("count_parts", count_parts, "rows"_a);
  nb::class_<HashSpread>(m, "HashSpread", "`ordering/spread.hpp` explains it.")
      .def(nb::init<u64>(), "seed"_a)
      .def("add", &HashSpread::add, "keyed"_a, Released())
      .def("state", &HashSpread::state)
      .def("merge", &HashSpread::merge, "level"_a, "hashes"_a)
      .def("distinct", &HashSpread::distinct)
      .def("extents", &HashSpread::extents);
  nb::class_<Deduplicator>(m, "Deduplicator", "Keeps the first row of each key.")
      .def(nb::init<>())
      .def_prop_ro("held", &Deduplicator::held)
      .def("keep_new", filling<BORROWED_ROWS>(&Deduplicator::keep_new), "keyed"_a)
      .def("take_seen", filling(&Deduplicator::take_seen), "limit"_a,
           "The keys so far, to be sorted ahead of the rows numbered with seed 0.")
      .def("keep_sorted", filling(&Deduplicator::keep_sorted), "numbered"_a,
           "The first rows, keyed by position.");
  nb::class_<Classes>(m, "Classes", "Counts the rows of each key.")
      .def(nb::init<>())
      .def("held", &Classes::held, "parts"_a)
      .def("add", &Classes::add, "keyed"_a, Released())
      .def("histogram", &Classes::histogram, "How many classes there are of each size.");
  nb::class_<SortedClasses>(
      m, "SortedClasses",
      "Counts the rows of each key in sorted rows, for `PartAssigner.expect_sizes`.")
      .def(nb::init<>())
      .def("add", filling(&SortedClasses::add), "numbered"_a)
      .def("finish", filling(&SortedClasses::finish))
      .def("histogram", &SortedClasses::histogram);
  nb::class_<PartAssigner>(
      m, "PartAssigner", "Assigns rows to parts of exact size; `ordering/split.hpp` explains how.")
      .def(nb::init<size_t, u64, Flag>(), "parts"_a, "seed"_a, "consecutive"_a)
      .def("allot", &PartAssigner::allot, "size"_a, "classes"_a, "totals"_a, "started"_a = 0)
      .def("skip", &PartAssigner::skip, "count"_a, Released(),
           "Passes over rows of the one class, and gives the quota from which to `resume`.")
      .def("resume", &PartAssigner::resume, "position"_a, "quota"_a)
      .def("start_one_class", &PartAssigner::start_one_class, "size"_a)
      .def("start_classes", &PartAssigner::start_classes, "classes"_a, Released(),
           nb::keep_alive<1, 2>())
      .def("assign", filling<BORROWED_ROWS>(&PartAssigner::assign), "rows"_a,
           "After `start_classes`, the rows must be keyed.")
      .def_prop_ro("sizes_ahead", &PartAssigner::sizes_ahead)
      .def("expect_sizes", &PartAssigner::expect_sizes, "sizes"_a)
      .def("assign_sorted", filling(&PartAssigner::assign_sorted), "numbered"_a,
           "The rows in their parts, keyed by position.");
}

}  // namespace dscli
