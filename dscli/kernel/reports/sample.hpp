// A bounded random sample of the values at each path, and values cut short for display.
#pragma once

#include "reports/profile.hpp"

namespace dscli {

// Python refuses to read an integer of thousands of digits, so that goes as its float.
inline void write_shown_scalar(Buffer& out, const Value& value) {
  if (value.tag == NUMBER && value.size > 256) write_fixed(out, F64, as_double(value));
  else write_value(out, value);
}

// Li's Algorithm L: it computes how many items to skip, so long tensors cost next to nothing.
template <class Item> class Reservoir {
 public:
  std::vector<Item> kept;

  // `make(i)` gives the i-th of the `count` items that are offered.
  template <class Make> DSCLI_INLINE void offer(u64 count, size_t capacity, u64& seed, Make make) {
    const u64 first = seen_;
    seen_ += count;
    while (next_ < seen_) {
      if (kept.size() < capacity) kept.push_back(make(next_ - first));
      else kept[mix64(++seed) % capacity] = make(next_ - first);
      next_ += 1 + (kept.size() < capacity ? 0 : skip(capacity, seed));
    }
  }

 private:
  u64 seen_ = 0, next_ = 0;
  double threshold_ = 1;

  static double uniform(u64& seed) { return (double(mix64(++seed) >> 12) + 0.5) * 0x1p-52; }

  u64 skip(size_t capacity, u64& seed) {
    threshold_ *= std::exp(std::log(uniform(seed)) / double(capacity));
    return u64(std::min(std::log(uniform(seed)) / std::log1p(-threshold_), 0x1p62));
  }
};

struct ValueSample : PathTree<ValueSample> {
  Reservoir<std::string> scalars;  // packed; nulls are left out
  Reservoir<u32> lengths;
};

class Sampler {
 public:
  ValueSample root;
  size_t capacity = 1;

  // Faults land in `status`.
  void observe(const Batch& in, const Converter& decode, Batch& status) {
    Converted decoded(decode.giving(Form::VALUES, in));
    for_each_row(in, status, [&](const Row& row) { visit(root, value_at(decoded(row).data)); });
  }

 private:
  u64 seed_ = 0;
  Buffer scratch_;

  std::string packed(const Value& scalar) {
    scratch_.clear();
    write_shown_scalar(scratch_, scalar);
    return std::string(scratch_.text());
  }

  void visit(ValueSample& sample, const Value& value) {
    if (value.tag == TENSOR) {
      visit_tensor(&sample, value);
    } else if (value.tag == LIST) {
      sample.lengths.offer(1, capacity, seed_, [&](u64) { return value.count; });
      for (const Value& item : Items(value)) visit(sample.item_node(), item);
    } else if (is_object(value.tag)) {
      size_t guess = 0;
      for (const Member& member : Members(value))
        visit(sample.field(member.key, guess, [] {}), member.value);
    } else if (value.tag != NUL) {
      sample.scalars.offer(1, capacity, seed_, [&](u64) { return packed(value); });
    }
  }

  void visit_tensor(ValueSample* level, const Value& tensor) {
    u64 count = 1;
    for (int axis = 0; axis < tensor.rank; ++axis) {
      level->lengths.offer(count, capacity, seed_, [&](u64) { return tensor.dim(axis); });
      count *= tensor.dim(axis);
      level = &level->item_node();
    }
    const size_t width = WIDTH[tensor.dtype];
    level->scalars.offer(count, capacity, seed_, [&](u64 i) {
      return packed(scalar_view(tensor.dtype, tensor.data + i * width, width));
    });
  }
};

// Keeps at most `items` of each list, and no more than `budget` values in all.
inline void write_abridged(Buffer& out, const Value& value, u32 items, size_t& budget) {
  if (budget) --budget;
  if (!is_list(value.tag) && !is_object(value.tag)) return write_shown_scalar(out, value);
  const size_t start = open_container(out, is_list(value.tag) ? LIST : OBJECT);
  u32 count = 0;
  if (is_list(value.tag)) {
    for (Items all(value); all.more() && count < items && budget; ++count)
      write_abridged(out, all.next(), items, budget);
  } else {
    for (Members all(value); all.more() && budget; ++count) {
      const Member member = all.next();
      write_key(out, member.key);
      write_abridged(out, member.value, items, budget);
    }
  }
  close_container(out, start, count);
}

inline Convert abridge_values(u32 items, size_t values) {
  return [=](const Row& row, Buffer& out) {
    size_t budget = values;
    write_abridged(out, value_at(row.data), items, budget);
  };
}

}  // namespace dscli
