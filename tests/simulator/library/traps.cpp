#include "traps.h"

#include <csetjmp>
#include <csignal>
#include <string_view>

#include "fault.h"
#include "memory.h"

namespace convoy::simulator {
namespace {

struct sigaction displaced;
const void* volatile trapped_address = nullptr;
// This model of thread-local storage never allocates, so a signal handler can use it.
[[gnu::tls_model("initial-exec")]] thread_local sigjmp_buf* volatile way_out = nullptr;

void on_trap(int number, siginfo_t* info, void* context) {
  const bool from_access = info->si_code > 0;
  if (from_access && way_out != nullptr) {
    trapped_address = info->si_addr;
    siglongjmp(*way_out, 1);
  }
  if (from_access && is_device_address(info->si_addr)) {
    constexpr std::string_view line = "simulated GPU: the host touched device memory\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
    _exit(fault_exit_status);
  }
  if ((displaced.sa_flags & SA_SIGINFO) != 0) {
    displaced.sa_sigaction(number, info, context);
  } else {
    sigaction(number, &displaced, nullptr);
    raise(number);
  }
}

}  // namespace

void install_trap_handler() {
  struct sigaction ours {};
  ours.sa_sigaction = on_trap;
  ours.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
  struct sigaction before {};
  sigaction(SIGSEGV, &ours, &before);
  if (before.sa_sigaction != on_trap) displaced = before;
}

std::optional<const void*> run_trapping(const std::function<void()>& body) {
  sigjmp_buf here;
  if (sigsetjmp(here, 0) != 0) {
    way_out = nullptr;
    return {static_cast<const void*>(trapped_address)};
  }
  way_out = &here;
  body();
  way_out = nullptr;
  return std::nullopt;
}

}  // namespace convoy::simulator
