// TFRecord framing: u64 length | CRC of the length | payload | CRC of the payload.
#pragma once

#include "tfrecord/crc32c.hpp"

namespace dscli {

constexpr size_t FRAME_HEADER = 12, FRAME_OVERHEAD = 16;

DSCLI_INLINE bool header_is_sound(const u8* at) { return masked_crc(at, 8) == load<u32>(at + 8); }

inline std::string length_past_end(u64 length) {
  return concat(
      {"truncated: the record's length (", length, " bytes) exceeds the rest of the file"});
}

inline std::string length_past_limit(u64 length, u64 limit) {
  return concat({"the record's length (", length, " bytes) exceeds the limit of ", limit,
                 " bytes (--max-record-size)"});
}

inline void frame_record(const Row& row, Buffer& out) {
  u8* to = out.extend(row.size + FRAME_OVERHEAD);
  store<u64>(to, row.size);
  store(to + 8, masked_crc(to, 8));
  copy_bytes(to + FRAME_HEADER, row.data, row.size);
  store(to + FRAME_HEADER + row.size, masked_crc(row.data, row.size));
}

// Cuts chunks into verified payloads. They point into the chunk; only a frame that crosses chunks
// is copied, and its buffer grows with the bytes that arrive, never with a declared length.
class FrameScanner {
 public:
  FrameScanner(u32 source, u64 max_record, std::optional<u64> file_size)
      : source_(source), max_record_(max_record), file_size_(file_size.value_or(UINT64_MAX)) {}

  Row next_record() const { return here(nullptr, 0); }

  void feed(Chunk chunk, bool last, Batch& out) {
    const u8 *at = chunk.data, *end = at + chunk.size;
    out.form = Form::BYTES;
    try {
      if (pending_.size()) at = complete_pending(at, end, out);
      out.rows.reserve(last_count_ + last_count_ / 8);
      while (size_t(end - at) >= FRAME_HEADER) {
        const u64 length = payload_length(at);
        if (length + FRAME_OVERHEAD > size_t(end - at)) break;
        accept(at, length, out);
        at += length + FRAME_OVERHEAD;
      }
      last_count_ = out.rows.size();
      pending_.append(at, end - at);
      if (last && pending_.size() >= FRAME_HEADER)
        fail(DAMAGED, length_past_end(load<u64>(pending_.data())));
      if (last && pending_.size())
        fail(DAMAGED, "truncated: the file ends inside a record's header");
    } catch (Fault& fault) {
      out.stop(std::move(fault), here(nullptr, 0));
    } catch (const std::bad_alloc&) {
      pending_ = Buffer();
      out.stop({DAMAGED, "the record is too large for the memory available", ""}, here(nullptr, 0));
    }
  }

 private:
  u32 source_;
  u64 max_record_, file_size_;
  u64 index_ = 0, offset_ = 0;
  size_t last_count_ = 0;
  Buffer pending_;

  Row here(const u8* data, size_t size) const {
    return {data, u32(size), source_, {offset_, index_, 0}};
  }

  DSCLI_INLINE u64 payload_length(const u8* header) const {
    const u64 length = load<u64>(header);
    if (!header_is_sound(header) || length > max_record_ || offset_ + length > file_size_)
      reject(header);
    return length;
  }

  [[noreturn]] DSCLI_COLD void reject(const u8* header) const {
    const u64 length = load<u64>(header);
    if (!header_is_sound(header))
      fail(DAMAGED, length || load<u32>(header + 8) ? "length checksum mismatch"
                                                    : "length checksum mismatch (zero bytes)");
    if (length > file_size_ - std::min(offset_, file_size_)) fail(DAMAGED, length_past_end(length));
    fail(DAMAGED, length_past_limit(length, max_record_));
  }

  DSCLI_INLINE void accept(const u8* frame, u64 length, Batch& out) {
    const u8* payload = frame + FRAME_HEADER;
    if (masked_crc(payload, length) != load<u32>(payload + length))
      fail(DAMAGED, "payload checksum mismatch");
    out.borrow(here(payload, length));
    ++index_;
    offset_ += length + FRAME_OVERHEAD;
  }

  const u8* complete_pending(const u8* at, const u8* end, Batch& out) {
    auto fill_to = [&](u64 size) {
      const size_t count = std::min<u64>(size - std::min<u64>(size, pending_.size()), end - at);
      pending_.append(at, count);
      at += count;
      return pending_.size() >= size;
    };
    if (!fill_to(FRAME_HEADER)) return at;
    const u64 length = payload_length(pending_.data());
    if (!fill_to(length + FRAME_OVERHEAD)) return at;
    out.data.swap(pending_);
    accept(out.data.data(), length, out);
    return at;
  }
};

}  // namespace dscli
