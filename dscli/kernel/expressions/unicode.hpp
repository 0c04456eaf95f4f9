// What Python's text methods know of each character. It comes from the running Python itself.
#pragma once

#include <atomic>

#include "value/utf8.hpp"

namespace dscli {

struct Character {
  // For telling whether a sigma ends a word.
  enum Casing : u8 { UNCASED, CASED, IGNORED };

  u32 lower[3], upper[3];  // a shorter one is followed by zeros
  Casing casing;
  int8_t digit;  // or -1
  bool is_space, is_printable, is_alpha, is_digit, is_alnum, is_lower, is_upper, is_title;
};

constexpr u32 SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2, BLOCK_SIZE = 256;
using CharacterBlock = std::array<Character, BLOCK_SIZE>;

// The bindings define this. It takes the GIL, once in a process for each block that a text uses.
void describe_characters(u32 first, CharacterBlock& block);

inline const Character& character(u32 point) {
  static std::atomic<const CharacterBlock*> blocks[0x110000 / BLOCK_SIZE];
  auto& slot = blocks[point / BLOCK_SIZE];
  if (!slot) {
    auto made = std::make_unique<CharacterBlock>();
    describe_characters(point - point % BLOCK_SIZE, *made);
    if (const CharacterBlock* none = nullptr; slot.compare_exchange_strong(none, made.get()))
      made.release();
  }
  return (*slot.load())[point % BLOCK_SIZE];
}

DSCLI_INLINE bool is_ascii_space(u32 point) { return point == ' ' || point - '\t' < 5; }

}  // namespace dscli
