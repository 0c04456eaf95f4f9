// `hash`. Users store its values and divide their data by them, so they must never change.
#include "expressions/functions.hpp"

namespace dscli {
namespace {

constexpr u64 P1 = 0x9E3779B185EBCA87, P2 = 0xC2B2AE3D27D4EB4F, P3 = 0x165667B19E3779F9,
              P4 = 0x85EBCA77C2B2AE63, P5 = 0x27D4EB2F165667C5;

u64 rotated(u64 bits, int by) { return bits << by | bits >> (64 - by); }
u64 stirred(u64 state, u64 lane) { return rotated(state + lane * P2, 31) * P1; }

// XXH64, with the seed 0.
u64 xxh64(Text text) {
  const u8 *at = bytes_of(text), *end = at + text.size();
  u64 hash = P5;
  if (text.size() >= 32) {
    u64 lanes[] = {P1 + P2, P2, 0, -P1};
    while (end - at >= 32)
      for (u64& lane : lanes) lane = stirred(lane, load<u64>(at)), at += 8;
    hash =
        rotated(lanes[0], 1) + rotated(lanes[1], 7) + rotated(lanes[2], 12) + rotated(lanes[3], 18);
    for (u64 lane : lanes) hash = (hash ^ stirred(0, lane)) * P1 + P4;
  }
  hash += text.size();
  for (; end - at >= 8; at += 8) hash = rotated(hash ^ stirred(0, load<u64>(at)), 27) * P1 + P4;
  for (; end - at >= 4; at += 4) hash = rotated(hash ^ load<u32>(at) * P1, 23) * P2 + P3;
  for (; at < end; ++at) hash = rotated(hash ^ *at * P5, 11) * P1;
  hash = (hash ^ hash >> 33) * P2;
  hash = (hash ^ hash >> 29) * P3;
  return hash ^ hash >> 32;
}

u64 hash_of(const Value& whole, const Limit& limit) {
  const Value value = single(whole);
  if (is_text(value.tag)) return xxh64(value.text()) & INT64_MAX;
  Buffer text;
  if (is_list(value.tag)) {
    for (const Value& item : Items(value)) text.put(hash_of(item, limit));
  } else if (value.tag != NUL && !is_number(value)) {
    refuse({shown(value), " has no hash; str() makes text of it"});
  } else if (value.tag == BOOL) {
    text.push(*value.data ? '1' : '0');
  } else {
    const std::vector<Value> argument = {value};
    to_str({argument, text, limit});
    const bool is_a_float = is_float(value.tag) || (value.tag == NUMBER && !is_long_integer(value));
    if (const double real = is_a_float ? number_of(value).real : NAN; std::fmod(real, 1) == 0) {
      text.clear();
      text.append((real < 0 ? "-" : "") + whole_digits(std::fabs(real)));
    }
  }
  return xxh64(text.text()) & INT64_MAX;
}

}  // namespace

Value stable_hash(const Call& call) {
  return packed_number(Number::of(Wide(hash_of(call[0], call.limit))), call.out);
}

}  // namespace dscli
