#include "rows/base.hpp"

namespace dscli {

std::string concat(Phrases phrases) {
  std::string joined;
  for (const auto& [text, number] : phrases)
    if (text.data()) joined += text;
    else joined += number < 0 ? std::to_string(i64(number)) : std::to_string(u64(number));
  return joined;
}

void fail(Code code, Text message, Text field) {
  throw Fault{code, std::string(message), std::string(field)};
}

void fail(Code code, Phrases message, Text field) { fail(code, concat(message), field); }

void wrong_form(const char* problem) { throw WrongForm(problem); }

void Form::refuse(Form wanted) const {
  throw WrongForm(concat({"expected rows of the form `", wanted.name(), "`, not `", name(), "`"}));
}

std::string Form::name() const {
  static constexpr const char* NAMES[] = {"any",   "bytes", "values", "bundles", "tallies", "keys",
                                          "parts", "sizes", "sided",  "keyed",   "numbered"};
  const char* outer = (layers_ & 15) <= NUMBERED ? NAMES[layers_ & 15] : "unknown";
  return layers_ >> 4 ? concat({outer, " ", Form(layers_ >> 4).name()}) : outer;
}

void Buffer::grow(size_t count) {
  reallocate(std::max({size() + count, capacity() / 2 * 3, size_t(32)}));
}

void Buffer::reallocate(size_t capacity) {
  const size_t used = size();
  u8* moved = static_cast<u8*>(std::realloc(begin_, capacity));
  if (!moved) throw std::bad_alloc();
  begin_ = moved;
  end_ = moved + used;
  limit_ = moved + capacity;
}

void Batch::stop(Fault&& found, const Row& at) {
  fault = std::move(found);
  fault_at = at;
}

void Batch::finish() {
  if (committed_) {
    data.truncate(committed_);
    data.shrink();
  }
  if (rows.empty()) form = Form::ANY;
  const u8* next = data.data() ? data.data() : bytes_of("");
  bytes = 0;
  for (Row& row : rows) {
    if (!row.data) {
      row.data = next;
      next += row.size;
    }
    bytes += row.size;
  }
}

}  // namespace dscli
