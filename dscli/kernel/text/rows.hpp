// Finds where the rows of CSV text end.
#pragma once

#include "value/value.hpp"

namespace dscli {

struct CsvRows {
  Buffer bounds;       // i64: where each whole row starts, and where the last one ends
  Buffer lines;        // i64: the line at each of those bounds
  i64 stray_line = 0;  // of the misplaced quote that ended the search, if one did
};

// A quote opens a cell only at its start; elsewhere it is text, unless `strict`. Without `last`, a
// CR at the very end may still be followed by its LF.
inline void find_csv_rows(Text text, i64 line, char delimiter, Text quote, bool strict, bool last,
                          CsvRows& out) {
  size_t start = 0, from = 0;
  auto end_row = [&] {
    out.bounds.put<i64>(start = from);
    out.lines.put<i64>(line);
  };
  end_row();
  size_t lf = text.find('\n'), cr = text.find('\r');
  size_t mark = quote.empty() ? Text::npos : text.find(quote[0]);
  for (bool inside = false;;) {
    if (lf < from) lf = text.find('\n', from);
    if (cr < from) cr = text.find('\r', from);
    if (mark < from) mark = text.find(quote[0], from);
    const size_t at = std::min({lf, cr, mark});
    if (at == Text::npos) return;
    const bool is_final = (from = at + 1) == text.size();
    if (at != mark) {
      if (at == cr && is_final && !last) return;
      from += at == cr && lf == from;
      ++line;
      if (!inside) end_row();
    } else if (!inside) {
      inside = at == start || text[at - 1] == delimiter;
      if (!inside && strict) break;
    } else if (is_final) {
      return;
    } else if (text[from] == quote[0]) {
      ++from;
    } else if (text[from] == delimiter || from == lf || from == cr) {
      inside = false;
    } else {
      break;
    }
  }
  out.stray_line = line;
}

}  // namespace dscli
