#include "json/parse.hpp"

namespace dscli {

// The grammar is compiled here alone.
template <bool BUILD> const u8* JsonParser<BUILD>::parse(const u8* at, const u8* end, Buffer* out) {
  end_ = end;
  out_ = out;
  spans_lines = false;
  key_hashes_.clear();
  return value(skip_space(at), 0);
}

template const u8* JsonParser<true>::parse(const u8*, const u8*, Buffer*);
template const u8* JsonParser<false>::parse(const u8*, const u8*, Buffer*);

}  // namespace dscli
