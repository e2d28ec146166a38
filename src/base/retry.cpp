#include "convoy/base/retry.h"

#include <chrono>
#include <cstdlib>
#include <thread>

#include "convoy/base/clock.h"
#include "convoy/base/error_context.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"

namespace convoy {

double seconds_in_environment(const char* variable, double usual) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return usual;
  const double seconds = with_context(variable, [&] { return parse_seconds(text); });
  if (seconds > 0) return seconds;
  throw InputError("{}: it must be more than 0", variable);
}

double rank_timeout_seconds() {
  return seconds_in_environment("CONVOY_RANK_TIMEOUT", 300);
}

double retry_seconds() {
  return seconds_in_environment("CONVOY_RETRY_TIME", 60);
}

void retry_writing(const std::function<void()>& write) {
  constexpr int retries = 6;
  for (int failures = 0;; ++failures) {
    try {
      write();
      if (failures > 0) log_info("the write succeeded at attempt {}", failures + 1);
      return;
    } catch (const WriteError& error) {
      if (failures == retries) {
        throw WriteError("{}. It was tried {} times in {}", error.what(), retries + 1,
                         format_seconds(retry_seconds()));
      }
      const double pause = retry_seconds() * (1 << failures) / ((1 << retries) - 1);
      log_warning("{}. Trying again in {}", error.what(), format_seconds(pause));
      // In naps, since a thread that never runs is taken to hang.
      for (const Stopwatch paused; paused.seconds() < pause;)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

}  // namespace convoy
