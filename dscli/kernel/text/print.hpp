// Values to rows of CSV, and to lines of plain text.
#pragma once

#include "json/print.hpp"
#include "value/node.hpp"

namespace dscli {

// One cell for each leaf, list or empty struct of the type, to which values must be conformed.
// Text in place of a number is a decimal, and so no formula. A loose leaf must be a number, which
// keeps its digits.
class CsvPrinter {
 public:
  CsvPrinter(NodePtr type, std::string delimiter, bool guard)
      : type_(std::move(type)), delimiter_(delimiter.at(0)), guard_(guard) {}

  void operator()(const Row& row, Buffer& out) {
    const size_t start = out.size();
    print_cells(*type_, value_at(row.data), out);
    out.truncate(out.size() - 1);
    // Most readers skip a blank line. Only in text would "" mean something else than null.
    if (out.size() == start && !is_text(last_->tag)) out.append("\"\"");
    out.append("\r\n");
  }

 private:
  NodePtr type_;
  char delimiter_;
  bool guard_;
  const Node* last_ = nullptr;
  Buffer json_;

  static bool is_plain_number(Tag tag) { return tag == NUMBER || tag == I64 || tag == F64; }

  void print_cells(const Node& node, const Value& value, Buffer& out) {
    if (node.tag != STRUCT || node.children.empty()) {
      last_ = &node;
      if (node.tag == LOOSE && (value.tag == NUL ? !node.optional : !is_plain_number(value.tag)))
        fail(CONFLICT, {describe(value), " is no float64"}, node.path);
      if (value.tag != NUL) print_cell(node, value, out);
      return out.push(delimiter_);
    }
    require_conformed(value.tag == NUL || is_object(value.tag));
    Members members(value);
    for (const NodePtr& field : node.children) {
      Members rest = members;
      const Member next = rest.more() ? rest.next() : Member();
      const bool present = members.more() && same_text(next.key, field->name);
      print_cells(*field, present ? next.value : Value(), out);
      if (present) members = rest;
    }
  }

  void print_cell(const Node& node, const Value& value, Buffer& out) {
    if (is_real(value.tag) || value.tag == BOOL) return print_value(out, value);
    if (is_real(node.tag) && is_text(value.tag)) return print_text(value.text(), false, out);
    json_.clear();
    if (!is_text(node.tag)) {
      print_value(json_, value);
      return print_text(json_.text(), false, out);
    }
    require_conformed(is_text(value.tag));
    const Text text = value.text(), base64 = "{\"$b64\":\"";
    if (node.tag == STRING && value.tag == BYTES && !is_utf8(text))
      fail(CONFLICT, {"this text is not UTF-8; use --cast ", node.path, "=bytes"}, node.path);
    if (node.tag == STRING || (is_utf8(text) && text.substr(0, base64.size()) != base64))
      return print_text(text, guard_ && is_formula(text), out);
    json_.append(base64);
    append_base64(json_, text);
    json_.append("\"}");
    print_text(json_.text(), false, out);
  }

  // Text that looks guarded already is guarded again, so that reading can always drop one mark.
  static bool is_formula(Text text) {
    const size_t first = text.find_first_not_of('\'');
    return first != Text::npos && Text("=+-@\t\r").find(text[first]) != Text::npos;
  }

  void print_text(Text text, bool guarded, Buffer& out) const {
    bool quoted = guarded || text.empty();
    for (const char letter : text)
      quoted |= (letter == delimiter_) | (letter == '"') | (letter == '\n') | (letter == '\r');
    if (!quoted) return out.append(text);
    out.append(guarded ? "\"'" : "\"");
    for (size_t quote; (quote = text.find('"')) != Text::npos; text.remove_prefix(quote + 1)) {
      out.append(text.substr(0, quote + 1));
      out.push('"');
    }
    out.append(text);
    out.push('"');
  }
};

inline void print_text_line(const Row& row, Buffer& out) {
  Value value = value_at(row.data);
  Text field;
  while (is_object(value.tag)) {
    if (value.count != 1)
      fail(CONFLICT, {"a line of text holds one field, and this record has ", value.count,
                      "; choose one with --fields"});
    const Member member = Members(value).next();
    field = member.key;
    value = member.value;
  }
  value = unwrapped(value);
  if (!is_text(value.tag) || (value.tag == BYTES && !is_utf8(value.text())))
    fail(CONFLICT, {describe(value), " is not text"}, field);
  const Text text = value.text();
  if (text.find('\n') != Text::npos || text.find('\r') != Text::npos)
    fail(CONFLICT, "it holds a line end, so it would read back as several records", field);
  out.append(text);
  out.push('\n');
}

}  // namespace dscli
