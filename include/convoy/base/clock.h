#pragma once

namespace convoy {

/// Seconds since 1970, by this machine's clock.
double unix_time();

/// Monotonic time since construction or the last restart().
class Stopwatch {
 public:
  Stopwatch() { restart(); }
  void restart();
  double seconds() const;

 private:
  double start_ = 0;
};

}  // namespace convoy
