// How the simulator tells of a fault in the program that uses it.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <sstream>
#include <string>

namespace convoy::simulator {

constexpr int fault_exit_status = 70;

/// One write, so that the lines of several ranks do not mix.
template <class... Parts>
void warn(const Parts&... parts) {
  std::ostringstream line;
  ((line << "simulated GPU: ") << ... << parts) << '\n';
  std::fputs(line.str().c_str(), stderr);
}

/// Skips exit handlers, which could call back into the locked simulator.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  warn(parts...);
  std::fflush(nullptr);
  _exit(fault_exit_status);
}

}  // namespace convoy::simulator
