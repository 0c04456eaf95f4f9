// Member rows to and from records. A member's last suffix says how its value is stored.
#pragma once

#include <charconv>
#include <map>

#include "json/parse.hpp"
#include "json/print.hpp"
#include "tar/header.hpp"
#include "tar/npy.hpp"

namespace dscli::tar {

enum class Content { BYTES, TEXT, INTEGER, JSON, ARRAY };

inline Text suffix_of(Text member) { return member.substr(member.rfind('.') + 1); }

inline Content content_of(Text member) {
  const Text suffix = suffix_of(member);
  if (suffix == "txt") return Content::TEXT;
  if (suffix == "cls" || suffix == "index" || suffix == "id") return Content::INTEGER;
  return suffix == "json" ? Content::JSON : suffix == "npy" ? Content::ARRAY : Content::BYTES;
}

inline Text suffix_of_bytes(Text bytes) {
  auto has = [&](Text magic, size_t at = 0) {
    return bytes.size() >= at + magic.size() && bytes.substr(at, magic.size()) == magic;
  };
  // Three bytes would also start one hash in 16 million, and no JPEG is as short as a hash.
  if (has("\xff\xd8\xff") && bytes.size() > 64) return "jpg";
  if (has("\x89PNG\r\n\x1a\n")) return "png";
  if (has("GIF87a") || has("GIF89a")) return "gif";
  if (has("RIFF") && has("WEBP", 8)) return "webp";
  if (has("RIFF") && has("WAVE", 8)) return "wav";
  if (has({"BM", 2}) && has({"\0\0\0\0", 4}, 6) && bytes.size() > 26) return "bmp";
  if ((has({"II*\0", 4}) || has({"MM\0*", 4})) && bytes.size() > 64) return "tiff";
  return has("fLaC") ? "flac" : "bin";
}

// The member of each field of a struct, in order. One that ends in a dot takes its suffix from its
// bytes. That of __key__ only says whether the key is text or an integer.
using MemberNames = std::vector<std::string>;

// A null that is not JSON is an empty member, with this after its usual name.
constexpr Text NULL_SUFFIX = "null";

inline std::string null_member(Text name) {
  return concat({name, !name.empty() && name.back() == '.' ? "bin." : ".", NULL_SUFFIX});
}

class Decoder {
 public:
  // Without a `type`, each field is named as its member is. With one, `conform` must follow.
  Decoder(NodePtr type, MemberNames members, bool bare) : type_(std::move(type)), bare_(bare) {
    if (!type_) return;
    require(members.size() == type_->children.size(), "each field needs a member");
    for (size_t i = 0; i < members.size(); ++i) {
      const Text name = type_->children[i]->name;
      if (name == KEY_FIELD) key_ = content_of(members[i]);
      else (*fields_)[members[i]] = (*fields_)[null_member(members[i])] = name;
    }
  }

  void operator()(const Row& row, Buffer& out) {
    const Value record = value_at(row.data);
    require_form(is_object(record.tag), "expected member rows");
    const size_t start = bare_ ? 0 : open_container(out, STRUCT);
    size_t count = 0;
    for (const Member& member : Members(record)) {
      require_form(is_text(member.value.tag), "expected member rows");
      const bool is_key = member.key == KEY_FIELD;
      if (is_key && type_ && !key_) continue;
      const Text field = type_ && !is_key ? field_of(member.key) : member.key;
      if (!bare_) write_key(out, field);
      const Text bytes = member.value.text();
      if (is_key) decode(key_.value_or(Content::TEXT), bytes, field, out);
      else if (type_ && bytes.empty() && suffix_of(member.key) == NULL_SUFFIX) out.push(NUL);
      else decode(content_of(member.key), bytes, field, out);
      ++count;
    }
    if (!bare_) close_container(out, start, count);
    else if (count != 1) fail(MISFIT, "a bare value is one member");
    // `a.jpg` and `a.png` are one field.
    if (type_ && !bare_ && repeats_a_key(value_at(out.data() + start - 9)))
      fail(MISFIT, "two members hold one field");
  }

 private:
  using Fields = std::map<std::string, Text, std::less<>>;

  NodePtr type_;
  bool bare_;
  std::optional<Content> key_;
  std::shared_ptr<Fields> fields_ = std::make_shared<Fields>();
  JsonParser<true> json_;
  NpyDecoder npy_;

  Text field_of(Text member) const {
    auto found = fields_->find(member);
    if (found == fields_->end()) found = fields_->find(member.substr(0, member.rfind('.') + 1));
    if (found == fields_->end()) fail(MISFIT, "this member is not expected", member);
    return found->second;
  }

  void decode(Content content, Text bytes, Text field, Buffer& out) {
    try {
      if (content == Content::INTEGER) return decode_integer(bytes, field, out);
      if (content == Content::ARRAY) return npy_.decode(bytes, field, out);
      if (content == Content::JSON) {
        if (bytes.substr(0, 3) == "\xef\xbb\xbf") bytes.remove_prefix(3);
        return parse_whole_json(json_, bytes, out, field);
      }
      if (content == Content::TEXT && !is_utf8(bytes)) fail(DAMAGED, "not valid UTF-8", field);
      write_text(out, content == Content::TEXT ? STRING : BYTES, bytes);
    } catch (Fault& fault) {
      fault.message += "; --from webdataset:raw reads every member as bytes";
      throw;
    }
  }

  static void decode_integer(Text text, Text field, Buffer& out) {
    if (text.substr(0, 3) == "\xef\xbb\xbf") text.remove_prefix(3);
    while (!text.empty() && is_json_space(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_json_space(text.back())) text.remove_suffix(1);
    auto parses = [&](auto& number) {
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
      return error == std::errc() && end == text.data() + text.size();
    };
    if (i64 number; parses(number)) return write_fixed(out, I64, number);
    if (u64 number; parses(number)) return write_fixed(out, U64, number);
    const Value shown = scalar_view(is_utf8(text) ? STRING : BYTES, text.data(), text.size());
    fail(DAMAGED, {describe(shown), " is not a 64-bit integer"}, field);
  }
};

// Records must have been conformed to the type.
class Encoder {
 public:
  Encoder(NodePtr type, MemberNames members)
      : type_(std::move(type)), members_(std::make_shared<MemberNames>(std::move(members))) {
    require(members_->size() == type_->children.size(), "each field needs a member");
  }

  void operator()(const Row& row, Buffer& out) {
    const Value record = value_at(row.data);
    require_conformed(is_object(record.tag));
    const size_t start = open_container(out, STRUCT);
    write_key(out, KEY_FIELD);
    encode_key(record, out);
    size_t count = 1;
    int position = -1;
    for (const Member& member : Members(record)) {
      position = type_->find(member.key, position + 1);
      require_conformed(position >= 0);
      const std::string& name = (*members_)[position];
      const Content content = content_of(name);
      if (member.key == KEY_FIELD) continue;
      ++count;
      if (member.value.tag == NUL && content != Content::JSON) {
        write_key(out, null_member(name));
        write_text(out, BYTES, "");
        continue;
      }
      if (name.empty() || name.back() != '.') write_key(out, name);
      else write_key(out, concat({name, suffix_of_bytes(lone(member.value).text())}));
      encode(content, *type_->children[position], member.value, out);
    }
    close_container(out, start, count);
  }

 private:
  NodePtr type_;
  std::shared_ptr<const MemberNames> members_;

  static Value lone(const Value& value) {
    return is_list(value.tag) && value.count == 1 ? Items(value).next() : value;
  }

  void encode_key(const Value& record, Buffer& out) const {
    const int position = type_->find(KEY_FIELD, 0);
    if (position < 0) return write_text(out, BYTES, "");
    for (const Member& member : Members(record))
      if (member.key == KEY_FIELD && member.value.tag != NUL)
        return encode(content_of((*members_)[position]), *type_->children[position], member.value,
                      out);
    fail(CONFLICT, "the key is missing; select --drop __key__ numbers the records instead",
         KEY_FIELD);
  }

  static void encode(Content content, const Node& type, const Value& whole, Buffer& out) {
    write_text(out, BYTES, "");
    const size_t start = out.size();
    const Value value = lone(whole);
    if (content == Content::ARRAY) {
      write_npy(type, whole, out);
    } else if (content == Content::JSON || content == Content::INTEGER) {
      print_value(out, content == Content::JSON ? whole : value);
    } else {
      require_conformed(is_text(value.tag));
      if (content == Content::TEXT && value.tag == BYTES && !is_utf8(value.text()))
        fail(CONFLICT, {"the value is not UTF-8; use --cast ", type.path, "=bytes"}, type.path);
      out.append(value.text());
    }
    store(out.data() + start - 4, checked_size(out.size() - start));
  }
};

}  // namespace dscli::tar
