#include "way_out.h"

#include <unistd.h>

#include <algorithm>

#include "convoy/base/files.h"
#include "convoy/base/log.h"
#include "convoy/base/subprocess.h"
#include "convoy/base/text.h"

namespace convoy {

void limit_the_way_out() {
  alarm(30);
}

void limit_the_launchers_way_out() {
  const std::string parent = cat(getppid());
  std::error_code ignored;
  const std::string program =
      std::filesystem::read_symlink(cat("/proc/", parent, "/exe"), ignored).filename();
  const Words launchers{"orterun", "orted", "prte", "prterun", "prted"};
  if (std::ranges::count(launchers, program) == 0) return;
  // It looks every second, so that it does not meet another process with that number.
  constexpr const char* script =
      "n=0; while kill -0 $1; do [ $((n += 1)) -le 15 ] || { kill -KILL $1; exit; }; sleep 1; done";
  if (!start_detached({"/bin/sh", "-c", script, "convoy-watchdog", parent})) {
    log_last_error(cat("cannot watch the launcher; if process ", parent, " stays, kill it"));
  }
}

}  // namespace convoy
