// Counting records by key. A tally is a packed list: a uint64 count, the text of a sum or else
// null, and then the key's values.
#pragma once

#include <unordered_map>

#include "json/print.hpp"
#include "ordering/keys.hpp"
#include "reports/sum.hpp"

namespace dscli {

// `key` is what follows the sum in a tally: so many values.
inline void write_tally(Buffer& out, u64 count, std::optional<Text> sum, Text key, size_t values) {
  const size_t start = open_container(out, LIST);
  write_fixed(out, U64, count);
  if (sum) write_text(out, STRING, *sum);
  else out.push(NUL);
  out.append(key);
  close_container(out, start, 2 + values);
}

// Its sums are saved ones, which only `TallyMerger` reads.
inline void tally_rows(const Batch& in, const Converter& decode, const Converter& make_key,
                       const Paths& paths, const Summand* summand, Batch& out) {
  struct Group {
    Row first;
    size_t key_at, values_at, end;  // in `keys`
    u64 count;
  };
  out.form = Form::keyed(Form::TALLIES);
  Converted decoded(decode.giving(Form::VALUES, in)), keyed(make_key.giving(Form::KEYS));
  std::unordered_map<std::string, size_t> numbers;
  std::vector<Group> groups;
  std::vector<Sum> sums;
  std::string key;
  Buffer keys, scratch;
  for_each_row(in, out, [&](const Row& row) {
    const Row value = decoded(row);
    key = keyed(value).text();
    const auto [entry, is_new] = numbers.try_emplace(key, groups.size());
    if (is_new) {
      const size_t key_at = keys.size();
      write_key(keys, key);
      const size_t values_at = keys.size();
      for (const std::string& path : paths)
        write_value(keys,
                    unwrapped(find_field(value_at(value.data), path, scratch).value_or(Value())));
      groups.push_back({row, key_at, values_at, keys.size(), 0});
      if (summand) sums.emplace_back();
    }
    ++groups[entry->second].count;
    if (summand) sums[entry->second].add_field(value_at(value.data), *summand, scratch);
  });
  for (size_t at = 0; at < groups.size(); ++at) {
    const auto& [first, key_at, values_at, end, count] = groups[at];
    const std::string sum = summand ? sums[at].saved() : "";
    out.data.append(keys.data() + key_at, values_at - key_at);
    write_tally(out.data, count, summand ? std::optional<Text>(sum) : std::nullopt,
                text_of(keys.data() + values_at, end - values_at), paths.size());
    out.commit(first);
  }
}

// Adds up keyed tallies that come sorted, and strips their keys. Its sums are printed ones.
class TallyMerger {
 public:
  explicit TallyMerger(int scale) : scale_(scale) {}

  void add(const Batch& sorted, Batch& out) {
    for (const Row& keyed : sorted.as(Form::keyed(Form::TALLIES)).rows) {
      const Row row = row_of(keyed);
      const Value tally = value_at(row.data);
      const u8* at = tally.data;
      const Value count = read_value(at), sum = read_value(at);
      if (key_of(keyed) != key_) {
        finish(out);
        key_ = key_of(keyed), origin_ = row;
        values_ = text_of(at, tally.data + tally.size - at), width_ = tally.count - 2;
        if (sum.tag != NUL) sum_.emplace();
      }
      count_ += load<u64>(count.data);
      if (sum_) sum_->merge(sum.text());
    }
  }

  void finish(Batch& out) {
    out.form = Form::TALLIES;
    if (!count_) return;
    const std::string sum = sum_ ? sum_->text(scale_) : "";
    write_tally(out.data, count_, sum_ ? std::optional<Text>(sum) : std::nullopt, values_, width_);
    out.commit(origin_);
    count_ = 0;
  }

 private:
  int scale_;
  std::string key_, values_;
  size_t width_ = 0;
  u64 count_ = 0;
  std::optional<Sum> sum_;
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
    const Value sum = items.next();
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
      out.append(tally.count > 3 ? "{\"key\":[" : "{\"key\":");
      for (; items.more(); out.push(',')) print_value(out, next_value());
      if (tally.count > 3) end_items(out, true, ']'), out.push(',');
      out.append(concat({"\"records\":", count, ",\"steps\":", batch ? Text(steps) : "null"}));
      out.append(sum.tag == NUL ? "}," : concat({",\"sum\":", sum.text(), "},"}));
      return;
    }
    out.append(sum.tag == NUL ? steps : sum.text());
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
