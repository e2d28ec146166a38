#include "convoy/base/ticker.h"

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace convoy {

Ticker::Ticker(double seconds, std::function<void()> tick)
    : thread_([seconds, call = std::move(tick)](const std::stop_token& stop) {
        const std::chrono::duration<double> period(seconds);
        std::mutex mutex;
        std::condition_variable_any stopped;
        std::unique_lock lock(mutex);
        while (!stopped.wait_for(lock, stop, period, [&] { return stop.stop_requested(); })) call();
      }) {}

}  // namespace convoy
