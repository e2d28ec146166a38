#include <unistd.h>

#include <algorithm>

#include "calls.h"
#include "convoy/base/files.h"
#include "convoy/base/log.h"
#include "convoy/base/subprocess.h"
#include "convoy/base/text.h"

namespace convoy {

void start_exit_timeout() {
  alarm(30);
}

void start_launcher_exit_timeout() {
  const std::string parent = fmt::to_string(getppid());
  const std::string name = read_if_present(fmt::format("/proc/{}/comm", parent));
  const auto is_named = [&](const std::string& start) { return name.starts_with(start); };
  // Not their daemons, which may serve other jobs.
  if (std::ranges::none_of(std::array{"mpirun", "mpiexec", "orterun", "prterun"}, is_named)) return;
  // It looks every second, so that it does not meet another process with that number.
  constexpr const char* script =
      "n=0; while kill -0 $1; do [ $((n += 1)) -le 15 ] || { kill -KILL $1; exit; }; sleep 1; done";
  if (!start_detached({"/bin/sh", "-c", script, "convoy-watchdog", parent})) {
    log_last_error(fmt::format(
        "cannot make sure that mpirun ends; if process {} keeps running, kill it", parent));
  }
}

}  // namespace convoy
