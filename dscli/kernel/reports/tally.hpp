// Counting records by key. A tally is a packed list: a uint64 count, then the key's values.
#pragma once

#include <unordered_map>

#include "json/print.hpp"
#include "ordering/keys.hpp"

namespace dscli {

constexpr size_t TALLY_COUNT_AT = 10;  // past the list's header and the count's tag

inline void tally_rows(const Batch& in, const Converter& decode, const Converter& make_key,
                       const Paths& paths, Batch& out) {
  out.form = Form::keyed(Form::TALLIES);
  Converted decoded(decode.giving(Form::VALUES, in)), keyed(make_key.giving(Form::KEYS));
  std::unordered_map<std::string, size_t> count_at;
  std::string key;
  Buffer scratch;
  for_each_row(in, out, [&](const Row& row) {
    const Row value = decoded(row);
    key = keyed(value).text();
    const auto [entry, is_new] = count_at.try_emplace(key, 0);
    if (is_new) {
      write_key(out.data, key);
      entry->second = out.data.size() + TALLY_COUNT_AT;
      const size_t start = open_container(out.data, LIST);
      write_fixed<u64>(out.data, U64, 0);
      for (const std::string& path : paths)
        write_value(out.data,
                    unwrapped(find_field(value_at(value.data), path, scratch).value_or(Value())));
      close_container(out.data, start, 1 + paths.size());
      out.commit(row);
    }
    u8* count = out.data.data() + entry->second;
    store(count, load<u64>(count) + 1);
  });
}

// Adds up keyed tallies that come sorted, and strips their keys.
class TallyMerger {
 public:
  void add(const Batch& sorted, Batch& out) {
    for (const Row& keyed : sorted.as(Form::keyed(Form::TALLIES)).rows) {
      const Row tally = row_of(keyed);
      if (key_of(keyed) == key_) {
        char* count = held_.data() + TALLY_COUNT_AT;
        store(count, load<u64>(count) + load<u64>(tally.data + TALLY_COUNT_AT));
        continue;
      }
      finish(out);
      key_ = key_of(keyed);
      held_ = tally.text();
      origin_ = tally;
    }
  }

  void finish(Batch& out) {
    out.form = Form::TALLIES;
    if (!held_.empty()) out.copy(origin_.holding(bytes_of(held_), held_.size()));
    held_.clear();
  }

 private:
  std::string key_, held_;
  Row origin_{};
};

// Text stands bare unless it could pass for something else, or would break the line.
inline bool prints_bare(Text text) {
  if (text.empty() || text[0] == '"' || text == "null" || !is_utf8(text)) return false;
  return std::none_of(text.begin(), text.end(), [](u8 byte) { return byte < 0x20; });
}

// A line of tab-separated columns, or a JSON object and a comma. A `batch` of 0 means no steps.
// Each of `shows` converts one value of the key first.
inline Convert print_tally(u64 batch, bool drop_remainder, bool as_json,
                           std::vector<Converter> shows) {
  for (const Converter& show : shows)
    show.takes.require(Form::VALUES), show.gives.require(Form::VALUES);
  return [=](const Row& row, Buffer& out) {
    const Value tally = value_at(row.data);
    Items items(tally);
    const u64 count = load<u64>(items.next().data);
    Buffer stored, shown;
    size_t position = 0;
    auto next_value = [&] {
      const Value value = items.next();
      if (position >= shows.size() || !shows[position++].convert) return value;
      stored.clear(), shown.clear();
      write_value(stored, value);
      shows[position - 1].convert(row.holding(stored.data(), stored.size()), shown);
      return value_at(shown.data());
    };
    const std::string steps =
        std::to_string(batch ? count / batch + (!drop_remainder && count % batch) : count);
    if (as_json) {
      out.append(tally.count > 2 ? "{\"key\":[" : "{\"key\":");
      for (; items.more(); out.push(',')) print_value(out, next_value());
      if (tally.count > 2) end_items(out, true, ']'), out.push(',');
      out.append(
          concat({"\"records\":", count, ",\"steps\":", batch ? Text(steps) : "null", "},"}));
      return;
    }
    out.append(steps);
    while (items.more()) {
      const Value value = next_value();
      out.push('\t');
      if (is_text(value.tag) && prints_bare(value.text())) out.append(value.text());
      else print_value(out, value);
    }
    out.push('\n');
  };
}

}  // namespace dscli
