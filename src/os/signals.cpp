#include "convoy/os/signals.h"

#include <execinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <csignal>

#include "convoy/base/error.h"
#include "convoy/base/files.h"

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

std::atomic<int> pausing_signal = 0;
std::atomic<bool> signals_pause = false;
std::atomic<bool> was_interrupted = false;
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

/// A page of a mapped file that cannot be read gives no error code, only this signal.
void exit_on_unreadable_mapping(const siginfo_t& info) {
  if (info.si_signo != SIGBUS || info.si_code != BUS_ADRERR) return;
  (Line() << "\nerror: rank " << crash_rank.load()
          << " cannot read a file that it has mapped, such as its weights; the file system failed,"
          << " or the file was cut short, so try again\n")
      .print();
  discard_own_pending_files();
  _exit(static_cast<int>(ExitStatus::failure));
}

void on_fatal_signal(int number, siginfo_t* info, void* /*context*/) {
  exit_on_unreadable_mapping(*info);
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
  discard_own_pending_files();
  raise(number);  // The default action is back in place, and the launcher sees the signal.
}

/// Only Ctrl-C gets more urgent when it is repeated. A closing terminal sends SIGHUP twice, and
/// SIGTERM often comes both to a process and to its group.
void on_ending_signal(int number) {
  if (signals_pause && !(number == SIGINT && was_interrupted.exchange(true))) {
    pausing_signal = number;
    if (number != SIGINT) return;
    return (Line() << "\nsaving a checkpoint after this step; a second Ctrl-C stops at once\n")
        .print();
  }
  discard_own_pending_files();
  std::signal(number, SIG_DFL);
  raise(number);
}

void handle(int number, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

/// As nohup asks, or a shell for what it starts in the background.
bool is_ignored(int number) {
  struct sigaction action {};
  sigaction(number, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

}  // namespace

void listen_for_signals() {
  handle(SIGUSR1, [](int number) { pausing_signal = number; });
  handle(SIGXFSZ, [](int /*number*/) {});
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (!is_ignored(number)) handle(number, on_ending_signal);
  }
}

void outlive_closed_pipes() {
  handle(SIGPIPE, [](int /*number*/) {});  // Child processes would inherit SIG_IGN.
}

void let_signals_pause() {
  signals_pause = true;
}

int pause_signal() {
  return pausing_signal;
}

void report_crashes(int rank) {
  crash_rank = rank;
  void* frame = nullptr;
  backtrace(&frame, 1);  // The first call loads a library, which a handler must not do.

  static std::array<char, 1 << 16> spare_stack;  // for when the stack itself has overflowed
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_size = spare_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_sigaction = on_fatal_signal;
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_ONSTACK | SA_SIGINFO);
  for (const FatalSignal& signal : fatal_signals) sigaction(signal.number, &action, nullptr);
}

void note_current_step(int64_t step) {
  crash_step.store(step, std::memory_order_relaxed);
}

}  // namespace convoy
