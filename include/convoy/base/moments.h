#pragma once

#include <cmath>

namespace convoy {

/// The mean and the deviation of some numbers. A sum of squares would cancel where the mean is
/// large, so this keeps the squared deviations from the mean. They are exactly 0 for equal numbers.
struct RunningMoments {
  double count = 0;
  double mean = 0;
  double squares = 0;

  void add(double value) { merge({1, value, 0}); }

  /// The pairwise update of Chan, Golub and LeVeque.
  void merge(const RunningMoments& other) {
    if (other.count == 0) return;
    const double gap = other.mean - mean;
    const double step = gap * (other.count / (count + other.count));
    squares += other.squares + gap * step * count;
    mean += step;
    count += other.count;
  }

  /// The population's, as numpy's std() gives it.
  double deviation() const { return std::sqrt(squares / count); }
};

}  // namespace convoy
