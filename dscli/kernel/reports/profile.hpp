// What values were seen at each path. Settling, `check` and `inspect` all read this.
#pragma once

#include <array>
#include <unordered_map>

#include "json/print.hpp"

namespace dscli {

// Counted beside the tags: the values that decide which number type can hold a field.
enum Trait {
  BELOW_ZERO = TENSOR + 1,
  PAST_INT64,
  PAST_FLOAT64,
  PAST_FLOAT32,
  HUGE_NUMBER,
  EMPTY_OBJECT,
  FEATURE,
  NOT_A_NUMBER,
  KINDS
};
constexpr const char* TRAIT_NAME[] = {"negative", "past_int64",   "past_float64", "past_float32",
                                      "huge",     "empty_object", "feature",      "nan"};

inline const char* kind_name(int kind) {
  return kind < BELOW_ZERO ? TAG_NAME[kind] : TRAIT_NAME[kind - BELOW_ZERO];
}

// The first value of its kind, for messages.
struct Observation {
  int kind;
  Row row;
  std::string example;
};

struct Extent {
  u64 least = UINT64_MAX, most = 0, total = 0;
  Row least_at{}, most_at{};

  DSCLI_INLINE void add(u64 size, const Row& row, u64 times = 1) {
    if (size < least) least = size, least_at = row;
    if (size > most) most = size, most_at = row;
    total += size * times;
  }
  void merge(const Extent& other) {
    if (other.least < least) least = other.least, least_at = other.least_at;
    if (other.most > most) most = other.most, most_at = other.most_at;
    total += other.total;
  }
};

// For the deviation. The sums are of distances from the first number, which keeps their digits.
struct Moments {
  double count = 0, pivot = 0, first = 0, second = 0;

  DSCLI_INLINE void add(double number) {
    if (!count++) pivot = number;
    first += number - pivot;
    second += (number - pivot) * (number - pivot);
  }
  void merge(const Moments& other) {
    if (!other.count) return;
    if (!count) pivot = other.pivot;
    const double shift = other.pivot - pivot;
    second += other.second + shift * (2 * other.first + other.count * shift);
    first += other.first + other.count * shift;
    count += other.count;
  }
  double squares_from_mean() const { return count ? second - first * first / count : 0; }
};

inline void count_field(size_t& known, Text key) {
  if (++known > MAX_FIELDS)
    fail(
        DAMAGED,
        "more than the limit of 100,000 distinct fields; store such an object whole with --cast FIELD=json",
        key);
}

// A node for each path that values have.
template <class Self> struct PathTree {
  std::string name;
  std::unique_ptr<Self> item;
  std::vector<std::unique_ptr<Self>> fields;

  Self& item_node() {
    if (!item) item = std::make_unique<Self>();
    return *item;
  }

  // `guess` moves on to the next field, since fields nearly always come in order. `adding` is
  // called before a new one is made.
  template <class Adding> DSCLI_INLINE Self& field(Text key, size_t& guess, Adding adding) {
    if (guess >= fields.size() || !same_text(fields[guess]->name, key))
      guess = find_or_add(key, adding);
    return *fields[guess++];
  }

 private:
  std::unordered_map<Text, size_t> positions_;

  template <class Adding> size_t find_or_add(Text key, Adding adding) {
    if (const auto found = positions_.find(key); found != positions_.end()) return found->second;
    adding();
    fields.push_back(std::make_unique<Self>());
    fields.back()->name = key;
    positions_.emplace(fields.back()->name, fields.size() - 1);
    return fields.size() - 1;
  }
};

struct Profile : PathTree<Profile> {
  u64 count = 0;
  std::array<u64, KINDS> occurrences{};
  std::vector<Observation> observations;
  Extent lengths, text_bytes;
  u64 most_characters = 0;
  i64 least_integer = INT64_MAX, most_integer = INT64_MIN;
  u64 least_large = UINT64_MAX, most_large = 0;                    // integers past int64
  double least_float = INFINITY, most_float = -INFINITY, sum = 0;  // of the finite ones
  Moments moments;
  u64 infinities = 0;

  // `known` counts the distinct fields of the whole tree.
  void observe(const Value& value, const Row& row, size_t& known) {
    ++count;
    if (value.tag == TENSOR) return observe_tensor(value, row);
    see(is_object(value.tag) ? OBJECT : value.tag, value, row);
    if (is_integer(value.tag)) {
      observe_integer(value, row);
    } else if (is_real(value.tag)) {
      observe_float(value, row);
    } else if (is_text(value.tag)) {
      text_bytes.add(value.size, row);
      if (value.size > most_characters)
        most_characters = value.tag == BYTES
                              ? value.size
                              : std::max<u64>(most_characters, count_code_points(value.text()));
    } else if (value.tag == BOOL) {
      sum += *value.data != 0;
    } else if (value.tag == LIST) {
      lengths.add(value.count, row);
      if (value.feature) see(FEATURE, value, row);
      Profile& inner = item_node();
      if (value.feature && !value.count) inner.see(BYTES, value, row, 0);
      for (const Value& item : Items(value)) inner.observe(item, row, known);
    } else if (is_object(value.tag)) {
      if (!value.count) see(EMPTY_OBJECT, value, row);
      observe_members(value.data, value.count, row, known);
    }
  }

  // `later` must come later in the stream, so that the first observations stay first.
  // `place` follows the first record of each field, for a fault.
  void merge(const Profile& later, size_t& known, Row& place) {
    for (const Observation& observation : later.observations)
      if (!has_seen(observation.kind)) add_observation(observation);
    count += later.count;
    for (int kind = 0; kind < KINDS; ++kind) occurrences[kind] += later.occurrences[kind];
    lengths.merge(later.lengths);
    text_bytes.merge(later.text_bytes);
    most_characters = std::max(most_characters, later.most_characters);
    least_integer = std::min(least_integer, later.least_integer);
    most_integer = std::max(most_integer, later.most_integer);
    least_large = std::min(least_large, later.least_large);
    most_large = std::max(most_large, later.most_large);
    least_float = std::min(least_float, later.least_float);
    most_float = std::max(most_float, later.most_float);
    sum += later.sum;
    moments.merge(later.moments);
    infinities += later.infinities;
    if (later.item) item_node().merge(*later.item, known, place);
    size_t guess = 0;
    for (const auto& other : later.fields) {
      if (!other->observations.empty()) place = other->observations[0].row;
      counted_field(other->name, guess, known).merge(*other, known, place);
    }
  }

 private:
  u64 seen_ = 0;

  bool has_seen(int kind) const { return seen_ >> kind & 1; }

  void add_observation(Observation observation) {
    seen_ |= 1ULL << observation.kind;
    observations.push_back(std::move(observation));
  }

  DSCLI_COLD void see_first(int kind, const Value& value, const Row& row) {
    add_observation({kind, row, describe(value)});
  }

  DSCLI_INLINE void see(int kind, const Value& value, const Row& row, u64 times = 1) {
    if (!has_seen(kind)) see_first(kind, value, row);
    occurrences[kind] += times;
  }

  DSCLI_INLINE Profile& counted_field(Text key, size_t& guess, size_t& known) {
    return field(key, guess, [&] { count_field(known, key); });
  }

  __attribute__((noinline)) void observe_members(const u8* at, u32 left, const Row& row,
                                                 size_t& known) {
    for (size_t guess = 0; left; --left) {
      const Text key = text_of(at + 4, load<u32>(at));
      at += 4 + key.size();
      Profile& field = counted_field(key, guess, known);
      if (const u8* end = field.observe_usual(at, row)) at = end;
      else at = field.observe_packed(at, row, known);
    }
  }

  __attribute__((noinline)) const u8* observe_packed(const u8* at, const Row& row, size_t& known) {
    observe(read_value(at), row, known);
    return at;
  }

  // For a loose feature that shows nothing for the first time. It returns where the packed value
  // ends, or null if it observed nothing.
  DSCLI_INLINE const u8* observe_usual(const u8* at, const Row& row) {
    if (!(*at & FEATURE_BIT) || !has_seen(FEATURE) || !item) return nullptr;
    Profile& inner = *item;
    u32 length = 1;
    if (*at == (TENSOR | FEATURE_BIT)) {
      if (at[2] != 1 || !(length = load<u32>(at + 3))) return nullptr;
      if (at[1] == I64)
        at = inner.add_usual<i64>(at + 7, length, I64, inner.least_integer, inner.most_integer);
      else if (at[1] == F32)
        at = inner.add_usual<float>(at + 7, length, F32, inner.least_float, inner.most_float);
      else at = nullptr;
      if (!at) return nullptr;
    } else {
      if (load<u32>(at + 5) != 1 || at[9] != BYTES || !inner.has_seen(BYTES)) return nullptr;
      const u64 size = load<u32>(at + 10);
      inner.text_bytes.add(size, row);
      inner.most_characters = std::max(inner.most_characters, size);
      ++inner.occurrences[BYTES];
      at += 14 + size;
    }
    inner.count += length;
    ++count, ++occurrences[LIST], ++occurrences[FEATURE];
    lengths.add(length, row);
    return at;
  }

  // The same sums in the same order as `add_to_sums`, unless a number has a trait.
  template <class Number, class Wider>
  DSCLI_INLINE const u8* add_usual(const u8* at, u32 length, Tag dtype, Wider& least, Wider& most) {
    if (!has_seen(dtype) || !moments.count) return nullptr;
    const double pivot = moments.pivot;
    double total = sum, first = moments.first, second = moments.second;
    Wider low = least, high = most;
    const u64 limit = has_seen(PAST_FLOAT32) ? (1ULL << 53) - 1 : 1 << 24;
    for (const u8* end = at + length * sizeof(Number); at < end; at += sizeof(Number)) {
      const Wider number = load<Number>(at);
      if (std::is_integral_v<Number> ? u64(number) > limit : !std::isfinite(number)) return nullptr;
      low = std::min(low, number), high = std::max(high, number);
      const double distance = double(number) - pivot;
      total += double(number), first += distance, second += distance * distance;
    }
    least = low, most = high, sum = total;
    moments = {moments.count + length, pivot, first, second};
    occurrences[dtype] += length;
    return at;
  }

  DSCLI_INLINE void add_to_sums(double number) { sum += number, moments.add(number); }

  DSCLI_INLINE void observe_integer(const Value& value, const Row& row) {
    const Wide number = as_integer(value);
    if (number > INT64_MAX) {
      see(PAST_INT64, value, row);
      least_large = std::min(least_large, u64(number));
      most_large = std::max(most_large, u64(number));
      add_to_sums(double(u64(number)));
    } else {
      least_integer = std::min(least_integer, i64(number));
      most_integer = std::max(most_integer, i64(number));
      add_to_sums(double(i64(number)));
    }
    if (number < 0) see(BELOW_ZERO, value, row);
    if (number > 1 << 24 || number < -(1 << 24)) {
      if (!fits_double(number)) see(PAST_FLOAT64, value, row);
      else if (!has_seen(PAST_FLOAT32) && !prints_back(double(number)))
        see(PAST_FLOAT32, value, row);
    }
  }

  static bool prints_back(double number) {
    const float narrow = float(number);
    return as_printed(scalar_view(F32, &narrow, 4)) == number;
  }

  DSCLI_INLINE void observe_float(const Value& value, const Row& row) {
    if (value.tag == NUMBER && value.number_flags() != FITS_FLOAT32)
      see(value.number_flags() ? HUGE_NUMBER : PAST_FLOAT32, value, row);
    const double number = as_double(value);
    if (!std::isfinite(number)) {
      if (std::isnan(number)) see(NOT_A_NUMBER, value, row);
      else ++infinities;
      return;
    }
    least_float = std::min(least_float, number);
    most_float = std::max(most_float, number);
    add_to_sums(number);
  }

  template <Tag DTYPE>
  DSCLI_INLINE void observe_elements(const Value& tensor, Tag dtype, const Row& row) {
    if (DTYPE != NUL) dtype = DTYPE;  // the common dtypes get a loop without a switch
    const size_t width = WIDTH[dtype], elements = tensor.size / width;
    count += elements;
    see(dtype, elements ? scalar_view(dtype, tensor.data, width) : tensor, row, elements);
    for (size_t i = 0; i < elements; ++i) {
      const Value element = scalar_view(dtype, tensor.data + i * width, width);
      if (is_integer(dtype)) observe_integer(element, row);
      else if (is_float(dtype)) observe_float(element, row);
      else if (dtype == BOOL) sum += *element.data != 0;
    }
  }

  // Pixels: a loop that the compiler can vectorise.
  void observe_bytes(const Value& tensor, const Row& row) {
    count += tensor.size;
    see(U8, scalar_view(U8, tensor.data, 1), row, tensor.size);
    u8 least = 255, most = 0;
    u64 total = 0, squares = 0;
    for (size_t i = 0; i < tensor.size; ++i) {
      least = std::min(least, tensor.data[i]);
      most = std::max(most, tensor.data[i]);
      total += tensor.data[i];
      squares += u32(tensor.data[i]) * tensor.data[i];
    }
    least_integer = std::min<i64>(least_integer, least);
    most_integer = std::max<i64>(most_integer, most);
    sum += double(total);
    moments.merge({double(tensor.size), 0, double(total), double(squares)});
  }

  void observe_tensor(const Value& tensor, const Row& row) {
    if (tensor.feature) see(FEATURE, tensor, row);
    Profile* level = this;
    u64 lists = 1;
    for (int axis = 0; axis < tensor.rank; ++axis) {
      if (axis) level->count += lists;
      level->see(LIST, tensor, row, lists);
      level->lengths.add(tensor.dim(axis), row, lists);
      lists *= tensor.dim(axis);
      level = &level->item_node();
    }
    if (tensor.dtype == F32) level->observe_elements<F32>(tensor, F32, row);
    else if (tensor.dtype == I64) level->observe_elements<I64>(tensor, I64, row);
    else if (tensor.dtype == U8 && tensor.size) level->observe_bytes(tensor, row);
    else level->observe_elements<NUL>(tensor, tensor.dtype, row);
  }
};

struct Observer {
  Profile root;
  size_t known = 0;

  // Faults land in `status`.
  void observe(const Batch& in, const Converter& decode, Batch& status) {
    Converted decoded(decode.giving(Form::VALUES, in));
    for_each_row(in, status,
                 [&](const Row& row) { root.observe(value_at(decoded(row).data), row, known); });
  }

  void merge(const Observer& later, Batch& status) {
    Row place{};
    try {
      root.merge(later.root, known, place);
    } catch (Fault& fault) {
      status.stop(std::move(fault), place);
    }
  }
};

}  // namespace dscli
