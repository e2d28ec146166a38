#include "commands.h"
#include "convoy/cluster/status.h"

namespace convoy::cli {
namespace {

void run_cancel(const Arguments& arguments) {
  const int64_t count = cancel_runs(arguments.operand(), arguments.has("now"));
  arguments.print(Tree::table({{"cancelled", count}}),
                  count == 0 ? "nothing was running or queued\n"
                             : fmt::format("cancelled {}\n", count_of(count, "run")));
}

}  // namespace

Command cancel_command() {
  return {.name = "cancel",
          .operand = "RUN",
          .summary = "Stop a run or a sweep after a checkpoint, and cancel its queued jobs",
          .example = "convoy cancel runs/fashion",
          .options = {{"now", "", "do not wait for a checkpoint"}},
          .run = run_cancel};
}

}  // namespace convoy::cli
