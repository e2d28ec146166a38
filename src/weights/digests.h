#pragma once

#include "convoy/base/hash.h"
#include "convoy/weights/checkpoint.h"

namespace convoy {

/// Hashes arrays in any order, and combines them in the order of their names. Checkpoints hold the
/// results, so they must never change.
class Digests {
 public:
  using Visitor = std::function<void(std::span<const float>)>;

  /// `visit` must hand all the array's values to its argument, in order.
  void add_in_pieces(const std::string& name, const Shape& shape,
                     const std::function<void(const Visitor&)>& visit) {
    Hasher hasher;
    hasher.add(format_shape(shape));
    visit([&](std::span<const float> values) {
      hasher.add(values.data(), static_cast<int64_t>(values.size_bytes()));
    });
    by_name_[name] = hasher.hex();
  }

  void add(const std::string& name, const Shape& shape, std::span<const float> values) {
    add_in_pieces(name, shape, [&](const Visitor& use) { use(values); });
  }

  /// One array's digest, which add_known() takes in place of the array.
  static std::string of(const Shape& shape, std::span<const float> values) {
    Digests one;
    one.add("", shape, values);
    return one.by_name_.at("");
  }

  void add_known(const std::string& name, const std::string& digest) { by_name_[name] = digest; }

  /// One hash of `preamble` and of the arrays whose names start with `prefix`.
  std::string combine(std::string_view prefix, const std::string& preamble) const {
    Hasher hasher;
    hasher.add(preamble);
    for (const auto& [name, digest] : by_name_) {
      if (!name.starts_with(prefix)) continue;
      hasher.add(name);
      hasher.add(digest);
    }
    return hasher.hex();
  }

  std::string weights_hash() const { return combine(weights_prefix, ""); }

 private:
  std::map<std::string, std::string> by_name_;
};

}  // namespace convoy
