#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace convoy {

/// A streaming 128-bit XXH3. It detects damage and difference, not tampering.
class Hasher {
 public:
  Hasher();
  void add(const void* data, int64_t bytes);

  /// Adds the length too, so that ("ab", "c") and ("a", "bc") differ.
  void add(std::string_view text);

  /// 32 hexadecimal digits.
  std::string hex() const;

 private:
  std::unique_ptr<void, void (*)(void*)> state_;
};

/// A well-mixed function of both arguments, the same on every machine.
uint64_t hash64(uint64_t key, uint64_t value);
uint64_t hash64(uint64_t key, std::string_view text);

}  // namespace convoy
