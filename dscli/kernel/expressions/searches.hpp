// The regular expressions of one batch. Python has RE2, so a first pass gathers the texts that
// reach each pattern, Python answers them all at once, and the evaluation looks the answers up.
#pragma once

#include <map>
#include <tuple>

#include "ordering/key_table.hpp"

namespace dscli {

// `findall` asks for this replacement, which RE2 would refuse. The answer is the text with marks
// around each match's groups. They are no UTF-8, but bytes may hold them, so for bytes the same
// follows again with zeros as the marks.
constexpr Text MARK_MATCHES = "\\\xFF";
enum MatchMark : u8 { MATCH_STARTS = 0xFD, NEXT_GROUP, MATCH_ENDS };

struct Search {
  // The pattern, the replacement if there is one, and whether the texts are bytes.
  using Key = std::tuple<std::string, std::optional<std::string>, bool>;

  struct Answer {
    bool holds = false;  // the text matches; or, with a replacement, the result is within the limit
    std::string text;
  };

  KeyTable texts;
  std::vector<Answer> found;  // for the first of the texts
  std::string error;          // of a pattern or replacement that RE2 refuses
};

// Copies share the searches, which is how a converter outlives the Python object.
struct Searches {
  std::shared_ptr<std::map<Search::Key, Search>> all;
};

}  // namespace dscli
