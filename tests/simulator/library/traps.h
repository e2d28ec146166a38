// Segmentation faults: a kernel's stop that kernel, and the host's in device memory are explained.
#pragma once

#include <functional>
#include <optional>

namespace convoy::simulator {

/// Call it often: MPI and test frameworks put their own handlers in its place. Faults that are not
/// the simulator's go to the handler that it displaced.
void install_trap_handler();

/// Runs `body`, and abandons it without unwinding if it makes an illegal access. Returns that
/// access's address. After one, the thread's DeviceAccess is good only for destruction.
std::optional<const void*> run_trapping(const std::function<void()>& body);

}  // namespace convoy::simulator
