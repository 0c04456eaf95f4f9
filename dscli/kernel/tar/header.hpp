// The 512-byte header of a tar member: USTAR, with PAX and GNU extensions.
//
// Python's tarfile takes tens of microseconds a member, and takes a cut archive for a whole one.
#pragma once

#include "value/value.hpp"

namespace dscli::tar {

constexpr size_t BLOCK = 512;
constexpr Text KEY_FIELD = "__key__";

struct Span {
  size_t start, size;
};
constexpr Span NAME{0, 100}, MODE{100, 8}, OWNER{108, 8}, GROUP{116, 8}, SIZE{124, 12},
    TIME{136, 12}, CHECKSUM{148, 8}, MAGIC{257, 8}, PREFIX{345, 155};
constexpr size_t KIND = 156;
constexpr Text USTAR{"ustar\00000", 8};

inline size_t padding(u64 size) { return -size % BLOCK; }

inline bool is_zeros(const u8* block) {
  return !block[0] && !std::memcmp(block, block + 1, BLOCK - 1);
}

inline Text until_zero(Text text) { return text.substr(0, text.find('\0')); }

inline Text text_at(const u8* header, Span span) {
  return until_zero(text_of(header + span.start, span.size));
}

// Octal digits, or GNU's big-endian bytes behind a mark.
inline std::optional<u64> number_at(const u8* header, Span span) {
  const u8 *at = header + span.start, *end = at + span.size;
  u64 number = 0;
  if (*at == 0x80) {
    for (++at; at < end; ++at) {
      if (number >> 54) return {};
      number = number << 8 | *at;
    }
    return number;
  }
  while (at < end && *at == ' ') ++at;
  for (; at < end && *at >= '0' && *at <= '7'; ++at) number = number << 3 | (*at - '0');
  if (at < end && *at && *at != ' ') return {};
  return number;
}

// The checksum's own bytes count as spaces. Some old programs add signed bytes.
template <class Byte> int checksum(const u8* header) {
  int sum = CHECKSUM.size * ' ';
  for (size_t at = 0; at < BLOCK; ++at) sum += Byte(header[at]);
  for (size_t at = 0; at < CHECKSUM.size; ++at) sum -= Byte(header[CHECKSUM.start + at]);
  return sum;
}

inline bool is_header(const u8* block) {
  const std::optional<u64> stored = number_at(block, CHECKSUM);
  return stored == u64(checksum<u8>(block)) || stored == u64(checksum<int8_t>(block));
}

inline void store_octal(u8* header, Span span, u64 number) {
  for (size_t at = span.size - 1; at--; number >>= 3) header[span.start + at] = '0' + (number & 7);
}

// Every member is read-only, owned by root and dated 1970, so that equal records give equal bytes.
inline void write_plain_member(Buffer& out, Text name, Text content, char kind) {
  out.zeros(BLOCK);
  u8* header = out.data() + out.size() - BLOCK;
  name.copy(reinterpret_cast<char*>(header), NAME.size);
  store_octal(header, MODE, 0444);
  for (Span span : {OWNER, GROUP, TIME}) store_octal(header, span, 0);
  store_octal(header, SIZE, content.size());
  header[KIND] = kind;
  std::memcpy(header + MAGIC.start, USTAR.data(), MAGIC.size);
  store_octal(header, {CHECKSUM.start, CHECKSUM.size - 1}, checksum<u8>(header));
  header[CHECKSUM.start + CHECKSUM.size - 1] = ' ';
  out.append(content);
  out.zeros(padding(content.size()));
}

// A name that is long or not ASCII goes into a PAX header first.
inline void write_member(Buffer& out, Text name, Text content) {
  if (name.size() > NAME.size ||
      std::any_of(name.begin(), name.end(), [](u8 c) { return c >> 7; })) {
    const std::string entry = concat({" path=", name, "\n"});
    size_t size = entry.size();  // which counts its own digits
    while (size != entry.size() + concat({size}).size()) ++size;
    write_plain_member(out, "././@PaxHeader", concat({size, entry}), 'x');
  }
  write_plain_member(out, name, content, '0');
}

// `__name__`, alone or as a folder, holds metadata about the archive.
inline bool is_reserved(Text path) {
  const Text top = path.substr(0, path.find('/'));
  return top.size() >= 4 && top.substr(0, 2) == "__" && top.substr(top.size() - 2) == "__";
}

}  // namespace dscli::tar
