// Counts and sums for each field. They depend on the values alone, and not on their order.
#pragma once

#include <map>

#include "ordering/key_table.hpp"
#include "reports/profile.hpp"
#include "rows/table.hpp"

namespace dscli {

constexpr size_t MOST_VALUES = 100000, MOST_VALUE_BYTES = 16 << 20, MOST_BINS = 1 << 14;
constexpr size_t MOST_DIMENSIONS = 4096;
using UnsignedWide = unsigned __int128;

// What `save` wrote in another process. `merge` takes it in the same order.
class SavedState {
 public:
  explicit SavedState(Text rest) : rest_(rest) {}

  Text take(size_t size) {
    require(size <= rest_.size(), "the saved statistics are cut short");
    const Text taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }
  template <class T = u64> T next() { return load<T>(take(sizeof(T)).data()); }

 private:
  Text rest_;
};

template <class Entries> void save_entries(const Entries& table, Buffer& out) {
  out.put<u64>(table.entries.size());
  for (const auto& [key, item] : table.entries) out.put(key), out.put(item);
}

// The exact sums of finite numbers, and of their squares.
struct ExactSums {
  // Of magnitudes h * 2^32 + l: their sum, and the sums of hh, hl and ll. None can overflow.
  using Terms = std::array<UnsignedWide, 4>;
  Table<int, Terms> terms;  // by twice the binary exponent, plus one if negative

  void add_integer(Wide number, u64 times) {
    add(number < 0, u64(number < 0 ? -number : number), 0, times);
  }

  void add_float(double number) {
    const u64 bits = load<u64>(&number), biased = bits >> 52 & 2047;
    const u64 mantissa = (bits & ((1ULL << 52) - 1)) | u64(biased != 0) << 52;
    add(number < 0, mantissa, int(std::max<u64>(biased, 1)) - 1075, 1);
  }

  void merge(SavedState& in) {
    for (u64 left = in.next(); left; --left) {
      Terms& sum = terms[in.next<int>()];
      for (UnsignedWide& term : sum) term += in.next<UnsignedWide>();
    }
  }

 private:
  void add(bool negative, u64 mantissa, int exponent, u64 times) {
    const u64 high = mantissa >> 32, low = u32(mantissa);
    const u64 more[] = {mantissa, high * high, high * low, low * low};
    Terms& sum = terms[2 * exponent + negative];
    for (int at = 0; at < 4; ++at) sum[at] += UnsignedWide(more[at]) * times;
  }
};

// Finite numbers. While they are all whole and few, each is counted. After that there are exact
// sums, and bins that are as narrow as their number allows.
struct Numbers {
  struct Bin {
    double least = INFINITY;
    u64 count = 0;
  };

  Table<Wide, u64> integers;
  ExactSums sums;
  Table<u64, Bin> bins;
  double least = INFINITY, most = -INFINITY;
  Wide least_integer = Wide(1) << 64,
       most_integer = -(Wide(1) << 64);  // a float64 would round them
  bool is_listed = true, is_whole = true;

  size_t held() const { return integers.held() + sums.terms.held() + bins.held(); }

  DSCLI_INLINE void add_integer(Wide number, u64 times = 1) {
    if (!is_listed) return add_unlisted(number, times);
    integers[number] += times;
    if (integers.entries.size() > MOST_VALUES) stop_listing();
  }

  // A float32 is ordered as it prints, so that its 0.1 is JSON's, but is summed as it is.
  void add_float(double exact, double printed) {
    if (std::fabs(exact) <= 0x1p53 && exact == double(i64(exact))) return add_integer(i64(exact));
    if (is_listed) stop_listing();
    is_whole = false;
    sums.add_float(exact);
    place(printed, 1);
  }

  void save(Buffer& out) const {
    out.put<u64>(is_listed);
    if (is_listed) return save_entries(integers, out);
    out.put<u64>(is_whole), out.put(least), out.put(most), out.put(least_integer),
        out.put(most_integer);
    out.put<u64>(dropped_bits_);
    save_entries(sums.terms, out), save_entries(bins, out);
  }

  void merge(SavedState& in) {
    if (in.next()) {
      for (u64 left = in.next(); left; --left) {
        const Wide number = in.next<Wide>();
        add_integer(number, in.next());
      }
      return;
    }
    if (is_listed) stop_listing();
    is_whole &= in.next() != 0;
    least = std::min(least, in.next<double>());
    most = std::max(most, in.next<double>());
    least_integer = std::min(least_integer, in.next<Wide>());
    most_integer = std::max(most_integer, in.next<Wide>());
    for (const u64 dropped = in.next(); u64(dropped_bits_) < dropped;) widen_bins();
    sums.merge(in);
    for (u64 left = in.next(); left; --left) {
      in.next();  // its key, which follows from the bin
      add_to_bin(in.next<Bin>());
    }
    while (bins.entries.size() > MOST_BINS) widen_bins();
  }

 private:
  int dropped_bits_ = 0;

  void add_unlisted(Wide number, u64 times) {
    const u64 size = u64(number < 0 ? -number : number);
    sums.add_integer(number, times);
    least_integer = std::min(least_integer, number), most_integer = std::max(most_integer, number);
    place(number < 0 ? -double(size) : double(size), times);
  }

  DSCLI_COLD void stop_listing() {
    is_listed = false;
    for (const auto& [number, times] : std::exchange(integers, {}).entries)
      add_unlisted(number, times);
  }

  void place(double number, u64 times) {
    least = std::min(least, number), most = std::max(most, number);
    add_to_bin({number, times});
    while (bins.entries.size() > MOST_BINS) widen_bins();
  }

  DSCLI_COLD void widen_bins() {
    ++dropped_bits_;
    for (const auto& entry : std::exchange(bins, {}).entries) add_to_bin(entry.second);
  }

  void add_to_bin(Bin more) {
    Bin& bin = bins[load<u64>(&more.least) >> dropped_bits_];
    bin = {std::min(bin.least, more.least), bin.count + more.count};
  }
};

// The finite numbers at each place in a field's innermost lists, while those have one length.
struct Vectors {
  struct Dimension {
    u64 count = 0;
    double least = INFINITY, most = -INFINITY;
    ExactSums sums;

    void add(const Value& value) {
      if (!is_real(value.tag)) return;
      const double number = as_double(value) + 0.0;  // -0.0 would make the bounds depend on order
      if (!std::isfinite(number)) return;
      ++count, least = std::min(least, number), most = std::max(most, number);
      if (is_integer(value.tag)) sums.add_integer(as_integer(value), 1);
      else sums.add_float(number);
    }
  };
  std::vector<Dimension> each;
  bool varies = false;

  size_t held() const {
    size_t size = each.capacity() * sizeof(Dimension);
    for (const Dimension& one : each) size += one.sums.terms.held();
    return size;
  }

  // Takes note of a list of so many numbers, and says whether it is to be added.
  bool admits(size_t length) {
    if (varies) return false;
    if (each.empty() && length > 1 && length <= MOST_DIMENSIONS) each.resize(length);
    if (each.size() != length) give_up();
    return !varies;
  }

  void save(Buffer& out) const {
    out.put<u64>(varies), out.put<u64>(each.size());
    for (const Dimension& one : each) {
      out.put(one.count), out.put(one.least), out.put(one.most);
      save_entries(one.sums.terms, out);
    }
  }

  void merge(SavedState& in) {
    if (in.next()) give_up();
    const u64 length = in.next();
    const bool is_kept = length && admits(length);
    Dimension unused;
    for (u64 at = 0; at < length; ++at) {
      Dimension& one = is_kept ? each[at] : unused;
      one.count += in.next();
      one.least = std::min(one.least, in.next<double>());
      one.most = std::max(one.most, in.next<double>());
      one.sums.merge(in);
    }
  }

 private:
  void give_up() { varies = true, each = std::vector<Dimension>(); }
};

struct FieldStatistics {
  u64 present = 0, last_record = 0, nans = 0, infinities = 0, others = 0, booleans[2] = {};
  Numbers numbers, text_lengths;
  std::vector<Numbers> list_lengths;  // for each axis
  Vectors dimensions;
  std::optional<KeyTable> texts = KeyTable();
  std::vector<u64> text_counts;

  size_t held() const {
    size_t size = sizeof *this + numbers.held() + text_lengths.held() + 8 * text_counts.capacity();
    for (const Numbers& lengths : list_lengths) size += lengths.held();
    return size + dimensions.held() + (texts ? texts->held() : 0);
  }

  DSCLI_INLINE void add(const Value& value) {
    if (is_integer(value.tag)) {
      numbers.add_integer(as_integer(value));
    } else if (is_real(value.tag)) {
      const double number = as_double(value);
      if (std::isfinite(number)) numbers.add_float(number, as_printed(value));
      else ++(std::isnan(number) ? nans : infinities);
    } else if (is_text(value.tag)) {
      add_text(value.text(), value.tag == STRING || is_utf8(value.text()));
    } else {
      ++(value.tag == BOOL ? booleans[*value.data != 0] : others);
    }
  }

  void save(Buffer& out) const {
    for (u64 count : {present, nans, infinities, others, booleans[0], booleans[1]}) out.put(count);
    numbers.save(out), text_lengths.save(out), dimensions.save(out);
    out.put<u64>(list_lengths.size());
    for (const Numbers& lengths : list_lengths) lengths.save(out);
    out.put<u64>(texts.has_value()), out.put<u64>(text_counts.size());
    for (size_t at = 0; at < text_counts.size(); ++at) {
      out.put<u64>(texts->key(at).size()), out.append(texts->key(at));
      out.put(text_counts[at]);
    }
  }

  void merge(SavedState& in) {
    for (u64* count : {&present, &nans, &infinities, &others, booleans, booleans + 1})
      *count += in.next();
    numbers.merge(in), text_lengths.merge(in), dimensions.merge(in);
    for (u64 axis = 0, axes = in.next(); axis < axes; ++axis) {
      if (list_lengths.size() <= axis) list_lengths.resize(axis + 1);
      list_lengths[axis].merge(in);
    }
    if (!in.next()) stop_listing_texts();
    for (u64 left = in.next(); left; --left) {
      const Text text = in.take(in.next());
      count_text(text, in.next());
    }
  }

 private:
  size_t text_bytes_ = 0;

  void add_text(Text text, bool is_unicode) {
    text_lengths.add_integer(is_unicode ? count_code_points(text) : text.size());
    count_text(text, 1);
  }

  DSCLI_INLINE void count_text(Text text, u64 times) {
    if (!texts) return;
    const size_t number = texts->add(text);
    if (number == text_counts.size()) text_counts.push_back(0), text_bytes_ += text.size();
    text_counts[number] += times;
    if (texts->size() > MOST_VALUES || text_bytes_ > MOST_VALUE_BYTES) stop_listing_texts();
  }

  void stop_listing_texts() { texts.reset(), text_counts = std::vector<u64>(); }
};

class Statistician {
 public:
  u64 records = 0;
  // By path, so that nested fields meet the flat keys that spell them.
  std::map<std::string, FieldStatistics> fields;

  size_t held() const {
    size_t size = 0;
    for (const auto& field : fields) size += field.second.held();
    return size;
  }

  void observe(const Batch& in, Batch& status) {
    for_each_row(in.as(Form::VALUES), status, [&](const Row& row) {
      ++records;
      size_t guess = 0;
      for_each_field(value_at(row.data), [&](const Member& member) {
        if (!member.key.empty() || member.value.tag != NUL) visit(root_, member, guess);
      });
    });
  }

  void save(Buffer& out) const {
    out.put(records), out.put<u64>(fields.size());
    for (const auto& [path, field] : fields) {
      out.put<u64>(path.size()), out.append(path);
      field.save(out);
    }
  }

  // As if it had observed the other's records too.
  void merge(SavedState in) {
    records += in.next();
    for (u64 left = in.next(); left; --left) fields[std::string(in.take(in.next()))].merge(in);
  }

 private:
  struct Place : PathTree<Place> {
    std::string path;
    FieldStatistics* statistics = nullptr;
  } root_;
  size_t known_ = 0;

  void visit(Place& parent, const Member& member, size_t& guess) {
    const size_t before = known_;
    Place& place = parent.field(member.key, guess, [&] { count_field(known_, member.key); });
    if (known_ != before)
      place.path = concat({parent.path, &parent == &root_ ? "" : "/", member.key});
    visit(place, member.value, 0);
  }

  void visit(Place& place, const Value& given, size_t axis) {
    if (is_object(given.tag)) {
      size_t guess = 0;
      for (const Member& member : Members(given)) visit(place, member, guess);
      return;
    }
    if (!place.statistics) place.statistics = &fields[place.path];
    if (given.tag == NUL) return;
    FieldStatistics& field = *place.statistics;
    field.present += std::exchange(field.last_record, records) != records;
    if (!is_list(given.tag)) return field.add(given);
    if (field.list_lengths.size() <= axis) field.list_lengths.resize(axis + 1);
    field.list_lengths[axis].add_integer(given.count);
    size_t at = 0;
    for (const Value& item : Items(given)) {
      if (is_real(item.tag) && field.dimensions.admits(given.count))
        field.dimensions.each[at].add(item);
      ++at;
      if (is_fixed(item.tag)) field.add(item);
      else visit(place, item, axis + 1);
    }
  }
};

}  // namespace dscli
