#include "convoy/os/process.h"

#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "convoy/base/files.h"
#include "convoy/base/heap.h"
#include "convoy/base/log.h"
#include "convoy/base/retry.h"
#include "convoy/base/subprocess.h"
#include "convoy/base/suspension.h"
#include "convoy/base/units.h"

namespace convoy {
namespace {

/// Unlike getrusage(), this does not count what the parent held before exec.
int64_t own_peak_rss_bytes() {
  const std::string status = read_file("/proc/self/status");
  const size_t field = status.find("VmHWM:");
  return field == std::string::npos ? 0 : 1024 * std::stoll(status.substr(field + 6));
}

double seconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

/// Each but the first maps 64 MiB. Threads seldom allocate, so they can share a few.
constexpr int most_malloc_arenas = 4;

constexpr int idle_ticks_per_timeout = 4;
constexpr int idle_timeouts = 6;

std::function<void()> watch_for_idleness(int rank, double timeout) {
  clockid_t clock{};
  pthread_getcpuclockid(pthread_self(), &clock);
  return [=, limit = idle_timeouts * timeout, used = 0.0, idle_ticks = 0]() mutable {
    const double earlier = std::exchange(used, seconds_on(clock));
    idle_ticks = used == earlier ? idle_ticks + 1 : 0;
    if (idle_ticks < idle_timeouts * idle_ticks_per_timeout) return;
    alarm(10);  // The log may lie on what hangs.
    log_last_error(fmt::format(
        "rank {} has done nothing for {}, so a file system has probably stopped answering. The "
        "same command resumes from the last checkpoint; the limit is six times CONVOY_RANK_TIMEOUT",
        rank, format_seconds(limit)));
    _exit(static_cast<int>(ExitStatus::failure));
  };
}

}  // namespace

double seconds_since_process_start() {
  // The start time is field 22. Field 2, the name, may hold blanks and ends at the last ")".
  const std::string stat = read_file("/proc/self/stat");
  const double ticks = std::stod(split(stat.substr(stat.rfind(')') + 2), ' ').at(19));
  return seconds_on(CLOCK_BOOTTIME) - ticks / static_cast<double>(sysconf(_SC_CLK_TCK)) -
         suspended_seconds();
}

int64_t resident_bytes() {
  const std::vector<std::string> pages = split(read_if_present("/proc/self/statm"), ' ');
  return pages.size() < 2 ? 0 : leading_integer(pages[1]) * sysconf(_SC_PAGESIZE);
}

int64_t largest_peak_rss_bytes(Communicator& ranks) {
  return std::ranges::max(all_gather(ranks, own_peak_rss_bytes()));
}

void configure_allocator() {
  mallopt(M_MMAP_THRESHOLD, largest_heap_block_bytes);
  mallopt(M_TRIM_THRESHOLD, largest_heap_block_bytes);
  mallopt(M_ARENA_MAX, most_malloc_arenas);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, thread_stack_bytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

IdleWatchdog::IdleWatchdog(Communicator& ranks) {
  double timeout = rank_timeout_seconds();
  ranks.broadcast(&timeout, sizeof timeout);  // Launchers pass few variables on to other nodes.
  ticker_.emplace(timeout / idle_ticks_per_timeout, watch_for_idleness(ranks.rank(), timeout));
}

bool is_switched_on(const char* variable, bool by_default) {
  const std::string choice = environment(variable);
  if (choice.empty()) return by_default;
  if (choice == "0" || choice == "1") return choice == "1";
  throw InputError("{} is '{}'; use 1 or 0", variable, choice);
}

}  // namespace convoy
