// Arrays of values that lie in buffers of bytes, at any alignment.
#pragma once

#include <cstdint>
#include <cstring>

namespace convoy {

template <class Value>
Value load_unaligned(const void* values, int64_t index) {
  Value value{};
  std::memcpy(&value, static_cast<const char*>(values) + index * sizeof value, sizeof value);
  return value;
}

template <class Value>
void store_unaligned(void* values, int64_t index, Value value) {
  std::memcpy(static_cast<char*>(values) + index * sizeof value, &value, sizeof value);
}

}  // namespace convoy
