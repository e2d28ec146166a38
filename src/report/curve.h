#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

namespace convoy::report {

/// A metric over the steps, in bounded memory: a long one is kept as stretches of equal length.
class Curve {
 public:
  struct Stretch {
    int64_t first_step = 0;
    int64_t last_step = 0;
    int64_t records = 0;
    int64_t finite = 0;  ///< How many of those count below. With none, the line has a gap.
    double mean = 0;
    double low = HUGE_VAL;
    double high = -HUGE_VAL;

    double middle() const { return static_cast<double>(first_step + last_step) / 2; }
    void absorb(const Stretch& next);
  };

  static constexpr size_t most_stretches = 256;

  /// Steps must rise.
  void add(int64_t step, double value);

  const std::vector<Stretch>& stretches() const { return stretches_; }
  int64_t records_per_stretch() const { return records_per_stretch_; }

 private:
  std::vector<Stretch> stretches_;
  int64_t records_per_stretch_ = 1;
};

}  // namespace convoy::report
