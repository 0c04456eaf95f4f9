// A WebDataset's tar to and from member rows: values of the form {"__key__": text, field: bytes}.
#pragma once

#include <charconv>

#include "tar/header.hpp"
#include "tfrecord/framing.hpp"

namespace dscli::tar {

// Cuts chunks into member rows. A record is whole only once the next key or the end is seen.
class Scanner {
 public:
  u64 left_out = 0;  // files and links that belong to no record
  std::string first_left_out;

  Scanner(u32 source, u64 max_record, u64 offset = 0)
      : source_(source), max_record_(max_record), offset_(offset) {}

  Row next_record() const { return {nullptr, 0, source_, {start_, index_, 0}}; }

  void feed(Chunk chunk, bool last, Batch& out) {
    out.form = Form::VALUES;
    try {
      for (const u8 *at = chunk.data, *end = at + chunk.size; at < end;) {
        const size_t wanted = content_ ? content_ : padding_ ? padding_ : BLOCK - block_.size();
        const size_t count = std::min<size_t>(wanted, end - at);
        offset_ += count;
        if (content_) {
          if (target_) target_->append(at, count);
          content_ -= count;
        } else if (padding_) {
          padding_ -= count;
        } else if (count == BLOCK) {
          read_block(at, out);
        } else if (block_.append(at, count); block_.size() == BLOCK) {
          block_.clear();
          read_block(block_.data(), out);
        }
        at += count;
      }
      if (last) finish();
    } catch (Fault& fault) {
      out.stop(std::move(fault), next_record());
    } catch (const std::bad_alloc&) {
      record_ = Buffer();
      out.stop({DAMAGED, "the record is too large for the memory available", ""}, next_record());
    }
  }

 private:
  static constexpr u64 MOST_EXTENDED = 1 << 20;
  // More than any tar's padding: a download that was allocated, and never filled.
  static constexpr u64 MOST_END_BLOCKS = 4096;

  u32 source_;
  u64 max_record_;
  u64 index_ = 0, start_ = 0;          // of the record being read
  u64 offset_ = 0, member_start_ = 0;  // a member starts at its first extended header
  u64 content_ = 0, padding_ = 0;      // bytes still to come
  u64 end_blocks_ = 0, members_ = 0, field_bits_ = 0;
  Buffer block_, record_, extended_;
  Buffer* target_ = nullptr;  // of the content
  char extended_kind_ = 0;    // of the header before, if that was about this one
  std::string key_, path_, long_path_, link_key_;
  std::optional<u64> long_size_;

  void read_block(const u8* header, Batch& out) {
    const u64 here = offset_ - BLOCK;
    if (is_zeros(header)) return read_end_block(here, out);
    if (end_blocks_ > 1)
      fail(DAMAGED, {"data follows the tar's end blocks, at byte ", here,
                     "; if tars were joined with cat, name them as separate inputs"});
    if (end_blocks_) fail(DAMAGED, {"the tar header at byte ", here - BLOCK, " is all zeros"});
    const std::optional<u64> stored_size = number_at(header, SIZE);
    if (!is_header(header) || !stored_size)
      fail(DAMAGED, {"checksum mismatch in the tar header at byte ", here});
    if (extended_kind_) read_extended(std::exchange(extended_kind_, 0));
    else member_start_ = here;

    const char kind = header[KIND];
    if (Text("xXgLK").find(kind) != Text::npos) {
      if (*stored_size > MOST_EXTENDED)
        fail(DAMAGED, {"the extended tar header at byte ", here, " passes the limit of 1 MiB"});
      extended_kind_ = kind;
      extended_.clear();
      return expect(*stored_size, &extended_);
    }
    const u64 size = std::exchange(long_size_, {}).value_or(*stored_size);
    read_path(header);
    if (kind == 'S') refuse_sparse();
    const bool is_folder = kind == '5' || (!kind && !path_.empty() && path_.back() == '/');
    const bool is_file = !is_folder && (kind == '0' || kind == '7' || !kind);
    if (is_file && start_member(size, out)) return expect(size, &record_);
    if (kind == '1' || kind == '2') pass_link(kind == '1');
    if (!is_folder && !left_out++) first_left_out = path_;
    expect(kind >= '1' && kind <= '6' ? 0 : size, nullptr);
  }

  void expect(u64 size, Buffer* target) {
    content_ = size;
    padding_ = padding(size);
    target_ = target;
  }

  void read_path(const u8* header) {
    path_.clear();
    if (!long_path_.empty()) return path_.swap(long_path_);
    // GNU's own headers keep other things where the prefix is.
    if (text_at(header, MAGIC) == "ustar" && header[PREFIX.start])
      path_.append(text_at(header, PREFIX)).push_back('/');
    path_.append(text_at(header, NAME));
  }

  // A PAX entry is "SIZE NAME=VALUE\n", and its size counts all of it.
  void read_extended(char kind) {
    Text rest = extended_.text();
    if (kind == 'L') long_path_ = until_zero(rest);
    if (kind != 'x' && kind != 'X') return;
    auto need = [&](bool holds) {
      if (!holds) fail(DAMAGED, {"the PAX header at byte ", member_start_, " is damaged"});
    };
    auto decimal = [&](Text digits) {
      u64 number = 0;
      const auto [end, error] =
          std::from_chars(digits.data(), digits.data() + digits.size(), number);
      need(error == std::errc() && end == digits.data() + digits.size() && !(number >> 62));
      return number;
    };
    while (!rest.empty() && rest[0]) {
      const size_t space = rest.find(' '), equals = rest.find('=');
      const u64 size = decimal(rest.substr(0, space));
      need(space < equals && equals < size && size <= rest.size() && rest[size - 1] == '\n');
      const Text name = rest.substr(space + 1, equals - space - 1);
      const Text value = rest.substr(equals + 1, size - equals - 2);
      if (name == "path") long_path_ = value;
      if (name == "size") long_size_ = decimal(value);
      if (name.substr(0, 11) == "GNU.sparse.") refuse_sparse();
      rest.remove_prefix(size);
    }
  }

  [[noreturn]] void refuse_sparse() const {
    fail(DAMAGED, {"the member at byte ", member_start_, " is sparse; pack it without --sparse"});
  }

  // Empty for a file that is hidden, reserved or has no suffix.
  Text member_key() const {
    const size_t base = path_.rfind('/') + 1, dot = path_.find('.', base);
    const bool is_member = dot != Text::npos && dot != base && !is_reserved(path_);
    return Text(path_).substr(0, is_member ? dot : 0);
  }

  // A hard link is a file that tar has stored once already. A lone symbolic one is only a name.
  void pass_link(bool is_hard) {
    const Text key = member_key();
    if (key.empty()) return;
    if (is_hard || (members_ && key == key_)) refuse_link(key);
    link_key_ = key;
  }

  [[noreturn]] void refuse_link(Text key) const {
    fail(DAMAGED, {"a member of '", key, "' is a link, which has no content; pack the tar with ",
                   "--dereference --hard-dereference"});
  }

  bool start_member(u64 size, Batch& out) {
    const Text key = member_key();
    const size_t dot = key.size();
    if (key.empty()) return false;
    if (members_ && key != key_) end_record(out);
    if (!members_) start_ = member_start_;
    if (key == link_key_) refuse_link(key);
    if (!is_utf8(path_)) fail(DAMAGED, {"the name of the member '", path_, "' is not UTF-8"});
    if (record_.size() + size > max_record_)
      fail(DAMAGED, length_past_limit(record_.size() + size, max_record_));
    if (!members_) {
      key_ = key;
      open_container(record_, STRUCT);
      start_field(KEY_FIELD);
      write_text(record_, STRING, key);
    }
    for (size_t at = dot; at < path_.size(); ++at)
      if (path_[at] >= 'A' && path_[at] <= 'Z') path_[at] += 'a' - 'A';
    start_field(Text(path_).substr(dot + 1));
    record_.push(BYTES);
    record_.put(checked_size(size));
    return true;
  }

  void start_field(Text name) {
    write_key(record_, name);
    field_bits_ |= key_bit(name);
    ++members_;
  }

  void end_record(Batch& out) {
    close_container(record_, 9, members_);
    if (u64(__builtin_popcountll(field_bits_)) < members_ &&
        repeats_a_key(value_at(record_.data())))
      fail(DAMAGED, {"two members of the key '", key_, "' have the same suffix"});
    out.data.append(record_.text());
    out.commit(next_record());
    record_.clear();
    members_ = field_bits_ = 0;
    start_ = member_start_;
    ++index_;
  }

  // One block of zeros may be a hole in the middle of a record, so only the second ends it.
  void read_end_block(u64 here, Batch& out) {
    if (!end_blocks_++) member_start_ = here;
    if (extended_kind_ && extended_kind_ != 'g')
      fail(DAMAGED, {"the tar header at byte ", here, " is all zeros"});
    if (end_blocks_ == 2 && members_) end_record(out);
    if (end_blocks_ > MOST_END_BLOCKS)
      fail(DAMAGED, {"over 2 MiB of zeros from byte ", member_start_,
                     " on: the file was probably never written to its end"});
  }

  void finish() const {
    if (content_ || padding_)
      fail(DAMAGED, {"truncated: the file ends inside ",
                     extended_kind_ ? "a tar header" : concat({"the member '", path_, "'"})});
    if (block_.text().find_first_not_of('\0') != Text::npos)
      fail(DAMAGED, end_blocks_ > 1 ? "stray data after the tar's end blocks"
                                    : "truncated: the file ends inside a tar header");
    if (end_blocks_ < 2) fail(DAMAGED, "truncated: the tar lacks its end blocks");
  }
};

// Turns the member rows of one output, in order, into their bytes in a tar.
class Framer {
 public:
  // Given a `first` number, records are numbered from there, whatever keys they have.
  explicit Framer(std::optional<u64> first) : number_(first) {}

  void frame(const Batch& in, Batch& out) {
    out.form = Form::BYTES;
    for_each_row(in.as(Form::VALUES), out, [&](const Row& row) {
      const Value record = value_at(row.data);
      require_form(is_object(record.tag) && record.count, "expected member rows");
      Members members(record);
      const Value key = members.next().value;
      require_form(is_text(key.tag), "expected member rows");
      if (number_) take_number();
      else take_key(key.text());
      if (!members.more())
        fail(CONFLICT, "the record has no values, so a tar would lose it; give it one with --fill");
      for (const Member& member : members) {
        require_form(is_text(member.value.tag), "expected member rows");
        name_.assign(key_).append(".").append(member.key);
        write_member(out.data, name_, member.value.text());
      }
      out.commit(row);
    });
  }

 private:
  static constexpr size_t DIGITS = 9;

  std::optional<u64> number_;
  std::string key_, name_;

  void take_number() {
    key_ = std::to_string((*number_)++);
    key_.insert(0, DIGITS - std::min(DIGITS, key_.size()), '0');
  }

  void take_key(Text key) {
    const Text base = key.substr(key.rfind('/') + 1);
    const char* problem = nullptr;
    if (base.empty()) problem = "has no base name";
    else if (base.find('.') != Text::npos) problem = "would end at its dot when it is read";
    else if (key.find('\0') != Text::npos || !is_utf8(key)) problem = "is no file name";
    else if (key[0] == '/' || key.substr(0, 3) == "../" || key.find("/../") != Text::npos)
      problem = "leads out of the archive";
    else if (base != key && is_reserved(key)) problem = "is in a folder that readers skip";
    else if (key == key_) problem = "comes twice in a row, so its records would be read as one";
    if (problem)
      fail(CONFLICT,
           {"the key '", key, "' ", problem, "; select --drop __key__ numbers the records instead"},
           KEY_FIELD);
    key_ = key;
  }
};

}  // namespace dscli::tar
