// Scanners that go on after damage, for `check` and `repair`.
#pragma once

#include "json/scan.hpp"
#include "tfrecord/framing.hpp"

namespace dscli {

// Bytes that hold no sound record. It takes one record's number, however many it held.
struct Gap {
  Row at;
  u64 start, stop;
  std::string cause;
};

class Salvager {
 public:
  std::vector<Gap> gaps;  // complete ones, for the caller to take

  Salvager(u32 source, u64 max_record) : source_(source), max_record_(max_record) {}
  virtual ~Salvager() = default;

  // With `cut`, the input is known to end too early.
  void feed(Chunk chunk, bool last, bool cut, Batch& out) {
    pending_.append(chunk.data, chunk.size);
    if (pending_.size() < wanted_ && !last) return;
    wanted_ = 0;
    const size_t used = scan(pending_.data(), pending_.size(), last, cut, out);
    offset_ += used;
    if (used) {
      out.data.swap(pending_);
      pending_.append(out.data.data() + used, out.data.size() - used);
    }
    if (last) close_gap(offset_);
  }

  virtual Row next_record() const = 0;

 protected:
  u32 source_;
  u64 max_record_;
  u64 offset_ = 0;  // of the first pending byte
  u64 index_ = 0;
  u64 wanted_ = 0;  // scanning again is pointless until this many bytes are pending
  std::optional<Gap> open_;

  // Returns how many bytes it is done with.
  virtual size_t scan(u8* data, size_t size, bool last, bool cut, Batch& out) = 0;

  DSCLI_COLD void open_gap(u64 position, u64 start, std::string cause) {
    open_ = Gap{{nullptr, 0, source_, {position, index_++, 0}}, start, 0, std::move(cause)};
  }
  DSCLI_COLD void close_gap(u64 stop) {
    if (!open_) return;
    open_->stop = stop;
    gaps.push_back(std::move(*open_));
    open_.reset();
  }
  std::string past_limit() const {
    return concat({"the record exceeds the limit of ", max_record_, " bytes (--max-record-size)"});
  }

 private:
  Buffer pending_;
};

class FrameSalvager : public Salvager {
 public:
  using Salvager::Salvager;

  Row next_record() const override { return {nullptr, 0, source_, {offset_, index_, 0}}; }

 private:
  // The length of a frame whose header has one flipped bit. Knowing where the frame ends keeps
  // the search out of its payload, which may itself hold frames.
  static std::optional<u64> mended_length(const u8* header) {
    u8 trial[FRAME_HEADER];
    for (size_t bit = 0; bit < 8 * FRAME_HEADER; ++bit) {
      std::memcpy(trial, header, FRAME_HEADER);
      trial[bit / 8] ^= 1 << bit % 8;
      if (header_is_sound(trial)) return load<u64>(trial);
    }
    return std::nullopt;
  }

  size_t scan(u8* data, size_t size, bool last, bool, Batch& out) override {
    size_t at = 0;
    auto lose = [&](std::string cause, size_t skip) {
      open_gap(offset_ + at, offset_ + at, std::move(cause));
      at += skip;
    };
    while (size - at >= FRAME_HEADER) {
      const u8* frame = data + at;
      if (open_) {
        if (load<u32>(frame + 4) || !header_is_sound(frame)) {
          ++at;
          continue;
        }
        close_gap(offset_ + at);
      }
      const bool sound_header = header_is_sound(frame);
      const std::optional<u64> length = sound_header ? load<u64>(frame) : mended_length(frame);
      const char* mismatch =
          sound_header ? "payload checksum mismatch" : "length checksum mismatch";
      if (!length || *length > max_record_) {
        lose(sound_header ? length_past_limit(*length, max_record_) : mismatch, 1);
        continue;
      }
      const size_t whole = *length + FRAME_OVERHEAD, left = size - at;
      const u8* payload = frame + FRAME_HEADER;
      if (sound_header && whole <= left &&
          masked_crc(payload, *length) == load<u32>(payload + *length)) {
        out.borrow({payload, u32(*length), source_, {offset_ + at, index_++, 0}});
        at += whole;
      } else if (whole + FRAME_HEADER > left && !last) {
        wanted_ = whole + (whole <= left ? FRAME_HEADER : 0);
        return at;
      } else if (whole > left) {
        lose(sound_header ? length_past_end(*length) : mismatch, 1);
      } else {
        // Bytes may have been lost or added, so the length counts only if a frame follows.
        const u8* next = frame + whole;
        const bool ends_there = whole == left || (whole + FRAME_HEADER <= left &&
                                                  (header_is_sound(next) || mended_length(next)));
        lose(mismatch, ends_there ? whole : 1);
        if (ends_there) close_gap(offset_ + at);
      }
    }
    if (last && at < size && !open_) lose("truncated: the file ends inside a record's header", 0);
    return last ? size : at;
  }
};

// A bad line is dropped whole. A bad indented value is dropped up to the next unindented one.
class LineSalvager : public Salvager {
 public:
  using Salvager::Salvager;

  Row next_record() const override { return {nullptr, 0, source_, {line_, index_, 0}}; }

 private:
  struct Span {
    u8 *start, *end;
    bool spans_lines;
  };
  u64 line_ = 1;
  bool inside_line_ = false, indented_ = false;  // of the open gap
  std::vector<Span> values_;
  JsonParser<false> parser_;

  static bool is_break(u8 byte) { return byte == '\n' || byte == '\r'; }

  static u8* skip_blanks(u8* at, u8* end) {
    while (at < end) {
      if (*at == ' ' || *at == '\t') ++at;
      else if (is_byte_order_mark(at, end)) at += 3;
      else break;
    }
    return at;
  }

  size_t scan(u8* data, size_t size, bool last, bool cut, Batch& out) override {
    // A final carriage return may be half of a line break.
    u8 *at = data, *end = data + size - (!last && size && data[size - 1] == '\r');
    while (at < end) {
      if (open_ && !inside_line_ && (!indented_ || *at == '{' || *at == '['))
        close_gap(offset_ + (at - data));
      if (open_) {
        at = std::find_if(at, end, is_break);
        inside_line_ = true;
      } else if (u8* after = take_line(at, end, offset_ + (at - data), last, cut, out)) {
        at = after;
      } else {
        // A long record is scanned from its start, so wait until it has doubled.
        if (end - at >= 1 << 20) wanted_ = std::min<u64>(2 * (end - at), max_record_ + 3);
        break;
      }
      if (at < end && is_break(*at)) {
        at += *at == '\r' && end - at > 1 && at[1] == '\n' ? 2 : 1;
        inside_line_ = false;
        ++line_;
      }
    }
    return at - data;
  }

  // Returns where the line's values end, `start` after opening a gap, or null for more input.
  u8* take_line(u8* start, u8* end, u64 offset, bool last, bool cut, Batch& out) {
    u8* const first = skip_blanks(start, end);
    auto lose = [&](std::string cause) {
      open_gap(line_, offset, std::move(cause));
      u8* second = first < end ? skip_blanks(first + 1, end) : end;
      indented_ = second < end && is_break(*second) && (*first == '{' || *first == '[');
      inside_line_ = true;
      return start;
    };
    auto wait = [&] { return u64(end - first) > max_record_ + 2 ? lose(past_limit()) : nullptr; };
    const char* truncated = "truncated: the input ends inside a JSON value";
    values_.clear();
    u8* at = first;
    while (at < end && !is_break(*at)) {
      if (*at == 0xEF && end - at < 3 && !last) return nullptr;
      // Joining files that lack a final newline gives "}{".
      if (!values_.empty() && !(values_.back().end[-1] == '}' && *at == '{'))
        return lose("not valid JSON: more text follows the value on this line");
      try {
        u8* after = const_cast<u8*>(parser_.parse(at, end, nullptr));
        if (u64(after - at) > max_record_) return lose(past_limit());
        values_.push_back({at, after, parser_.spans_lines});
        at = skip_blanks(after, end);
      } catch (const JsonError& error) {
        if (error.at >= end) return last ? lose(truncated) : wait();
        // `lose` looks past byte order marks for a line break, so it must see what follows them.
        if (*error.at == 0xEF && end - skip_blanks(first + 1, end) < 3 && !last) return wait();
        return lose(explain(start, error));
      }
    }
    if (at == end && !last) return wait();
    if (at == end && cut && is_digit(end[-1])) return lose(truncated);
    for (const Span& value : values_) accept(value, out);
    return at;
  }

  static std::string explain(const u8* start, const JsonError& error) {
    if (std::any_of(start, error.at, is_break))
      return "not valid JSON: the value that starts here is damaged or never ends";
    return at_character(error.problem, start, error.at);
  }

  void accept(const Span& value, Batch& out) {
    Row row{value.start, u32(value.end - value.start), source_, {line_, index_++, 0}};
    if (value.spans_lines) {
      line_ += std::count(value.start, value.end, '\n');
      Batch one_line;
      JsonScanner(source_, max_record_, false).feed({row.data, row.size}, true, one_line);
      if (one_line.fault) throw std::bad_alloc();  // the text itself is known to be sound
      row.size = one_line.rows[0].size;
      std::memcpy(value.start, one_line.rows[0].data, row.size);
    }
    out.borrow(row);
  }
};

struct Reject {
  Row row;
  Fault fault;
};

// Converts every row that it can, and lists the others. With `keep_rows`, they pass unconverted.
inline void sift(Convert convert, bool keep_rows, const Batch& in, Batch& out,
                 std::vector<Reject>& rejects) {
  out.rows.reserve(in.rows.size());
  for (const Row& row : in.rows) {
    const size_t start = out.data.size();
    try {
      if (convert) convert(row, out.data);
      if (convert && !keep_rows) {
        out.commit(row);
        continue;
      }
      out.borrow(row);
    } catch (Fault& fault) {
      rejects.push_back({row, std::move(fault)});
    }
    out.data.truncate(start);
  }
}

// "offset length" of the frame that a payload came from.
inline void index_line(const Row& row, Buffer& out) {
  u8* to = print_integer(out.room(2 * NUMBER_ROOM), i64(row.origin.position));
  *to++ = ' ';
  to = print_integer(to, i64(row.size + FRAME_OVERHEAD));
  *to++ = '\n';
  out.advance_to(to);
}

}  // namespace dscli
