#include "value/paths.hpp"

namespace dscli {

bool append_nested(const Value& value, Text path, Buffer& out) {
  if (value.tag == LIST) {
    const size_t before = out.size(), start = open_container(out, LIST);
    bool found = false;
    for (const Value& item : Items(value))
      if (append_nested(item, path, out)) found = true;
      else out.push(NUL);
    close_container(out, start, value.count);
    if (!found && value.count) out.truncate(before);
    return found || !value.count;
  }
  if (!is_object(value.tag)) return false;
  for (const Member& member : Members(value)) {
    if (same_text(member.key, path)) {
      write_value(out, member.value);
      return true;
    }
    if (lies_under(path, member.key) &&
        append_nested(member.value, path.substr(member.key.size() + 1), out))
      return true;
  }
  return false;
}

}  // namespace dscli
