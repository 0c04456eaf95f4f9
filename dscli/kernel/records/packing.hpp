// Packs lists into rows of one length. Lists are cut into pieces, Python gives each piece the
// number of its row, and the pieces of a row are joined.
//
// A piece is a struct with a part of each list that is packed.
#pragma once

#include <set>

#include "json/print.hpp"
#include "ordering/keys.hpp"
#include "records/labels.hpp"

namespace dscli {

enum TooLong { CUT, REFUSE, TRUNCATE, DROP, CUT_UNLABELLED };
constexpr const char* TOO_LONG_NAME[] = {"cut", "error", "truncate", "drop", "default"};

class ListCutter {
 public:
  u64 empty = 0, too_long = 0, lost = 0;
  std::set<std::string, std::less<>> other_fields;
  std::set<std::string> labels;           // the lists that have shown themselves to be
  std::vector<i64> empty_at, dropped_at;  // the rows of the last batch that gave no piece

  // With `end_to_end`, it cuts where a row ends, and else only lists that are too long.
  ListCutter(Paths paths, u32 length, TooLong policy, bool end_to_end, bool for_trainer)
      : paths_(std::move(paths)),
        length_(length),
        policy_(policy),
        end_to_end_(end_to_end),
        for_trainer_(for_trainer),
        scratch_(paths_.size()) {}

  // For lists that follow so many tokens, end to end.
  void start_at(u64 tokens) { filled_ = tokens % length_; }

  void cut(const Batch& in, Batch& out) {
    out.form = Form::VALUES;
    empty_at.clear(), dropped_at.clear();
    for_each_row(in.as(Form::VALUES), out, [&](const Row& row) {
      const Value record = value_at(row.data);
      const u32 items = find_lists(record);
      for_each_field(record, [&](const Member& member) { leave_out(member, items); });
      u32 left = kept(items);
      if (!left) (items ? dropped_at : empty_at).push_back(&row - in.rows.data());
      while (left) {
        const u32 count = std::min(left, length_ - filled_);
        const size_t start = open_container(out.data, STRUCT);
        for (size_t at = 0; at < paths_.size(); ++at) write_part(at, count, out.data);
        close_container(out.data, start, paths_.size());
        out.commit(row);
        left -= count;
        if (end_to_end_) filled_ = (filled_ + count) % length_;
      }
    });
  }

 private:
  static constexpr size_t MOST_NAMED = 100;
  Paths paths_;
  u32 length_, filled_ = 0;
  TooLong policy_;
  bool end_to_end_, for_trainer_;
  std::vector<Buffer> scratch_;
  std::vector<Value> rests_;

  void leave_out(const Member& member, u32 items) {
    const auto& [key, value] = member;
    if (is_wanted(paths_, key)) return;
    const bool is_beside = is_list(value.tag) && value.rank <= 1 && value.count == items;
    if (is_beside && for_trainer_ && restarts_positions(key, value))
      fail(CONFLICT,
           {"the record is packed already, and its documents and padding would become one; give ",
            "--for to the pack that made it"},
           std::string(key));
    if (is_beside && hides_tokens(key, value))
      fail(CONFLICT,
           {"it keeps tokens out of the loss, and pack would leave it out; add it to --field, or ",
            "first select --drop ", key},
           std::string(key));
    if (other_fields.size() < MOST_NAMED && other_fields.find(key) == other_fields.end())
      other_fields.emplace(key);
  }

  bool restarts_positions(Text name, const Value& list) const {
    if (name != "position_ids" && name != paths_[0] + "_positions") return false;
    u32 zeros = 0;
    for (const Value& item : Items(list)) zeros += is_integer(item.tag) && !as_integer(item);
    return zeros > 1;
  }

  u32 find_lists(const Value& record) {
    rests_.clear();
    for (const std::string& path : paths_) {
      const Value list = find_field(record, path, scratch_[rests_.size()]).value_or(Value());
      if (list.tag == NUL)
        fail(CONFLICT, {"it is missing; --fill '", path, "=[]' passes over such records"}, path);
      if (!is_list(list.tag) || list.rank > 1)
        fail(CONFLICT, {"pack needs a flat list, not ", describe(list)}, path);
      if (!rests_.empty() && list.count != rests_[0].count)
        fail(CONFLICT,
             {"it has ", list.count, " items, but '", paths_[0], "' has ", rests_[0].count}, path);
      if (!labels.count(path) && (uses_ignored(list) || (!rests_.empty() && names_labels(path) &&
                                                         repeats_tokens(list, rests_[0]))))
        labels.insert(path);
      if (for_trainer_) require_ids(path, list);
      rests_.push_back(list);
    }
    return rests_[0].count;
  }

  void require_ids(const std::string& path, const Value& list) const {
    const bool are_tokens = rests_.empty(), is_mask = !are_tokens && names_a_mask(path);
    for (const Value& item : Items(list)) {
      if (is_mask && item.tag == BOOL) continue;
      const Wide number = is_integer(item.tag) ? as_integer(item) : -1;
      if (is_mask && number != 0 && number != 1)
        fail(CONFLICT, {"a mask holds 0 and 1, or bools, not ", describe(item)}, path);
      if (!is_mask && (number < 0 || number > INT64_MAX) && (are_tokens || number != IGNORED))
        fail(CONFLICT,
             {describe(item), " is no token's id", are_tokens ? "" : ", nor -100",
              "; --field names the tokens, and then their labels"},
             path);
    }
  }

  u32 kept(u32 count) {
    empty += !count;
    const bool straddles = count <= length_ && count > length_ - filled_;
    if (straddles && for_trainer_ && policy_ == CUT_UNLABELLED)
      require_cuttable("--method concat would cut it at a row's end",
                       "--method best-fit, or --too-long cut");
    if (count <= length_) return count;
    if (policy_ == REFUSE)
      fail(CONFLICT, {"it has ", count, " items, more than --length ", length_}, paths_[0]);
    if (policy_ == CUT_UNLABELLED)
      require_cuttable(concat({"it has ", count, " items, more than --length ", length_}),
                       "--too-long drop, truncate or cut");
    const u32 left = policy_ == DROP ? 0 : policy_ == TRUNCATE ? length_ : count;
    ++too_long, lost += count - left;
    return left;
  }

  void require_cuttable(Text reason, Text choices) const {
    for (size_t at = 0; at < paths_.size(); ++at)
      if (hides_tokens(paths_[at], rests_[at]))
        fail(CONFLICT,
             {reason, ", and an answer that is cut from its prompt is another example; choose ",
              choices},
             paths_[at]);
  }

  void write_part(size_t field, u32 count, Buffer& out) {
    Value& rest = rests_[field];
    write_key(out, paths_[field]);
    const u8* from = rest.data;
    if (rest.tag == TENSOR) {
      write_tensor_header(out, rest.dtype, 1, &count);
      rest.data += size_t(count) * WIDTH[rest.dtype];
      return out.append(from, rest.data - from);
    }
    for (u32 at = 0; at < count; ++at)
      if (const Value item = read_value(rest.data); is_list(item.tag) || is_object(item.tag))
        fail(CONFLICT, {"pack needs a flat list, and this holds ", describe(item)}, paths_[field]);
    const size_t start = open_container(out, LIST);
    out.append(from, rest.data - from);
    close_container(out, start, count);
  }
};

inline u32 piece_length(const Row& piece) {
  const Value parts = value_at(piece.data);
  require(parts.tag == STRUCT && parts.count, "this is no piece");
  return Members(parts).next().value.count;
}

// Best fit, longest first. Each piece gets the position of the one that opened its row, so that
// rows come out in the order of the input, and not by length.
inline std::vector<i64> best_fit(const std::vector<i64>& lengths, i64 capacity) {
  std::vector<i64> order(lengths.size()), rows(lengths.size());
  for (size_t at = 0; at < order.size(); ++at) order[at] = at;
  std::stable_sort(order.begin(), order.end(),
                   [&](i64 a, i64 b) { return lengths[a] > lengths[b]; });
  std::set<std::pair<i64, i64>> open;  // room, and row
  for (const i64 piece : order) {
    std::pair<i64, i64> best(capacity, piece);
    if (const auto found = open.lower_bound({lengths[piece], 0}); found != open.end())
      best = *found, open.erase(found);
    rows[piece] = best.second;
    if (best.first -= lengths[piece]) open.insert(best);
  }
  return rows;
}

// Joins neighbouring pieces that have the same key, and pads them.
class RowPacker {
 public:
  // `fillers` has a packed value for each list. `segment_names` has two names, or none.
  RowPacker(u32 length, std::vector<std::string> fillers, Paths segment_names)
      : length_(length), fillers_(std::move(fillers)), names_(std::move(segment_names)) {}

  void pad_with_ignored(size_t list) {
    Buffer packed;
    const Tag declared = value_at(bytes_of(fillers_.at(list))).tag;
    const Tag dtype = is_signed(declared) ? declared : I64;
    write_value(packed, scalar_view(dtype, &IGNORED, WIDTH[dtype]));
    fillers_[list] = packed.text();
  }

  void add(const Batch& in, Batch& out) {
    out.form = Form::VALUES;
    for (const Row& keyed : in.as(Form::keyed(Form::VALUES)).rows) {
      if (key_of(keyed) != key_) finish(out), key_ = key_of(keyed);
      if (lengths_.empty()) origin_ = keyed;
      lengths_.push_back(piece_length(row_of(keyed)));
      held_.append(row_of(keyed).text());
      require((filled_ += lengths_.back()) <= length_, "the pieces overfill their row");
      if (filled_ == length_) finish(out);
    }
  }

  void finish(Batch& out) {
    out.form = Form::VALUES;
    if (lengths_.empty()) return;
    pieces_.clear();
    for (const u8* at = held_.data(); pieces_.size() < lengths_.size();)
      pieces_.emplace_back(read_value(at));
    const size_t start = open_container(out.data, STRUCT);
    for (const std::string& filler : fillers_) write_list(value_at(bytes_of(filler)), out.data);
    for (size_t at = 0; at < names_.size(); ++at) write_segments(names_[at], at, out.data);
    close_container(out.data, start, fillers_.size() + names_.size());
    out.commit(origin_);
    held_.clear(), lengths_.clear(), filled_ = 0;
  }

 private:
  u32 length_;
  u64 filled_ = 0;
  std::vector<std::string> fillers_;
  Paths names_;
  std::string key_;
  Buffer held_;
  std::vector<u32> lengths_;
  std::vector<Members> pieces_;
  std::vector<Value> parts_;
  Row origin_{};

  void write_list(Value filler, Buffer& out) {
    parts_.clear();
    bool is_tensor = true;
    for (Members& piece : pieces_) {
      require(piece.more(), "a piece lacks a list");
      const auto [key, part] = piece.next();
      require(is_list(part.tag) && part.rank <= 1 && part.count == lengths_[parts_.size()],
              "this is no piece");
      if (parts_.empty()) write_key(out, key);
      parts_.push_back(part);
      is_tensor &= part.tag == TENSOR && part.dtype == parts_[0].dtype;
    }
    const u64 zero[2] = {};
    const Tag dtype = parts_[0].dtype;
    // A loose field's filler takes the type of its items.
    const bool is_zero = filler.tag == I64 && !load<i64>(filler.data);
    if (is_zero && parts_[0].tag == TENSOR) filler = scalar_view(dtype, zero, WIDTH[dtype]);
    else if (is_zero && parts_[0].count && Items(parts_[0]).next().tag == BOOL)
      filler = scalar_view(BOOL, zero, 1);
    else if (filler.tag == I64 && load<i64>(filler.data) == IGNORED && is_signed(dtype))
      filler = scalar_view(dtype, &IGNORED, WIDTH[dtype]);
    if (is_tensor && filler.tag == dtype) {
      write_tensor_header(out, dtype, 1, &length_);
      for (const Value& part : parts_) out.append(part.text());
      for (u64 at = filled_; at < length_; ++at) out.append(filler.text());
      return;
    }
    const size_t start = open_container(out, LIST);
    for (const Value& part : parts_)
      for (const Value& item : Items(part)) write_value(out, item);
    for (u64 at = filled_; at < length_; ++at) write_value(out, filler);
    close_container(out, start, length_);
  }

  void write_segments(Text name, bool positions, Buffer& out) {
    write_key(out, name);
    write_tensor_header(out, I32, 1, &length_);
    u8* to = out.extend(4 * filled_);
    for (u32 segment = 0; segment < lengths_.size(); ++segment)
      for (u32 at = 0, end = lengths_[segment]; at < end; ++at, to += 4)
        store<u32>(to, positions ? at : segment + 1);
    out.zeros(4 * (length_ - filled_));
  }
};

// A packed row becomes the arguments of a transformers model. Its lists are the tokens, perhaps
// labels or a mask, and the segments' ids and positions.
inline Convert for_transformers(bool has_mask) {
  return [=, numbers = std::vector<i64>()](const Row& row, Buffer& out) mutable {
    const Value record = value_at(row.data);
    require(record.tag == STRUCT && record.count >= 3, "this is no packed row");
    const u32 length = Members(record).next().value.count;
    numbers.clear();
    for (const Member& list : Members(record)) {
      require(is_list(list.value.tag) && list.value.count == length, "this is no packed row");
      for (const Value& item : Items(list.value))
        numbers.push_back(is_integer(item.tag) ? i64(as_integer(item))
                                               : item.tag == BOOL && *item.data);
    }
    const i64 *tokens = numbers.data(), *positions = tokens + numbers.size() - length;
    const i64 *segments = positions - length, *labels = segments - length;
    auto write = [&](Text name, auto number_at) {
      write_key(out, name);
      write_tensor_header(out, I64, 1, &length);
      u8* to = out.extend(size_t(8) * length);
      for (u32 at = 0; at < length; ++at, to += 8) store<i64>(to, number_at(at));
    };
    const size_t start = open_container(out, STRUCT);
    write("input_ids", [&](u32 at) { return tokens[at]; });
    // The label of a segment's first token would be predicted from the segment before it.
    write("labels", [&](u32 at) {
      return !positions[at] || (has_mask && !labels[at]) ? IGNORED
                                                         : (has_mask ? tokens : labels)[at];
    });
    i64 padding = 0;
    write("position_ids", [&](u32 at) { return segments[at] ? positions[at] : padding++; });
    close_container(out, start, 3);
  };
}

}  // namespace dscli
