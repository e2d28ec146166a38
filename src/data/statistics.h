#pragma once

#include <span>
#include <vector>

#include "convoy/base/shape.h"
#include "convoy/base/tree.h"

namespace convoy {

/// Each channel's mean and deviation, with integer pixels scaled to 0..1. Those are summed exactly,
/// and floats in the order of the calls.
class PixelStatistics {
 public:
  PixelStatistics(int64_t channels, DType type) : sums_(channels), type_(type) {}

  void add(std::span<const std::byte> row);

  Tree means() const;
  Tree deviations() const;

 private:
  using Wide = __uint128_t;  // Enough for 2^48 values of 16 bits.

  struct Sums {
    Wide values = 0;
    Wide squares = 0;
    double real_count = 0;
    double real_mean = 0;
    double real_spread = 0;  // the sum of squared distances from the mean
  };

  template <class Value>
  void add_integers(std::span<const std::byte> row);
  void add_reals(std::span<const std::byte> row);
  double scaled(double total) const;

  std::vector<Sums> sums_;
  DType type_;
  int64_t count_ = 0;  // of each channel's values
};

}  // namespace convoy
