// This process: its age, its memory, and whether it does anything.
#pragma once

#include <optional>

#include "convoy/base/ticker.h"
#include "convoy/device/communicator.h"

namespace convoy {

/// Counts from exec, so it includes loading the libraries, and leaves out suspended_seconds().
/// Good to about 10 ms.
double seconds_since_process_start();

/// The RAM that the process holds now.
int64_t resident_bytes();

/// All ranks call this together.
int64_t largest_peak_rss_bytes(Communicator& ranks);

/// Reads a variable of the environment that must be 1, 0 or unset. Throws InputError.
bool is_switched_on(const char* variable, bool by_default);

inline bool allows_cuda_graphs() {
  return is_switched_on("CONVOY_GPU_GRAPHS", true);
}

/// Takes three things that no plan could foresee away from the C library. Otherwise a thread's
/// stack follows `ulimit -s`, which schedulers that limit the data segment count in full, the heap
/// keeps freed blocks of up to 32 MiB, and each thread maps an arena, which counts as PBS's vmem.
void configure_allocator();
constexpr int64_t thread_stack_bytes = 2 << 20;

/// Ends the process, with a message, if the thread that made it does not run at all for six times
/// CONVOY_RANK_TIMEOUT, as when a file system hangs. Computing and waiting for ranks or a GPU all
/// use the processor, however long they take.
class IdleWatchdog {
 public:
  /// All ranks call this together.
  explicit IdleWatchdog(Communicator& ranks);

 private:
  std::optional<Ticker> ticker_;
};

}  // namespace convoy
