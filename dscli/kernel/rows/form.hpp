// What the rows of a batch hold. Readers trust their bytes, so the form is checked once per batch.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace dscli {

// A mistake in the calling code, never in the data. Python sees a TypeError.
struct WrongForm : std::logic_error {
  using logic_error::logic_error;
};

[[noreturn]] void wrong_form(const char* problem);

inline void require_form(bool holds, const char* problem) {
  if (!holds) wrong_form(problem);
}

// Likewise for any other argument. Python sees a ValueError.
inline void require(bool holds, const char* problem) {
  if (!holds) throw std::invalid_argument(problem);
}

// One content, under any number of prefixes. Each takes four bits, the outermost lowest.
class Form {
 public:
  enum Layer {
    ANY,      // of an empty batch
    BYTES,    // which nobody trusts
    VALUES,   // value/value.hpp
    BUNDLES,  // values that list at least one record: records/bundles.hpp
    TALLIES,  // values that list a count and a key's values: reports/tally.hpp
    KEYS,     // ordering/keys.hpp
    PARTS,    // of groups: ordering/group.hpp
    SIZES,    // of classes: ordering/split.hpp
    SIDED,    // a side, and then a row of any form: reports/compare.hpp
    // Prefixes.
    KEYED,     // ordering/keys.hpp
    NUMBERED,  // ordering/key_table.hpp
  };

  constexpr Form(Layer content = ANY) : layers_(content) {}

  constexpr Form under(Layer prefix) const {
    if (layers_ >> 60) wrong_form("the rows have too many prefixes");
    return Form(layers_ << 4 | prefix);
  }
  static constexpr Form keyed(Form rows) { return rows.under(KEYED); }

  // What follows the prefix, which must be there.
  Form inside(Layer prefix) const {
    if (layers_ && (layers_ & 15) != prefix) refuse(prefix);
    return Form(layers_ >> 4);
  }

  void require(Form wanted) const {
    const bool as_values = wanted.layers_ == VALUES && (layers_ == BUNDLES || layers_ == TALLIES);
    if (layers_ && wanted.layers_ && layers_ != wanted.layers_ && !as_values) refuse(wanted);
  }

  // For rows that end up in one batch.
  Form& join(Form other) {
    if (!layers_) layers_ = other.layers_;
    if (other.layers_ && other.layers_ != layers_) other.refuse(*this);
    return *this;
  }

  std::string name() const;

 private:
  uint64_t layers_;

  constexpr explicit Form(uint64_t layers) : layers_(layers) {}

  [[noreturn]] void refuse(Form wanted) const;
};

}  // namespace dscli
