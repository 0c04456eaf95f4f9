// Finds where the rows of CSV text end.
#pragma once

#include "rows/block.hpp"
#include "text/dialect.hpp"

namespace dscli {

struct CsvRows {
  Buffer bounds;       // i64: where each whole row starts, and where the last one ends
  Buffer lines;        // i64: the line at each of those bounds
  i64 stray_line = 0;  // of the misplaced quote that ended the search, if one did
};

// Finds line ends and quotes, 64 bytes at a time.
class CsvMarks {
 public:
  CsvMarks(Text text, int quote) : text_(text), quote_(quote < 0 ? '\n' : quote) {}

  // The first at `from` or later, which never goes back.
  DSCLI_INLINE size_t next(size_t from) {
    for (;; from = start_ + SPAN) {
      if (from >= text_.size()) return Text::npos;
      if (from - start_ >= SPAN) scan(from);
      if (const u64 later = marks_ >> (from - start_)) return from + __builtin_ctzll(later);
    }
  }

 private:
  static constexpr size_t SPAN = 4 * BLOCK;
  Text text_;
  signed char quote_;
  size_t start_ = -SPAN;
  u64 marks_ = 0;

  DSCLI_INLINE void scan(size_t start) {
    const char* at = &text_[start_ = start];
    const size_t left = text_.size() - start;
    char last[SPAN];
    if (left < SPAN) std::memset(last, 0, SPAN), std::memcpy(last, at, left), at = last;
    marks_ = 0;
    for (size_t i = 0; i < SPAN; i += BLOCK) {
      const Block bytes = load<Block>(at + i);
      marks_ |= u64(marks_of((bytes == '\n') | (bytes == '\r') | (bytes == quote_))) << i;
    }
    if (left < SPAN) marks_ &= (u64(1) << left) - 1;
  }
};

// A quote opens a cell only at its start; elsewhere it is text, unless `strict`. Without `last`, a
// CR at the very end may still be followed by its LF.
inline void find_csv_rows(Text text, i64 line, const CsvDialect& dialect, bool last, CsvRows& out) {
  size_t start = 0, from = 0;
  auto end_row = [&] {
    out.bounds.put<i64>(start = from);
    out.lines.put<i64>(line);
  };
  end_row();
  CsvMarks marks(text, dialect.quote);
  auto ends_line = [&](size_t at) { return text[at] == '\n' || text[at] == '\r'; };
  for (bool inside = false;;) {
    const size_t at = marks.next(from);
    if (at == Text::npos) return;
    const bool is_final = (from = at + 1) == text.size();
    if (ends_line(at)) {
      if (text[at] == '\r' && !dialect.cr_ends) continue;
      if (text[at] == '\r' && is_final && !last) return;
      from += text[at] == '\r' && !is_final && text[from] == '\n';
      ++line;
      if (!inside) end_row();
    } else if (!inside) {
      size_t cell = at;
      while (dialect.trims && cell > start && text[cell - 1] == ' ') --cell;
      inside = cell == start || text[cell - 1] == dialect.delimiter;
      if (!inside && dialect.strict) break;
    } else if (is_final) {
      return;
    } else if (dialect.is_quote(text[from])) {
      ++from;
    } else if (text[from] == '\r' && !dialect.cr_ends) {
      if ((from = text.find_first_not_of('\r', from)) == Text::npos) return;
      if (text[from] != '\n') break;
      inside = false;
    } else if (text[from] == dialect.delimiter || ends_line(from)) {
      inside = false;
    } else {
      break;
    }
  }
  out.stray_line = line;
}

}  // namespace dscli
