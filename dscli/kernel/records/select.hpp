// Setting and renaming fields. The `select` operation does the same to types.
#pragma once

#include "records/fields.hpp"

namespace dscli {

// Writes `object` with `field` at `path`. Missing parents become objects, except beside keys that
// already spell their path with slashes.
inline void write_with_field(const Value& object, Text path, const Value& field, Text taken,
                             Text whole_path, Buffer& out) {
  const Value empty = scalar_view(object.tag, "", 0);
  const Text head = path.substr(0, path.find('/'));
  bool present = false,
       flat = head.size() == path.size() || head.empty() || head.size() + 1 == path.size();
  for (const Member& member : Members(object)) present |= same_text(member.key, path);
  if (present && !taken.empty()) fail(CONFLICT, taken, whole_path);
  const size_t start = open_container(out, object.tag);
  bool placed = present;
  for (const auto& [key, value] : Members(object)) {
    write_key(out, key);
    const bool leads_there = !placed && lies_under(path, key);
    if (leads_there && (is_object(value.tag) || value.tag == NUL)) {
      write_with_field(value.tag == NUL ? empty : value, path.substr(key.size() + 1), field, taken,
                       whole_path, out);
      placed = true;
      continue;
    }
    if (leads_there && value.tag == LIST && value.count && is_object(Items(value).next().tag))
      fail(CONFLICT, "one value cannot be put into a list of objects; unbatch the list first",
           whole_path);
    write_value(out, present && same_text(key, path) ? field : value);
    flat = flat || same_text(key, head) || lies_under(key, head);
  }
  if (!placed) {
    write_key(out, flat ? path : head);
    if (flat) write_value(out, field);
    else write_with_field(empty, path.substr(head.size() + 1), field, taken, whole_path, out);
  }
  close_container(out, start, object.count + !placed);
}

// A bare value becomes the field `value`.
inline Value as_record(const Value& value, Buffer& scratch) {
  if (is_object(value.tag)) return value;
  scratch.clear();
  write_lone_field(scratch, BARE_NAME, value);
  return value_at(scratch.data());
}

inline Convert set_field(std::string path, Convert compute) {
  return [path, computed = Converted(compute), scratch = Buffer()](const Row& row,
                                                                   Buffer& out) mutable {
    const Value record = value_at(row.data), field = value_at(computed(row).data);
    if (!is_object(record.tag) && path == BARE_NAME) return write_value(out, field);
    write_with_field(as_record(record, scratch), path, field, {}, path, out);
  };
}

inline void set_numbers(const Batch& in, std::string path, Chunk numbers, Batch& out) {
  require(numbers.size == 8 * in.rows.size(), "each row needs a number");
  out.form = Form::VALUES;
  out.data.room(in.bytes + in.rows.size() * (path.size() + 13));
  Buffer scratch;
  for_each_row(in.as(Form::VALUES), out, [&](const Row& row) {
    const Value record = value_at(row.data);
    const Value number = scalar_view(I64, numbers.data + 8 * out.rows.size(), 8);
    if (!is_object(record.tag) && path == BARE_NAME) write_value(out.data, number);
    else write_with_field(as_record(record, scratch), path, number, {}, path, out.data);
    out.commit(row);
  });
}

// Renames all at once, so that two fields can swap. A field that keeps its parent keeps its place.
class Renamer {
 public:
  Renamer(Paths from, Paths to) : from_(std::move(from)), to_(std::move(to)) {}

  void operator()(const Row& row, Buffer& out) {
    const Value record = as_record(value_at(row.data), named_);
    moved_.clear();
    keys_.clear();
    path_.clear();
    result_.clear();
    rename(record, result_);
    for (const auto& [from, to] : moved_) {
      previous_.swap(result_);
      result_.clear();
      write_with_field(value_at(previous_.data()), to,
                       find_field(record, from, found_).value_or(Value()), TAKEN, to, result_);
    }
    out.append(result_.text());
  }

 private:
  static constexpr Text TAKEN = "--rename would overwrite this field; --drop it if that is meant";
  Paths from_, to_;
  std::vector<std::pair<std::string, std::string>> moved_;
  std::vector<std::pair<size_t, size_t>> keys_;  // of the open objects, in the output
  std::string path_, target_;
  Buffer named_, result_, previous_, found_;

  static Text parent_of(Text path) { return path.substr(0, path.rfind('/') + 1); }

  void rename(const Value& value, Buffer& out) {
    if (value.tag == LIST)
      return write_each_item(value, out, [&](const Value& item) { rename(item, out); });
    if (!is_object(value.tag)) return write_value(out, value);
    const size_t start = open_container(out, value.tag), above = path_.size(), first = keys_.size();
    for (Members members(value); members.more(); path_.resize(above)) {
      const Member member = members.next();
      path_ += member.key;
      size_t rule = 0;
      while (rule < from_.size() && from_[rule] != path_ && !lies_under(path_, from_[rule])) ++rule;
      const bool renamed = rule < from_.size();
      if (renamed) {
        target_.assign(to_[rule]).append(path_, from_[rule].size());
        const Text parent = parent_of(to_[rule]);
        if (parent != parent_of(from_[rule]) && parent != Text(path_).substr(0, above)) {
          if (std::find(moved_.begin(), moved_.end(), std::pair(path_, target_)) == moved_.end())
            moved_.emplace_back(path_, target_);
          continue;
        }
      }
      const Text key = renamed ? Text(target_).substr(above) : member.key;
      keys_.emplace_back(out.size() + 4, key.size());
      write_key(out, key);
      const bool entered = !renamed && std::any_of(from_.begin(), from_.end(), [&](Text from) {
        return lies_under(from, path_);
      });
      path_ += '/';
      if (entered) rename(member.value, out);
      else write_value(out, member.value);
    }
    require_distinct(first, out);
    close_container(out, start, keys_.size() - first);
    keys_.resize(first);
  }

  void require_distinct(size_t first, const Buffer& out) {
    auto key = [&](size_t i) { return out.text().substr(keys_[i].first, keys_[i].second); };
    for (Text to : to_) {
      if (to.substr(0, path_.size()) != path_) continue;
      const Text name = to.substr(path_.size());
      for (size_t i = first; i < keys_.size(); ++i) {
        if (!same_text(key(i), name) && !lies_under(key(i), name)) continue;
        for (size_t j = first; j < i; ++j)
          if (same_text(key(i), key(j))) fail(CONFLICT, TAKEN, concat({path_, key(i)}));
      }
    }
  }
};

}  // namespace dscli
