#include "convoy/runtime/process.h"

#include <execinfo.h>
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <csignal>
#include <ctime>

#include "convoy/base/files.h"
#include "convoy/base/heap.h"

namespace convoy {
namespace {

struct FatalSignal {
  int number;
  const char* meaning;
};

constexpr std::array<FatalSignal, 5> fatal_signals{{{SIGSEGV, "segmentation fault"},
                                                    {SIGBUS, "bus error"},
                                                    {SIGFPE, "arithmetic fault"},
                                                    {SIGILL, "illegal instruction"},
                                                    {SIGABRT, "abort"}}};

std::atomic<bool> pause_signal_came = false;
std::atomic<int> crash_rank = 0;
std::atomic<int64_t> crash_step = 0;

/// Builds a line without allocating, as a signal handler must.
class Line {
 public:
  Line& operator<<(std::string_view text) {
    end_ = std::copy(text.begin(), text.end(), end_);
    return *this;
  }
  Line& operator<<(int64_t number) {
    end_ = std::to_chars(end_, end_ + 20, number).ptr;
    return *this;
  }
  void print() const {
    [[maybe_unused]] const ssize_t written =
        write(STDERR_FILENO, text_.data(), end_ - text_.data());
  }

 private:
  std::array<char, 256> text_{};
  char* end_ = text_.data();
};

void on_fatal_signal(int number) {
  Line line;
  line << "\nerror: rank " << crash_rank.load() << " crashed ";
  if (crash_step == 0) {
    line << "at start-up";
  } else {
    line << "at step " << crash_step.load();
  }
  for (const FatalSignal& signal : fatal_signals) {
    if (signal.number == number) line << " (" << signal.meaning << ")";
  }
  (line << ". Backtrace, which c++filt makes readable:\n").print();
  std::array<void*, 64> frames{};
  backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), STDERR_FILENO);
  raise(number);  // The default action is back in place, and the launcher sees the signal.
}

/// Unlike getrusage(), this does not count what the parent held before exec.
int64_t own_peak_rss_bytes() {
  const std::string status = read_file("/proc/self/status");
  const size_t field = status.find("VmHWM:");
  return field == std::string::npos ? 0 : 1024 * std::stoll(status.substr(field + 6));
}

}  // namespace

double seconds_since_process_start() {
  // The start time is field 22. Field 2, the name, may hold blanks and ends at the last ")".
  const std::string stat = read_file("/proc/self/stat");
  const double ticks = std::stod(split(stat.substr(stat.rfind(')') + 2), ' ').at(19));
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec) -
         ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

int64_t largest_peak_rss_bytes(Communicator& ranks) {
  const int64_t mine = own_peak_rss_bytes();
  std::vector<int64_t> all(ranks.size());
  ranks.all_gather(&mine, all.data(), sizeof mine);
  return std::ranges::max(all);
}

void fix_memory_habits() {
  mallopt(M_MMAP_THRESHOLD, largest_heap_block_bytes);
  mallopt(M_TRIM_THRESHOLD, largest_heap_block_bytes);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, thread_stack_bytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

void listen_for_pause_signal() {
  struct sigaction action {};
  action.sa_handler = [](int /*number*/) { pause_signal_came = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGUSR1, &action, nullptr);
}

bool was_asked_to_pause() {
  return pause_signal_came;
}

void report_crashes(int rank) {
  crash_rank = rank;
  void* frame = nullptr;
  backtrace(&frame, 1);  // The first call loads a library, which a handler must not do.

  static std::array<char, 1 << 16> spare_stack;  // for when the stack itself has overflowed
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = on_fatal_signal;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_ONSTACK);
  for (const FatalSignal& signal : fatal_signals) sigaction(signal.number, &action, nullptr);
}

void note_current_step(int64_t step) {
  crash_step.store(step, std::memory_order_relaxed);
}

}  // namespace convoy
