// The one record in each span of a file, as its format's scanner would give it.
#pragma once

#include "json/scan.hpp"
#include "tar/framing.hpp"

namespace dscli {

inline void unframe_records(const Batch& in, Batch& out) {
  out.form = Form::BYTES;
  out.rows.reserve(in.rows.size());
  for_each_row(in.as(Form::BYTES), out, [&](const Row& row) {
    if (row.size < FRAME_OVERHEAD || !header_is_sound(row.data))
      fail(DAMAGED, "length checksum mismatch");
    const u64 length = load<u64>(row.data);
    if (length != row.size - FRAME_OVERHEAD)
      fail(DAMAGED, "the record's length is not the one that was indexed");
    const u8* payload = row.data + FRAME_HEADER;
    if (masked_crc(payload, length) != load<u32>(payload + length))
      fail(DAMAGED, "payload checksum mismatch");
    out.borrow(row.holding(payload, length));
  });
}

inline void first_json_values(const Batch& in, Batch& out) {
  out.form = Form::BYTES;
  JsonParser<false> parser;
  for_each_row(in.as(Form::BYTES), out, [&](const Row& row) {
    try {
      const u8* after = parser.parse(row.data, row.data + row.size, nullptr);
      out.borrow(row.holding(row.data, after - row.data));
    } catch (const JsonError& error) {
      fail(DAMAGED, at_character(error.problem, row.data, error.at));
    }
  });
}

inline void tar_records(const Batch& in, u64 max_record, Batch& out) {
  static constexpr u8 END_BLOCKS[1024] = {};
  out.form = Form::VALUES;
  for_each_row(in.as(Form::BYTES), out, [&](const Row& row) {
    tar::Scanner scanner(row.source, max_record, row.origin.position);
    Batch found;
    scanner.feed({row.data, row.size}, false, found);
    if (!found.fault && found.rows.empty()) scanner.feed({END_BLOCKS, 1024}, false, found);
    if (found.fault) throw *found.fault;
    if (found.rows.size() != 1) fail(DAMAGED, "the members are not those that were indexed");
    out.data.append(found.data.data(), found.rows[0].size);
    out.commit(row);
  });
}

}  // namespace dscli
