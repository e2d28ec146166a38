#include "convoy/base/clock.h"

#include <chrono>
#include <ctime>

namespace convoy {
namespace {

double now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

void Stopwatch::restart() {
  start_ = now();
}

double Stopwatch::seconds() const {
  return now() - start_;
}

}  // namespace convoy
