// Splits a record's lists on their first axis, into one record for each item.
#pragma once

#include <map>

#include "records/pad.hpp"

namespace dscli {

struct Unbatching {
  Paths whole;                                      // lists to repeat
  bool unpad = false;                               // F_length holds the true lengths of F,
  std::map<std::string, std::string> length_paths;  // unless another field, or none, is named here
  bool restores_bare = false;                       // a lone, padded `value` was a bare one
  bool left = false;                                // the padding comes first
  bool masks = false;                               // an F_mask of bools goes with F_length
  bool checks_side = false;  // it refuses what looks padded on the other side
};

// Where the padding could be, judging by the values.
struct Sides {
  bool left = true, right = true;
  bool usual = true;  // on the right, with the values that need no option
};

// Repeating values can make a record grow without bound, so the results come a portion at a time.
class Unbatcher {
 public:
  Unbatching options;

  // `in` must live until `take` has nothing left.
  void supply(const Batch& in) {
    in_ = &in.as(Form::VALUES);
    next_ = left_ = 0;
  }

  Sides possible_sides(const Batch& in) {
    Sides sides;
    for (const Row& row : in.as(Form::VALUES).rows) {
      find_columns(value_at(row.data));
      for (const Column& column : columns_) {
        sides.left &= fits(column, true);
        sides.right &= fits(column, false);
        sides.usual &= fits(column, false, true);
      }
    }
    return sides;
  }

  void take(size_t limit, Batch& out) {
    out.form = Form::VALUES;
    try {
      while (in_ && out.is_below(limit)) {
        if (left_) write_row(out);
        else if (next_ < in_->rows.size()) begin(in_->rows[next_++]);
        else in_ = nullptr;
      }
    } catch (Fault& fault) {
      out.stop(std::move(fault), in_->rows[next_ - 1]);
      in_ = nullptr;
    }
  }

 private:
  static constexpr size_t NONE = SIZE_MAX;
  enum Role { REPEAT, SPLIT, LENGTHS, MASK, PARENT };
  struct Column {
    Role role;
    Text key;
    std::string path;
    Value value, item;
    size_t parent, end, lengths;  // positions in `columns_`, where a parent's members follow it
    Items items;
    std::shared_ptr<Buffer> unflattened;
  };
  const Batch* in_ = nullptr;
  size_t next_ = 0;

  // The record at hand.
  std::vector<Column> columns_;
  std::string path_;
  Tag tag_ = STRUCT;
  bool bare_ = false;
  u32 left_ = 0;

  void find_columns(const Value& record) {
    tag_ = record.tag;
    columns_.clear();
    path_.clear();
    if (is_object(tag_)) collect(record, NONE);
    else collect_member({BARE_NAME, record}, NONE);
    size_t fields = is_object(tag_) ? record.count : 1;
    const bool unpadded = options.unpad && pair_lengths(fields);
    bare_ = !is_object(tag_) || (unpadded && options.restores_bare && fields == 1 &&
                                 columns_[0].key == BARE_NAME && columns_[0].role == SPLIT);
  }

  void begin(const Row& row) {
    find_columns(value_at(row.data));
    left_ = count_rows();
    for (const Column& column : columns_) require_side(column);
    for (Column& column : columns_)
      if (column.role == SPLIT || column.role == LENGTHS) column.items = Items(column.value);
  }

  void write_row(Batch& out) {
    --left_;
    for (Column& column : columns_)
      if (column.role == SPLIT || column.role == LENGTHS) column.item = column.items.next();
    if (bare_) write_item(columns_[0], out.data);
    else write_object(tag_, 0, columns_.size(), out.data);
    out.commit(in_->rows[next_ - 1]);
  }

  void collect(const Value& object, size_t parent) {
    for (const Member& member : Members(object)) collect_member(member, parent);
  }

  void collect_member(const Member& member, size_t parent) {
    const size_t above = path_.size(), position = columns_.size();
    path_ += member.key;
    Role role = is_list(member.value.tag) ? SPLIT : is_object(member.value.tag) ? PARENT : REPEAT;
    for (const std::string& path : options.whole)
      if (path == path_ || lies_under(path_, path)) role = REPEAT;
    columns_.push_back(
        {role, member.key, path_, member.value, {}, parent, 0, NONE, Items(Value()), nullptr});
    path_ += '/';
    if (role == PARENT) collect(member.value, position);
    columns_[position].end = columns_.size();
    path_.resize(above);
  }

  bool pair_lengths(size_t& fields) {
    bool any = false;
    for (Column& column : columns_) {
      const bool holds_lists =
          column.role == SPLIT && column.value.count && is_list(Items(column.value).next().tag);
      if (!holds_lists && !(column.role == SPLIT && column.value.feature)) continue;
      const auto named = options.length_paths.find(column.path);
      const std::string path = named == options.length_paths.end()
                                   ? concat({column.path, LENGTH_SUFFIX})
                                   : named->second;
      for (size_t i = 0; i < columns_.size() && !path.empty(); ++i) {
        Column& lengths = columns_[i];
        if (lengths.role != SPLIT || lengths.path != path) continue;
        if (column.value.feature) unflatten(column, lengths.value.count);
        lengths.role = LENGTHS;
        column.lengths = i;
        fields -= lengths.parent == NONE;
        any = true;
      }
    }
    for (Column& column : columns_)
      if (options.masks && column.role == SPLIT && column.lengths == NONE && pair_mask(column))
        fields -= column.parent == NONE;
    return any;
  }

  bool pair_mask(Column& mask) {
    const Value& rows = mask.value;
    const size_t stem = mask.path.size() - std::min(mask.path.size(), MASK_SUFFIX.size());
    if (Text(mask.path).substr(stem) != MASK_SUFFIX || !rows.count) return false;
    const Value row = Items(rows).next();
    if (!is_list(row.tag) || (row.count && Items(row).next().tag != BOOL)) return false;
    const std::string path = concat({Text(mask.path).substr(0, stem), LENGTH_SUFFIX});
    for (size_t i = 0; i < columns_.size(); ++i)
      if (columns_[i].role == LENGTHS && columns_[i].path == path) {
        mask.role = MASK, mask.lengths = i;
        return true;
      }
    return false;
  }

  static bool is_usual_filler(const Value& value) {
    if (is_list(value.tag) || is_object(value.tag)) return true;  // these take no option
    const Text start = value.tag == NUMBER ? value.text().substr(0, 8) : value.text();
    return start.find_first_not_of('\0') == Text::npos || uses_ignored(value);
  }

  // Padding is one value, and a mask is false there alone.
  bool fits(const Column& column, bool left, bool only_usual = false) const {
    if (column.lengths == NONE) return true;
    std::optional<Value> filler;
    Items lengths(columns_[column.lengths].value);
    for (Items rows(column.value); rows.more() && lengths.more();) {
      const Value row = rows.next(), given = unwrapped(lengths.next());
      if (!can_cut(row, given)) continue;
      const u32 padding = row.count - u32(as_integer(given));
      const u32 start = left ? 0 : row.count - padding, end = start + padding;
      Items items(row);
      if (column.role == MASK) {
        for (u32 at = 0; at < row.count; ++at)
          if (const Value item = items.next();
              item.tag != BOOL || bool(*item.data) == (at >= start && at < end))
            return false;
      } else if (padding) {
        for (u32 at = 0; at < start; ++at) items.next();
        if (!filler) filler = Items(items).next();
        for (u32 at = start; at < end; ++at)
          if (!same_text(items.next().text(), filler->text())) return false;
      }
    }
    return !only_usual || !filler || is_usual_filler(*filler);
  }

  void require_side(const Column& column) const {
    if ((!options.checks_side && column.role != MASK) || fits(column, options.left)) return;
    if (fits(column, !options.left))
      fail(
          CONFLICT,
          {"it looks padded on the ", options.left ? "right" : "left", ", and would be cut on the ",
           options.left ? "left" : "right", "; say which it is with --unpad --pad-side SIDE"},
          column.path);
    if (column.role == MASK)
      fail(CONFLICT,
           {"it is not the mask of '", columns_[column.lengths].path,
            "', and would be dropped as one; first rename or drop it with select"},
           column.path);
  }

  static bool can_cut(const Value& row, const Value& length) {
    return is_list(row.tag) && is_integer(length.tag) && as_integer(length) >= 0 &&
           as_integer(length) <= row.count;
  }

  // Without a sidecar, an Example's padded rows lie end to end in one feature.
  static void unflatten(Column& column, u32 rows) {
    if (!rows || column.value.count % rows) return;
    Buffer& out = *(column.unflattened = std::make_shared<Buffer>());
    const size_t start = open_container(out, LIST);
    Items items(column.value);
    for (u32 row = 0, width = column.value.count / rows; row < rows; ++row) {
      const size_t inner = open_container(out, LIST);
      for (u32 i = 0; i < width; ++i) write_value(out, items.next());
      close_container(out, inner, width);
    }
    close_container(out, start, rows);
    column.value = value_at(out.data());
  }

  // A loose feature of one element is a single value, to be repeated beside longer lists.
  u32 count_rows() {
    const Column* first = nullptr;
    bool any_single = false, only_features = true;
    auto is_single = [](const Column& column) {
      return column.role == SPLIT && column.value.is_single();
    };
    for (const Column& column : columns_) {
      if (column.role != SPLIT && column.role != LENGTHS) continue;
      only_features &= column.value.feature || column.unflattened;
      any_single |= is_single(column);
      if (is_single(column)) continue;
      if (!first) first = &column;
      if (column.value.count == first->value.count) continue;
      fail(CONFLICT,
           {"this list has ", column.value.count, " items but '", first->path, "' has ",
            first->value.count, "; repeat one of them whole with --keep"},
           column.path);
    }
    if (!first && !any_single)
      fail(CONFLICT,
           "the record has no list to split; if one is missing, give it with --fill FIELD=[]");
    for (Column& column : columns_) {
      if (!is_single(column)) continue;
      column.role = REPEAT;
      if (only_features) column.value = unwrapped(column.value);
    }
    return first ? first->value.count : 1;
  }

  void write_object(Tag tag, size_t from, size_t to, Buffer& out) const {
    const size_t start = open_container(out, tag);
    size_t count = 0;
    for (size_t i = from; i < to; i = columns_[i].end) {
      const Column& column = columns_[i];
      if (column.role == LENGTHS || column.role == MASK) continue;
      write_key(out, column.key);
      if (column.role == PARENT) write_object(column.value.tag, i + 1, column.end, out);
      else write_item(column, out);
      ++count;
    }
    close_container(out, start, count);
  }

  void write_item(const Column& column, Buffer& out) const {
    if (column.lengths == NONE)
      return write_value(out, column.role == REPEAT ? column.value : column.item);
    const Value &row = column.item, given = unwrapped(columns_[column.lengths].item);
    if (!can_cut(row, given))
      fail(CONFLICT,
           {"'", columns_[column.lengths].path, "' gives the length ", describe(given), ", which ",
            describe(row), " cannot be cut to; drop that field with select to keep the padding"},
           column.path);
    const u32 length = u32(as_integer(given)), before = options.left ? row.count - length : 0;
    if (row.tag == TENSOR) {
      write_tensor_header(out, row.dtype, row.rank, row.dims, row.feature);
      store(out.data() + out.size() - 4 * row.rank, length);
      const size_t stride = length ? row.size / row.count : 0;
      return out.append(row.data + stride * before, stride * length);
    }
    const size_t start = open_container(out, LIST | (row.feature ? FEATURE_BIT : 0));
    Items items(row);
    for (u32 i = 0; i < before; ++i) items.next();
    for (u32 i = 0; i < length; ++i) write_value(out, items.next());
    close_container(out, start, length);
  }
};

}  // namespace dscli
