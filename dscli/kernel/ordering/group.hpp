// Collects keyed values into bundles, in the order of tf.data's group_by_window.
//
// `Grouper` works in memory. When that is full, its state and all further rows become *parts*,
// keyed rows of: u64 position | u32 count | values, or without any the u64 gap. `PartJoiner` reads
// those sorted by key, and keys each bundle by the moment at which `Grouper` would have emitted it.
//
// A large group without a window leaves `PartJoiner` as several bundles, its *segments*. A bundle
// repeats every field's name, so `LargeGroup` makes the record without ever holding it whole.
#pragma once

#include <deque>
#include <unordered_map>

#include "ordering/keys.hpp"
#include "records/bundles.hpp"

namespace dscli {

constexpr size_t SEGMENT_BYTES = 1 << 18;
constexpr Form KEYED_VALUES = Form::keyed(Form::VALUES), KEYED_PARTS = Form::keyed(Form::PARTS);

// Rides in a bundle's origin, as its part.
enum Portion { WHOLE, SEGMENT, LAST_SEGMENT, LARGE_RECORD };

struct Group {
  struct Start {
    size_t offset;  // in `members`
    Row origin;
  };
  std::string key;
  Buffer members;
  u32 count = 0;
  u64 first_seen = 0;
  Row origin{};
  std::vector<Start> later;  // the further windows that have begun, if windows overlap
  u64 gap = 0;               // how many values lie before the next window, if they are spaced

  size_t held() const { return members.capacity() + later.capacity() * sizeof(Start); }

  // No window may start inside `values`.
  DSCLI_INLINE void add(const Row& from, Text values, u32 more, u64 step) {
    if (gap) return void(--gap);
    if (!count) origin = from;
    else if (step && count % step == 0) later.push_back({members.size(), from});
    members.append(values);
    count += more;
  }

  // Ends the row in `out` with this group's bundle, and moves on to its next window.
  void emit(Batch& out, u64 step, Portion portion = WHOLE) {
    origin.origin.part = portion;
    write_value(out.data, {LIST, NUL, 0, false, count, nullptr, members.data(),
                           checked_size(members.size())});
    out.commit(origin);
    if (!later.empty()) return slide(step);
    gap = step ? step - count : 0;
    count = 0;
    members.clear();
    if (members.capacity() > 1 << 16) members = Buffer();
  }

 private:
  void slide(u64 step) {
    const Start next = later.front();
    later.erase(later.begin());
    for (Start& start : later) start.offset -= next.offset;
    std::memmove(members.data(), members.data() + next.offset, members.size() - next.offset);
    members.truncate(members.size() - next.offset);
    count -= step;
    origin = next.origin;
  }
};

// How many values fill the window of each key.
struct Windows {
  u64 size = 0;                                 // 0: never full
  std::unordered_map<std::string, u64> by_key;  // the keys that have a size of their own
  u64 step = 0;                                 // from one window's start to the next; 0: its size

  u64 of(const std::string& key) const {
    const auto own = by_key.find(key);
    return own == by_key.end() ? size : own->second;
  }
};

class Grouper {
 public:
  bool keys_are_integers = true;
  size_t held = 0;
  u64 position = 0;  // of the next row

  // What is left ascends by key if the field at `path` is always an integer, or if there is no
  // path and `ascending` says so; else the first seen comes first.
  Grouper(Windows windows, std::string path, bool ascending)
      : keys_are_integers(ascending), windows_(std::move(windows)), path_(std::move(path)) {}
  Grouper(const Grouper&) = delete;

  // Stops early once it has made `limit` bytes, as `position` then shows.
  void add(const Batch& in, size_t limit, Batch& out) {
    out.form = Form::BUNDLES;
    for_each_row(in.as(KEYED_VALUES), out, [&](const Row& keyed) {
      if (out.data.size() >= limit) return;
      const Row row = row_of(keyed);
      note_key_type(row);
      Open& group = find(key_of(keyed));
      held -= group.held();
      group.add(row, row.text(), 1, windows_.step);
      if (group.count && group.count == group.window) group.emit(out, windows_.step);
      held += group.held();
      ++position;
    });
  }

  // Each of the next two hands over about `limit` bytes of what is held; nothing means done.
  void take_leftovers(size_t limit, Batch& out) {
    out.form = Form::BUNDLES;
    drain(keys_are_integers, limit, out, [&](Group& group) {
      if (group.count) group.emit(out, windows_.step);
      return !group.count;
    });
  }

  void take_parts(size_t limit, Batch& out) {
    out.form = KEYED_PARTS;
    drain(false, limit, out, [&](Group& group) {
      const u8 *start = group.members.data() + handed_over_, *end = start;
      const Group::Start* next = begun_ < group.later.size() ? &group.later[begun_] : nullptr;
      const u8* stop = group.members.data() + (next ? next->offset : group.members.size());
      u32 count = 0;
      for (; end < stop && size_t(end - start) < SEGMENT_BYTES; ++count) read_value(end);
      write_part(group.key, group.first_seen, count, text_of(start, end - start), out.data);
      if (!count) out.data.put(group.gap);
      out.commit(group.origin);
      if (next && end == stop) group.origin = next->origin, ++begun_;
      group.count -= count;
      handed_over_ = end - group.members.data();
      if (!group.count) handed_over_ = begun_ = 0;
      return !group.count;
    });
  }

  void make_parts(const Batch& in, Batch& out) {
    out.form = KEYED_PARTS;
    out.data.room(in.bytes + 12 * in.rows.size());
    for_each_row(in.as(KEYED_VALUES), out, [&](const Row& keyed) {
      note_key_type(row_of(keyed));
      write_part(key_of(keyed), position++, 1, row_of(keyed).text(), out.data);
      out.commit(keyed);
    });
  }

 private:
  struct Open : Group {
    u64 window = 0;
  };
  Windows windows_;
  std::string path_;
  std::deque<std::unique_ptr<Open>> groups_;
  std::unordered_map<Text, Open*> by_key_;
  size_t handed_over_ = 0, begun_ = 0;  // of the first group: bytes, and later windows
  Buffer scratch_;

  DSCLI_INLINE void note_key_type(const Row& row) {
    if (!keys_are_integers || path_.empty()) return;
    const Value key = unwrapped(find_field(value_at(row.data), path_, scratch_).value_or(Value()));
    keys_are_integers = is_integer(key.tag) || key.tag == NUL || is_long_integer(key);
  }

  Open& find(Text key) {
    if (const auto found = by_key_.find(key); found != by_key_.end()) return *found->second;
    Open& group = *groups_.emplace_back(new Open);
    group.key = key;
    group.first_seen = position;
    group.window = windows_.of(group.key);
    by_key_.emplace(group.key, &group);
    held += sizeof(Open) + key.size() + 96;  // with the map's node and the allocator's headers
    return group;
  }

  static void write_part(Text key, u64 position, u32 count, Text values, Buffer& out) {
    write_key(out, key);
    out.put(position);
    out.put(count);
    out.append(values);
  }

  // `take` says whether it is done with the group.
  template <class Take> void drain(bool by_key, size_t limit, Batch& out, Take take) {
    if (!by_key_.empty()) {
      by_key_ = decltype(by_key_)();
      if (by_key)
        std::sort(groups_.begin(), groups_.end(),
                  [](const auto& a, const auto& b) { return a->key < b->key; });
    }
    try {
      while (!groups_.empty() && out.data.size() < limit)
        if (take(*groups_.front())) groups_.pop_front();
    } catch (Fault& fault) {
      out.stop(std::move(fault), groups_.front()->origin);
    }
  }
};

class PartJoiner {
 public:
  u64 position = 0;  // how many parts it has taken

  PartJoiner(Windows windows, bool ascending, bool drop_remainder)
      : windows_(std::move(windows)), ascending_(ascending), drop_remainder_(drop_remainder) {}

  // Stops early once it has made `limit` bytes, as `position` then shows.
  void add(const Batch& in, size_t limit, Batch& out) {
    for_each_row(in.as(KEYED_PARTS), out, [&](const Row& keyed) {
      if (out.data.size() >= limit) return;
      const Row part = row_of(keyed);
      const u64 seen_at = load<u64>(part.data);
      const u32 count = load<u32>(part.data + 8);
      if (!started_ || key_of(keyed) != group_.key) {
        finish_group(limit, out);
        if (group_.count) return;
        started_ = true;
        group_.key = key_of(keyed);
        group_.first_seen = seen_at;
        window_ = windows_.of(group_.key);
      }
      ++position;
      if (!count) return void(group_.gap = load<u64>(part.data + 12));
      if (!window_ && group_.members.size() >= SEGMENT_BYTES) {
        emit(LEFT_OVER, group_.first_seen, out, SEGMENT);
        ending_ = LAST_SEGMENT;
      }
      group_.add(part, part.text().substr(12), count, windows_.step);
      checked_size(group_.members.size() + group_.key.size() + 32);
      if (window_ && group_.count == window_) emit(FULL, seen_at, out);
    });
  }

  // About `limit` bytes of the key's short windows; nothing means done.
  void finish_group(size_t limit, Batch& out) {
    while (group_.count && !drop_remainder_) {
      if (out.data.size() >= limit) return;
      emit(LEFT_OVER, group_.first_seen, out, ending_);
    }
    ending_ = WHOLE;
    group_.gap = group_.count = 0;
    group_.members.clear();
    group_.later.clear();
  }

 private:
  enum When : u8 { FULL, LEFT_OVER };
  Windows windows_;
  bool ascending_, drop_remainder_, started_ = false;
  u64 window_ = 0;
  Group group_;
  Portion ending_ = WHOLE;

  void emit(When when, u64 seen_at, Batch& out, Portion portion = WHOLE) {
    out.form = Form::keyed(Form::BUNDLES);
    const bool by_key = when == LEFT_OVER && ascending_;
    out.data.put<u32>(1 + (by_key ? group_.key.size() : 8));
    out.data.push(when);
    if (by_key) out.data.append(group_.key);
    else put_big_endian(out.data, seen_at);
    group_.emit(out, windows_.step, portion);
  }
};

inline size_t count_whole(const Batch& in) {
  in.as(Form::BUNDLES);
  auto is_whole = [](const Row& row) { return row.origin.part == WHOLE; };
  return std::find_if_not(in.rows.begin(), in.rows.end(), is_whole) - in.rows.begin();
}

inline bool is_large_record(const Batch& in) {
  return in.rows.size() == 1 && in.rows[0].origin.part == LARGE_RECORD;
}

// Transposes one group after another, a segment at a time.
class LargeGroup : Transposer {
 public:
  explicit LargeGroup(Paths single) : Transposer(std::move(single)) {}

  void add(const Batch& in, Batch& out) {
    out.form = Form::VALUES;
    for_each_row(in.as(Form::BUNDLES), out, [&](const Row& segment) {
      const Value records = value_at(segment.data);
      if (!count_) start(segment);
      for (Items items(records); items.more() && !any_object_;)
        any_object_ = is_object(items.next().tag);
      Level& level = *levels_[0];
      add_records(level, records, count_, 0);
      count_ = checked_size(size_t(count_) + records.count);
      // The names still point into the segment.
      if (names_.size() < level.used) level.positions.clear();
      for (size_t i = names_.size(); i < level.used; ++i)
        level.columns[i].key = names_.emplace_back(level.columns[i].key);
      size_t size = 0;
      for (size_t i = 0; i < level.used; ++i) size += kept_size(level.columns[i]);
      checked_size(size);
      if (segment.origin.part == LAST_SEGMENT) finish(out);
    });
  }

 private:
  std::deque<std::string> names_;
  u32 count_ = 0;
  bool any_object_ = false;
  Row origin_{};

  void start(const Row& segment) {
    fresh_level(0);
    names_.clear();
    any_object_ = false;
    origin_ = segment;
    origin_.origin.part = LARGE_RECORD;
  }

  // Of a key, only the first value is wanted.
  size_t kept_size(Column& column) const {
    if (std::find(single_.begin(), single_.end(), column.key) != single_.end()) {
      const u8* end = column.values.data();
      read_value(end);
      column.values.truncate(end - column.values.data());
    }
    return column.values.size();
  }

  void finish(Batch& out) {
    if (any_object_) write_level(count_, single_, 0, out.data);
    else write_value(out.data, value_at(levels_[0]->columns[0].values.data()));
    out.commit(origin_);
    levels_.clear();
    count_ = 0;
  }
};

}  // namespace dscli
