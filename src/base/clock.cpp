#include "convoy/base/clock.h"

#include <ctime>

namespace convoy {
namespace {

double now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

void Stopwatch::restart() {
  start_ = now();
}

double Stopwatch::seconds() const {
  return now() - start_;
}

}  // namespace convoy
