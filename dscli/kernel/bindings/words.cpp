// Words, near duplicates and shared runs. Numbers are int64 buffers.
#include "bindings/arrays.hpp"
#include "words/near.hpp"
#include "words/ngrams.hpp"

namespace dscli {
namespace {

void key_by_rows(const Batch& in, const Batch& keys, Batch& out) {
  require(keys.as(Form::BYTES).rows.size() == in.rows.size(), "each row needs a key");
  out.form = Form::keyed(in.form);
  for (const Row& row : in.rows)
    write_key(out.data, keys.rows[out.rows.size()].text()), out.copy(row);
}

void keys_of(const Batch& in, size_t skip, Batch& out) {
  in.inside_keys(), out.form = Form::BYTES;
  for (const Row& keyed : in.rows) {
    const Text key = key_of(keyed).substr(skip);
    out.borrow(keyed.holding(bytes_of(key), key.size()));
  }
}

nb::bytes text_entries(const Rows& words, u64 offset) {
  std::vector<TextEntry> entries;
  for (const Row& row : words.as(Form::BYTES).rows) {
    entries.push_back({offset, row.size, row.source, row.origin.index, row.origin.position, 0});
    offset += row.size;
  }
  return as_bytes(entries);
}

struct BoundLinker : Linker {
  Borrowed words, entries;

  BoundLinker(Borrowed words, Borrowed entries, double threshold)
      : Linker(words, reinterpret_cast<TextEntry*>(const_cast<u8*>(entries.data)),
               entries.size / sizeof(TextEntry), threshold),
        words(words),
        entries(entries) {
    require(!PyMemoryView_GET_BUFFER(entries.view.ptr())->readonly, "the entries must be writable");
  }

  Row place(u64 position) const {
    const TextEntry& found = entry(position);
    return {nullptr, 0, found.source, {found.position, found.index, 0}};
  }

  std::vector<std::pair<Row, Row>> dropped(u64 start, u64 stop) {
    std::vector<std::pair<Row, Row>> pairs;
    for (u64 at = start; at < stop; ++at)
      if (entry(at).to_parent) pairs.emplace_back(place(at), place(root(at)));
    return pairs;
  }
};

std::pair<nb::bytes, nb::bytes> find_matches(NgramIndex& self, const Rows& words, Flag any) {
  std::vector<i64> counts, found;
  words.as(Form::BYTES);
  without_gil([&] {
    for (const Row& row : words.rows) {
      const size_t before = found.size();
      self.find(row, any, found);
      counts.push_back(found.size() - before);
    }
  });
  return {as_bytes(counts), as_bytes(found)};
}

auto find_leaks(NgramIndex& self, const Rows& words) {
  std::vector<u8> matches;
  std::vector<NgramIndex::Leak> leaks;
  words.as(Form::BYTES);
  without_gil([&] {
    for (const Row& row : words.rows) matches.push_back(self.find_leaks(row, leaks));
  });
  std::vector<std::tuple<u32, Row, std::string>> listed;
  for (const auto& leak : leaks) listed.emplace_back(leak.text, leak.found_at, leak.words);
  return std::pair(as_bytes(matches), listed);
}

}  // namespace

DSCLI_COLD void bind_words(nb::module_& m) {
  m.def("text_or_null", converter(text_or_null), "path"_a);
  m.def("texts_to_fold", filling<BORROWED_ROWS>(texts_to_fold), "texts"_a);
  m.def("split_words", filling(split_words), "texts"_a, "folded"_a, "classes"_a,
        "`words/words.hpp` describes the result.");
  m.def("key_by_rows", filling(key_by_rows), "rows"_a, "keys"_a);
  m.def("keys_of", filling<BORROWED_ROWS>(keys_of), "keyed"_a, "skip"_a);

  m.attr("SIGNATURE") = SIGNATURE;
  m.def("band_rows", filling(band_rows), "words"_a, "position"_a, "band_size"_a);
  m.def("text_entries", text_entries, "words"_a, "offset"_a);
  nb::class_<BoundLinker>(m, "Linker", "`words/near.hpp` explains it. It writes to `entries`.")
      .def(nb::init<Borrowed, Borrowed, double>(), "words"_a, "entries"_a, "threshold"_a)
      .def(
          "link", [](BoundLinker& self, const Rows& bands) { self.link(bands); }, "bands"_a,
          Released())
      .def(
          "dropped", &BoundLinker::dropped, "start"_a, "stop"_a,
          "The origin of each text in that range that is not its cluster's first, and the first's.");

  m.def("count_short_texts", count_short_texts, "words"_a, "length"_a, Released());
  nb::class_<NgramIndex>(m, "NgramIndex", "Use either `find` or `find_leaks`, on one thread.")
      .def(nb::init<size_t>(), "length"_a)
      .def_prop_ro("held", &NgramIndex::held)
      .def("add", &NgramIndex::add, "words"_a, Released())
      .def("find", find_matches, "words"_a, "any"_a,
           "How many texts each row matches, and their numbers end to end.")
      .def("find_leaks", find_leaks, "words"_a,
           "A flag for each row, and the number, place and shared words of each new match.");
}

}  // namespace dscli
