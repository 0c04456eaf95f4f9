// Arrays for numpy, or for a file.
#pragma once

#include "bindings/python.hpp"

namespace dscli {

// Without a copy.
nb::memoryview as_view(Buffer&& buffer);

template <class T> nb::bytes as_bytes(const std::vector<T>& items) {
  return nb::bytes(items.empty() ? (const void*)"" : items.data(), sizeof(T) * items.size());
}

}  // namespace dscli
