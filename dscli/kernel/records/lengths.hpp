// How many items a record's list has, for the steps that weigh or group records by that.
#pragma once

#include "value/conform.hpp"

namespace dscli {

inline Convert list_length(std::string path, std::string option) {
  return [=, scratch = Buffer()](const Row& row, Buffer& out) mutable {
    const Value field = find_field(value_at(row.data), path, scratch).value_or(Value());
    if (field.tag == NUL)
      fail(CONFLICT, {option, " needs this list in every record; filter out those without"}, path);
    if (!is_list(field.tag))
      fail(CONFLICT, {option, " needs a list, such as tokenize makes, not ", describe(field)},
           path);
    out.put<i64>(field.count);
  };
}

}  // namespace dscli
