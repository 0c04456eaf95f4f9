// A bundle is a list value whose items are whole records. `batch`, `group` and `zip` make bundles,
// and then turn each into one record.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "json/print.hpp"
#include "value/paths.hpp"

namespace dscli {

// A bundle of up to `size` rows starts at every `step`th, until there are `most` or they fill
// `limit` bytes.
inline void bundle_windows(const Batch& in, size_t size, size_t step, size_t most, size_t limit,
                           Batch& out) {
  require(size && step, "the size and the step must be positive");
  out.form = Form::BUNDLES;
  out.data.room(std::min(limit, in.as(Form::VALUES).bytes + 9 * (in.rows.size() / step + 1)));
  for (size_t first = 0; first < in.rows.size() && most-- && out.data.size() < limit;
       first += step) {
    const size_t count = std::min(size, in.rows.size() - first);
    try {
      const size_t start = open_container(out.data, LIST);
      for (size_t i = 0; i < count; ++i) out.data.append(in.rows[first + i].text());
      close_container(out.data, start, count);
      out.commit(in.rows[first]);
    } catch (Fault& fault) {
      return out.stop(std::move(fault), in.rows[first]);
    }
  }
}

// Every `size` consecutive rows become a bundle; the last may be short.
inline void bundle_runs(const Batch& in, size_t size, Batch& out) {
  bundle_windows(in, size, size, SIZE_MAX, SIZE_MAX, out);
}

// Row i of every input becomes bundle i.
inline void bundle_across(const std::vector<const Batch*>& inputs, Batch& out) {
  size_t at = 0, size = 9 * inputs[0]->rows.size();
  for (const Batch* input : inputs) size += input->bytes;
  out.data.room(size);
  out.rows.reserve(inputs[0]->rows.size());
  for_each_row(*inputs[0], out, [&](const Row& first) {
    const size_t start = open_container(out.data, LIST);
    for (const Batch* input : inputs) {
      // The matches of a join lie all over memory.
      const Row& soon = input->rows[std::min(at + 16, input->rows.size() - 1)];
      __builtin_prefetch(soon.data);
      __builtin_prefetch(soon.data + std::min<size_t>(soon.size, 64));
      out.data.append(input->rows[at].text());
    }
    close_container(out.data, start, inputs.size());
    out.commit(first);
    ++at;
  });
}

// Turns a list of records into a record of lists. Absent fields become null.
class Transposer {
 public:
  // Fields at the `single` paths keep the first record's value instead.
  explicit Transposer(Paths single) : single_(std::move(single)) {}

  void operator()(const Row& row, Buffer& out) {
    const Value bundle = value_at(row.data);
    bool any_object = false;
    for (Items items(bundle); items.more() && !any_object;)
      any_object = is_object(items.next().tag);
    if (any_object) return transpose(bundle, single_, 0, out);
    if (single_.empty()) return write_value(out, bundle);
    // Bare values grouped by themselves: nothing is left to list.
    write_value(out, Items(bundle).next());
  }

 protected:
  struct Column {
    Text key;
    Buffer values;
    u32 count;
    bool only_structs;
  };
  struct Level {
    std::vector<Column> columns;
    std::unordered_map<Text, size_t> positions;
    size_t used = 0;
  };
  Paths single_;
  std::vector<std::shared_ptr<Level>> levels_;

  static Column& column_for(Level& level, Text key, size_t& guess, bool is_first_record) {
    if (guess < level.used && same_text(level.columns[guess].key, key)) return level.columns[guess];
    if (!is_first_record) {
      for (size_t i = level.positions.size(); i < level.used; ++i)
        level.positions.emplace(level.columns[i].key, i);
      if (const auto found = level.positions.find(key); found != level.positions.end())
        return level.columns[guess = found->second];
    }
    if (level.used == level.columns.size()) level.columns.emplace_back();
    Column& column = level.columns[guess = level.used++];
    column.key = key;
    column.values.clear();
    column.count = 0;
    column.only_structs = true;
    return column;
  }

  static DSCLI_INLINE void fill_to(Column& column, u32 count) {
    // Lists of an object's fields could not tell that it was absent.
    for (; column.count < count; ++column.count) {
      column.values.push(NUL);
      column.only_structs = false;
    }
  }

  void transpose(const Value& records, const Paths& single, size_t depth, Buffer& out) {
    add_records(fresh_level(depth), records, 0, depth);
    write_level(records.count, single, depth, out);
  }

  Level& fresh_level(size_t depth) {
    if (levels_.size() == depth) levels_.push_back(std::make_shared<Level>());
    Level& level = *levels_[depth];
    level.used = 0;
    if (!level.positions.empty()) level.positions.clear();
    return level;
  }

  static void add_records(Level& level, const Value& records, u32 number, size_t depth) {
    for (Items items(records); items.more(); ++number) {
      const Value record = items.next();
      if (depth && record.tag == NUL) continue;
      size_t guess = 0;
      for_each_field(record, [&](const Member& member) {
        Column& column = column_for(level, member.key, guess, !number);
        fill_to(column, number);
        write_value(column.values, member.value);
        column.only_structs &= member.value.tag == STRUCT;
        ++column.count;
        ++guess;
      });
    }
  }

  void write_level(u32 records, const Paths& single, size_t depth, Buffer& out) {
    Level& level = *levels_[depth];
    const size_t start = open_container(out, STRUCT);
    size_t count = level.used;
    for (const std::string& path : single) {
      auto holds = [&](const Column& column) {
        return column.key == path || lies_under(path, column.key);
      };
      if (std::any_of(level.columns.begin(), level.columns.begin() + level.used, holds)) continue;
      write_key(out, path);
      out.push(NUL);
      ++count;
    }
    for (size_t i = 0; i < level.used; ++i) {
      fill_to(level.columns[i], records);
      write_column(level.columns[i], single, depth, out);
    }
    close_container(out, start, count);
  }

  // An Example may have the key a/b beside the key a, inside which it does not lie.
  static bool is_key(Text path, const Level& level) {
    return std::any_of(level.columns.begin(), level.columns.begin() + level.used,
                       [&](const Column& column) { return column.key == path; });
  }

  void write_column(Column& column, const Paths& single, size_t depth, Buffer& out) {
    const Value list{LIST,
                     NUL,
                     0,
                     false,
                     column.count,
                     nullptr,
                     column.values.data(),
                     checked_size(column.values.size())};
    write_key(out, column.key);
    Paths below;
    bool is_single = false;
    for (const std::string& path : single) {
      is_single |= path == column.key;
      if (lies_under(path, column.key) && !is_key(path, *levels_[depth]))
        below.push_back(path.substr(column.key.size() + 1));
    }
    if (is_single) write_value(out, Items(list).next());
    else if (column.only_structs || (!below.empty() && !is_list(Items(list).next().tag)))
      transpose(list, below, depth + 1, out);
    else write_value(out, list);
    // A huge group should not stay in memory twice.
    if (column.values.capacity() > 1 << 22) column.values = Buffer();
  }
};

inline Convert merge_records(Paths names) {
  return
      [names, keys = std::vector<Text>(), checked = Paths()](const Row& row, Buffer& out) mutable {
        const size_t start = open_container(out, STRUCT);
        keys.clear();
        size_t input = 0;
        for (Items items(value_at(row.data)); items.more(); ++input) {
          const Value record = items.next();
          if (is_object(record.tag)) {
            for (const Member& member : Members(record)) keys.push_back(member.key);
            out.append(record.text());
          } else {
            keys.push_back(names.at(input));
            write_key(out, names[input]);
            write_value(out, record);
          }
        }
        close_container(out, start, keys.size());
        if (std::equal(keys.begin(), keys.end(), checked.begin(), checked.end(), same_text)) return;
        std::unordered_set<Text> seen;
        for (Text key : keys)
          if (!seen.insert(key).second)
            fail(CONFLICT, "two inputs have this field; name them with NAME=INPUT", key);
        checked.assign(keys.begin(), keys.end());
      };
}

// numpy.stack on axis 0 or -1, field by field for records that have fields.
class Stacker {
 public:
  explicit Stacker(bool last_axis) : last_axis_(last_axis) {}

  void operator()(const Row& row, Buffer& out) {
    values_.clear();
    for (const Value& item : Items(value_at(row.data))) values_.push_back(item);
    stack(values_, {}, out);
  }

 private:
  bool last_axis_;
  std::vector<Value> values_;

  [[noreturn]] static void differ(const Value& a, const Value& b, Text path) {
    fail(CONFLICT, {"--stack needs values of one shape, not ", describe(a), " and ", describe(b)},
         path);
  }

  static bool same_shape(const Value& a, const Value& b) {
    if (!is_list(a.tag) || !is_list(b.tag)) return !is_list(a.tag) && !is_list(b.tag);
    if (a.count != b.count) return false;
    if (a.tag == TENSOR && b.tag == TENSOR)
      return text_of(a.dims, 4 * a.rank) == text_of(b.dims, 4 * b.rank);
    for (Items left(a), right(b); left.more();)
      if (!same_shape(left.next(), right.next())) return false;
    return true;
  }

  void stack(const std::vector<Value>& values, Text path, Buffer& out) {
    const Value& first = values[0];
    if (is_object(first.tag)) return stack_fields(values, out);
    bool same_tensors = first.tag == TENSOR && first.rank < MAX_RANK;
    for (const Value& value : values) {
      if (is_object(value.tag) || !same_shape(first, value)) differ(first, value, path);
      same_tensors &= value.tag == TENSOR && value.dtype == first.dtype;
    }
    if (same_tensors) return stack_tensors(values, out);
    const size_t start = open_container(out, LIST);
    if (!last_axis_ || !is_list(first.tag)) {
      for (const Value& value : values) write_value(out, value);
      return close_container(out, start, values.size());
    }
    std::vector<Items> lists(values.begin(), values.end());
    std::vector<Value> across(values.size());
    for (u32 i = 0; i < first.count; ++i) {
      for (size_t input = 0; input < lists.size(); ++input) across[input] = lists[input].next();
      stack(across, path, out);
    }
    close_container(out, start, first.count);
  }

  void stack_tensors(const std::vector<Value>& values, Buffer& out) const {
    const Value& first = values[0];
    u32 sizes[MAX_RANK];
    std::memcpy(sizes + !last_axis_, first.dims, 4 * first.rank);
    sizes[last_axis_ ? first.rank : 0] = u32(values.size());
    write_tensor_header(out, first.dtype, first.rank + 1, sizes);
    const size_t run = last_axis_ ? WIDTH[first.dtype] : first.size;
    for (size_t at = 0; at < first.size; at += run)
      for (const Value& value : values) out.append(value.data + at, run);
  }

  void stack_fields(const std::vector<Value>& values, Buffer& out) {
    const size_t start = open_container(out, STRUCT);
    for (const Value& value : values)
      if (!is_object(value.tag) || value.count != values[0].count) differ(values[0], value, {});
    for (const auto& [key, first] : Members(values[0])) {
      std::vector<Value> across;
      for (const Value& value : values)
        for (const Member& other : Members(value))
          if (same_text(other.key, key)) across.push_back(other.value);
      if (across.size() != values.size())
        fail(CONFLICT, "--stack needs this field in every input", key);
      write_key(out, key);
      stack(across, key, out);
    }
    close_container(out, start, values[0].count);
  }
};

}  // namespace dscli
