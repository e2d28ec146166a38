#pragma once

namespace convoy {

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
