// Finding fields by paths such as a/b. A key may hold slashes itself, as Example keys often do.
#pragma once

#include "value/value.hpp"

namespace dscli {

using Paths = std::vector<std::string>;

constexpr Text BARE_NAME = "value";

// Whether `path` names something inside `parent`.
DSCLI_INLINE bool lies_under(Text path, Text parent) {
  return path.size() > parent.size() && path[parent.size()] == '/' &&
         same_text(path.substr(0, parent.size()), parent);
}

// Whether a reader that wants `paths` needs this key.
inline bool is_wanted(const Paths& paths, Text key) {
  for (const std::string& path : paths)
    if (same_text(path, key) || lies_under(path, key) || lies_under(key, path)) return true;
  return false;
}

// Appends the value at `path`, if there is one. A path through a list gives a list.
bool append_nested(const Value& value, Text path, Buffer& out);

// A record's field, if it has it. The result may point into `scratch`, until its next use.
DSCLI_INLINE std::optional<Value> find_field(const Value& record, Text path, Buffer& scratch) {
  if (is_object(record.tag)) {
    for (const Member& member : Members(record)) {
      if (same_text(member.key, path)) return member.value;
    }
  } else if (path == BARE_NAME) {
    return record;
  } else if (lies_under(path, BARE_NAME)) {
    path.remove_prefix(BARE_NAME.size() + 1);
  } else {
    return std::nullopt;
  }
  scratch.clear();
  if (!append_nested(record, path, scratch)) return std::nullopt;
  return value_at(scratch.data());
}

// Visits a record's fields, a bare value being the field `value`.
template <class Visit> DSCLI_INLINE void for_each_field(const Value& record, Visit visit) {
  if (!is_object(record.tag)) return visit(Member{BARE_NAME, record});
  for (const Member& member : Members(record)) visit(member);
}

}  // namespace dscli
