#pragma once

#include <chrono>
#include <thread>

#include "convoy/base/clock.h"

namespace convoy {

/// Calls `is_done` until it returns true, or else returns false after `seconds`. It spins at first,
/// since most waits are short, and then naps.
template <class IsDone>
[[nodiscard]] bool poll_until(double seconds, IsDone is_done) {
  for (const Stopwatch waited; !is_done();) {
    const double elapsed = waited.seconds();
    if (elapsed > seconds) return false;
    if (elapsed < 0.01) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
  return true;
}

}  // namespace convoy
