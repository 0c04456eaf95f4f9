// Pads the lists of a batched record to one shape, and notes how long each was.
#pragma once

#include "records/labels.hpp"

namespace dscli {

constexpr Text LENGTH_SUFFIX = "_length", MASK_SUFFIX = "_mask";

// What the options and the declared type say of one field. Values are packed; empty means none.
struct PadRule {
  std::string path;
  bool skip = false;
  bool named = false;      // by an option, which must not go unheeded
  i64 length = -1;         // from --pad-to
  std::vector<i64> shape;  // if it is declared
  std::string filler;      // the declared type's, or one that --pad-value gave for this field
  std::string sample;      // stands for the items of a loose field when a batch has none
};

struct PadOptions {
  bool truncate = false, left = false, mask = false;
  Paths with_ignored;  // where IGNORED is expected; elsewhere it shows labels that came unforeseen
};

class Padder {
 public:
  // `filler` serves the loose fields of its own kind that have none.
  Padder(std::vector<PadRule> rules, std::string filler, PadOptions options)
      : rules_(std::move(rules)), common_filler_(std::move(filler)), options_(std::move(options)) {}

  void operator()(const Row& row, Buffer& out) {
    const Value record = value_at(row.data);
    path_.clear();
    if (is_object(record.tag)) return pad_fields(record, out);
    path_ = BARE_NAME;
    if (!prepare(record)) return write_value(out, record);
    const size_t start = open_container(out, STRUCT);
    write_column(BARE_NAME, record, out);
    close_container(out, start, 2 + options_.mask);
  }

 private:
  static constexpr double LARGEST = 0x1p31;
  std::vector<PadRule> rules_;
  std::string common_filler_;
  PadOptions options_;

  // The column at hand.
  std::string path_;
  const PadRule* rule_ = nullptr;
  std::vector<u32> shape_;
  std::optional<Value> sample_;
  size_t sample_depth_ = 0;
  bool only_tensors_ = false;
  Buffer filler_;

  void pad_fields(const Value& record, Buffer& out) {
    const size_t start = open_container(out, record.tag), above = path_.size();
    size_t count = record.count;
    for (Members members(record); members.more(); path_.resize(above)) {
      const auto [key, value] = members.next();
      path_ += key;
      if (prepare(value)) {
        require_free_name(record, key, LENGTH_SUFFIX);
        if (options_.mask) require_free_name(record, key, MASK_SUFFIX);
        write_column(key, value, out);
        count += 1 + options_.mask;
        continue;
      }
      write_key(out, key);
      const bool entered = value.tag == STRUCT && !(rule_ && rule_->skip);
      path_ += '/';
      if (entered) pad_fields(value, out);
      else write_value(out, value);
    }
    close_container(out, start, count);
  }

  void require_free_name(const Value& record, Text key, Text suffix) const {
    for (const Member& member : Members(record))
      if (const Text other = member.key;
          other.substr(0, key.size()) == key && other.substr(key.size()) == suffix)
        fail(CONFLICT, "--pad would overwrite this field; first rename or drop it with select",
             concat({path_, suffix}));
  }

  // Finds the shape and the filler of a column, if it is one of lists.
  bool prepare(const Value& column) {
    rule_ = nullptr;
    for (const PadRule& rule : rules_) {
      if (same_text(rule.path, path_)) rule_ = &rule;
      else if (rule.named && is_list(column.tag) && lies_under(rule.path, path_))
        fail(
            CONFLICT,
            "it lies in an object that is listed whole, so it cannot be padded; first move it out with select --rename",
            rule.path);
    }
    if (!is_list(column.tag) || (rule_ && rule_->skip)) return false;
    bool any_list = false, any_value = false;
    for (Items rows(column); rows.more() && !any_list;) {
      const Tag tag = rows.next().tag;
      any_list = is_list(tag);
      any_value |= tag != NUL;
    }
    if (!any_list && (!rule_ || (any_value && !rule_->named))) return false;
    if (!any_list && any_value)
      fail(CONFLICT, "its records hold single values, and only lists can be padded", path_);

    shape_.assign(std::max<size_t>(1, rule_ ? rule_->shape.size() : 0), 0);
    sample_.reset();
    only_tensors_ = true;
    for (const Value& row : Items(column)) {
      only_tensors_ &= row.tag == TENSOR || row.tag == NUL;
      measure(row, 0);
    }
    if (sample_ && sample_depth_ != shape_.size()) refuse_mixed();
    for (size_t axis = 0; rule_ && axis < rule_->shape.size(); ++axis)
      if (rule_->shape[axis] >= 0) shape_[axis] = u32(rule_->shape[axis]);
    if (rule_ && rule_->length >= 0) {
      if (shape_[0] > rule_->length && !options_.truncate)
        fail(CONFLICT,
             {"a list of ", shape_[0], " in the batch that starts here is longer than --pad-to ",
              path_, "=", rule_->length, "; raise that, or add --truncate"},
             path_);
      shape_[0] = u32(rule_->length);
    }
    choose_filler();
    require_known_labels(column);
    only_tensors_ = only_tensors_ && is_fixed(Tag(*filler_.data())) && shape_.size() <= MAX_RANK;
    double size = double(column.count) * double(filler_.size() - only_tensors_);
    for (u32 length : shape_) size *= std::max<u32>(length, 1);
    if (size > LARGEST)
      fail(DAMAGED,
           "once padded, the batch passes the limit of 2 GiB; use a smaller --size or --pad-to",
           path_);
    return true;
  }

  void require_known_labels(const Value& column) const {
    const Paths& known = options_.with_ignored;
    if (std::find(known.begin(), known.end(), path_) != known.end()) return;
    if (!uses_ignored(value_at(filler_.data())) && uses_ignored(column))
      fail(CONFLICT,
           {"the batch that starts here uses -100 as labels do, and the first records do not; ",
            "--pad-value ", path_, "=-100 pads every batch with it"},
           path_);
  }

  [[noreturn]] void refuse_mixed() const {
    fail(CONFLICT,
         {"lists and single values are mixed here, so they cannot be padded to one shape; --cast ",
          path_, "=json leaves the field alone"},
         path_);
  }

  void measure(const Value& value, size_t depth) {
    if (value.tag == NUL) return;
    if (!is_list(value.tag) || (rule_ && depth && depth == rule_->shape.size()))
      return note_item(value, depth);
    const size_t rank = value.tag == TENSOR ? value.rank : 1;
    if (shape_.size() < depth + rank) shape_.resize(depth + rank);
    for (size_t axis = 0; axis < rank; ++axis)
      shape_[depth + axis] =
          std::max(shape_[depth + axis], axis ? value.dim(int(axis)) : value.count);
    static constexpr u8 ZEROS[16] = {};
    if (value.tag == TENSOR)
      return note_item(scalar_view(value.dtype, ZEROS, WIDTH[value.dtype]), depth + rank);
    for (const Value& item : Items(value)) measure(item, depth + 1);
  }

  DSCLI_INLINE void note_item(const Value& item, size_t depth) {
    if (!sample_) {
      sample_ = item;
      sample_depth_ = depth;
    }
    if (depth != sample_depth_) refuse_mixed();
    only_tensors_ &= item.tag == sample_->tag;
  }

  void choose_filler() {
    filler_.clear();
    if (rule_ && !rule_->shape.empty()) {
      only_tensors_ &= !sample_ || sample_->tag == u8(rule_->filler[0]);
      return filler_.append(rule_->filler);
    }
    const bool own = rule_ && !rule_->filler.empty();
    const std::string& given = own ? rule_->filler : common_filler_;
    if (!sample_ && rule_ && !rule_->sample.empty()) sample_ = value_at(bytes_of(rule_->sample));
    if (!sample_) return given.empty() ? write_fixed<i64>(filler_, I64, 0) : filler_.append(given);
    if (given.empty()) return write_blank(*sample_, filler_);
    const Value filler = value_at(bytes_of(given));
    if (!own && family(filler.tag) != family(sample_->tag)) return write_blank(*sample_, filler_);
    if (!write_like(filler, *sample_, filler_))
      fail(CONFLICT,
           {"--pad-value ", describe(filler), " does not fit items such as ", describe(*sample_),
            "; give one that does with --pad-value ", path_, "=VALUE"},
           path_);
  }

  static Tag family(Tag tag) {
    return is_real(tag) || is_complex(tag) ? NUMBER
           : is_text(tag)                  ? STRING
           : is_object(tag)                ? OBJECT
                                           : tag;
  }

  // A list of JSON takes any number, but a tensor only those of its dtype.
  bool write_like(const Value& filler, const Value& sample, Buffer& out) const {
    if (family(filler.tag) != family(sample.tag)) return false;
    if (only_tensors_ && is_fixed(sample.tag)) {
      out.push(sample.tag);
      return convert_fixed(filler, sample.tag, CAST, out.extend(WIDTH[sample.tag]));
    }
    if (sample.tag == BYTES && is_text(filler.tag)) write_text(out, BYTES, filler.text());
    else write_value(out, filler);
    return true;
  }

  // The 0, false or "" that goes with `sample`.
  static void write_blank(const Value& sample, Buffer& out) {
    if (is_fixed(sample.tag)) {
      out.push(sample.tag);
      out.zeros(WIDTH[sample.tag]);
    } else if (sample.tag == NUMBER) {
      write_fixed<i64>(out, I64, 0);
    } else if (is_object(sample.tag)) {
      write_each_member(sample, out, [&](const Member& member) { write_blank(member.value, out); });
    } else {
      write_value(out, scalar_view(is_list(sample.tag) ? LIST : sample.tag, "", 0));
    }
  }

  void write_column(Text key, const Value& column, Buffer& out) const {
    write_key(out, key);
    const size_t start = open_container(out, LIST);
    for (const Value& row : Items(column)) {
      if (only_tensors_)
        write_tensor_header(out, Tag(*filler_.data()), int(shape_.size()), shape_.data(),
                            row.feature);
      write_padded(row, 0, out);
    }
    close_container(out, start, column.count);
    write_suffixed_key(key, LENGTH_SUFFIX, out);
    write_tensor_header(out, I64, 1, &column.count);
    for (const Value& item : Items(column)) out.put<i64>(std::min(item.count, shape_[0]));
    if (options_.mask) write_mask(key, column, out);
  }

  static void write_suffixed_key(Text key, Text suffix, Buffer& out) {
    out.put(u32(key.size() + suffix.size()));
    out.append(key);
    out.append(suffix);
  }

  void write_mask(Text key, const Value& column, Buffer& out) const {
    const u32 length = shape_[0], dims[] = {column.count, length};
    write_suffixed_key(key, MASK_SUFFIX, out);
    write_tensor_header(out, BOOL, 2, dims);
    for (const Value& item : Items(column)) {
      const u32 kept = std::min(item.count, length), before = options_.left ? length - kept : 0;
      out.zeros(before);
      std::fill_n(out.extend(kept), kept, 1);
      out.zeros(length - kept - before);
    }
  }

  // A missing list counts as empty. Of tensors, only the elements are written.
  void write_padded(const Value& list, size_t axis, Buffer& out) const {
    const u32 length = shape_[axis], kept = std::min(list.count, length);
    const size_t start =
        only_tensors_ ? 0 : open_container(out, LIST | (list.feature ? FEATURE_BIT : 0));
    const u32 before = options_.left ? length - kept : 0, end = before + kept;
    Items items(list);
    if (axis + 1 < shape_.size()) {
      for (u32 i = 0; i < length; ++i)
        write_padded(i >= before && i < end ? items.next() : Value(), axis + 1, out);
    } else {
      const Text filler = filler_.text().substr(only_tensors_);
      for (u32 i = 0; i < before; ++i) out.append(filler);
      if (only_tensors_) out.append(list.data, kept * filler.size());
      else
        for (u32 i = 0; i < kept; ++i) write_value(out, items.next());
      for (u32 i = end; i < length; ++i) out.append(filler);
    }
    if (!only_tensors_) close_container(out, start, length);
  }
};

// A record becomes the number of boundaries at or below the length of its field.
inline Convert bucket_number(std::string path, std::vector<i64> boundaries) {
  return [=, scratch = Buffer()](const Row& row, Buffer& out) mutable {
    const Value field = find_field(value_at(row.data), path, scratch).value_or(Value());
    Wide length = field.count;
    if (is_text(field.tag))
      length = field.tag == STRING ? count_code_points(field.text()) : field.size;
    else if (is_integer(field.tag)) length = as_integer(field);
    else if (!is_list(field.tag) && field.tag != NUL)
      fail(CONFLICT, {"--bucket-by needs a list, text or an integer length, not ", describe(field)},
           path);
    write_fixed<i64>(
        out, I64,
        std::upper_bound(boundaries.begin(), boundaries.end(), length) - boundaries.begin());
  };
}

}  // namespace dscli
