#pragma once

#include <functional>
#include <thread>

namespace convoy {

/// Calls `tick`, which must not throw, every `seconds` on a thread of its own, for as long as it
/// lives. Missed ticks are not made up, so counting them leaves out any time for which the whole
/// process was suspended.
class Ticker {
 public:
  Ticker(double seconds, std::function<void()> tick);

 private:
  std::jthread thread_;
};

}  // namespace convoy
