// Operations on whole batches that never look inside a row.
#pragma once

#include "rows/base.hpp"

namespace dscli {

inline Convert chain(Convert first, Convert second) {
  if (!first) return second;
  if (!second) return first;
  return [first = Converted(first), second](const Row& row, Buffer& out) mutable {
    second(first(row), out);
    if (first.scratch.capacity() > 1 << 24)
      first.scratch = Buffer();  // a huge record's copies add up
  };
}

inline void convert_rows(Convert convert, const Batch& in, Batch& out) {
  out.rows.reserve(in.rows.size());
  // Growing copies, so the first rows tell how much room the others need.
  constexpr size_t SAMPLE = 32, MOST_GUESSED = 8 << 20;
  size_t read = 0;
  if (in.rows.size() <= SAMPLE) out.data.room(in.bytes + in.bytes / 2 + 16 * in.rows.size());
  for_each_row(in, out, [&](const Row& row) {
    if (out.rows.size() == SAMPLE) {
      const double growth = 1.25 * out.data.size() / (read + SAMPLE);
      const double rest = in.bytes - read + in.rows.size() - SAMPLE;
      out.data.room(size_t(std::min<double>(growth * rest, in.bytes + MOST_GUESSED)));
    }
    read += row.size;
    convert(row, out.data);
    out.commit(row);
  });
}

inline void convert_portion(const Converter& step, const Batch& in, size_t first, size_t limit,
                            Batch& out) {
  const Convert convert = step.giving(Form::ANY);
  out.form = step.applied_to(in);
  try {
    for (; first < in.rows.size() && out.data.size() < limit; ++first) {
      convert(in.rows[first], out.data);
      out.commit(in.rows[first]);
    }
  } catch (Fault& fault) {
    out.stop(std::move(fault), in.rows[first]);
  }
}

inline void borrow_rows(const Batch& in, size_t start, size_t stop, size_t step, Batch& out) {
  if (start >= stop) return;
  if (step == 1) {
    out.rows.insert(out.rows.end(), in.rows.begin() + start, in.rows.begin() + stop);
    return;
  }
  for (size_t at = start; at < stop; at += step) out.borrow(in.rows[at]);
}

inline void borrow_part(const Batch& in, unsigned part, Batch& out) {
  out.form = in.form;
  for (const Row& row : in.rows)
    if (row.origin.part == part) out.borrow(row);
}

inline void append_bytes(const Batch& in, Buffer& out) {
  constexpr size_t AHEAD = 8;  // sorted rows lie all over memory
  out.room(in.bytes);
  for (size_t at = 0; at < in.rows.size(); ++at) {
    if (at + AHEAD < in.rows.size()) __builtin_prefetch(in.rows[at + AHEAD].data);
    out.append(in.rows[at].data, in.rows[at].size);
  }
}

inline void copy_rows(const Batch& in, Batch& out) {
  out.form = in.form;
  out.rows.reserve(in.rows.size());
  out.data.room(in.bytes);
  for (const Row& row : in.rows) out.copy(row);
}

inline bool is_contiguous(const Batch& in) {
  for (size_t at = 1; at < in.rows.size(); ++at)
    if (in.rows[at].data != in.rows[at - 1].data + in.rows[at - 1].size) return false;
  return true;
}

inline size_t count_within(const Batch& in, u64 limit, u64 overhead) {
  u64 total = 0;
  for (size_t at = 0; at < in.rows.size(); ++at)
    if ((total += in.rows[at].size + overhead) > limit) return at;
  return in.rows.size();
}

// How rows wait in temporary files: a count, the row headers, the bytes, and the form.
inline void pack_rows(const Batch& in, Buffer& out) {
  out.room(16 + in.rows.size() * sizeof(Row) + in.bytes);
  out.put<u64>(in.rows.size());
  for (const Row& row : in.rows) out.put(row.holding(nullptr, row.size));
  append_bytes(in, out);
  out.put(in.form);
}

inline void unpack_rows(Chunk packed, Batch& out) {
  auto need = [](bool holds) { require(holds, "not packed rows"); };
  auto [data, size] = packed;
  need(size >= 16);
  out.form = load<Form>(data + (size -= 8));
  const u64 count = load<u64>(data);
  need(count <= (size - 8) / sizeof(Row));
  size_t at = 8 + count * sizeof(Row);
  out.rows.reserve(count);
  for (u64 i = 0; i < count; ++i) {
    const Row row = load<Row>(data + 8 + i * sizeof(Row));
    need(row.size <= size - at);
    out.borrow(row.holding(data + at, row.size));
    at += row.size;
  }
  need(at == size);
}

inline void join_rows_across(const std::vector<const Batch*>& inputs, Batch& out) {
  for (size_t at = 0; at < inputs[0]->rows.size(); ++at) {
    for (const Batch* input : inputs) out.data.append(input->rows[at].text());
    out.commit(inputs[0]->rows[at]);
  }
}

inline Row make_row(const u8* data, size_t size, u32 source, u64 index, u64 position) {
  return {data, u32(size), source, {position, index, 0}};
}

}  // namespace dscli
