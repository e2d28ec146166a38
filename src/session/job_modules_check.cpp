// When and where a job's modules are checked by their stored batches.
#include <set>

#include "batch_check.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "convoy/os/process.h"
#include "run_checks.h"

namespace convoy {
namespace {

// What a login node can spare: a few seconds of one core.
constexpr double quick_check_flops = 2e11;
constexpr int64_t quick_check_bytes = int64_t{2} << 30;

void for_each_stored_batch(
    const JobSpec& job,
    const std::function<void(const ModuleSpec&, std::shared_ptr<const pt2::StoredBatch>)>& visit) {
  std::set<const pt2::Archive*> seen;
  for (const NetworkSpec& network : job.networks) {
    if (!network.module || !seen.insert(network.module->archive.get()).second) continue;
    const ModuleSpec& module = *network.module;
    if (auto batch = module.archive->stored_batch()) {
      visit(module, std::move(batch));
    } else if (module.archive->evaluation() == nullptr) {
      refuse_custom_functions(module.archive->program(), module.file);
      log_info("{} has no stored batch to check. {}", module.file.filename(), plain_export_note);
    }
  }
}

void run_and_report(BatchChecker& checker, const Path& file) {
  require_match(checker.run(), file);
  log_info("{} gives PyTorch's outputs and gradients for its stored batch", file.filename());
}

}  // namespace

void check_modules_if_quick(const JobSpec& job) {
  for_each_stored_batch(job, [](const ModuleSpec& module, auto batch) {
    const int64_t room = std::min(quick_check_bytes, spare_process_bytes());
    BatchChecker checker(module.archive, std::move(batch), 1, room);
    if (checker.bytes() <= room && checker.flops() <= quick_check_flops) {
      return run_and_report(checker, module.file);
    }
    log_info(
        "the stored batch of {0} is too large to check in passing; `convoy inspect {0}` does it",
        module.file);
  });
}

void check_modules(const JobSpec& job, int threads, int64_t planned_bytes) {
  for_each_stored_batch(job, [&](const ModuleSpec& module, auto batch) {
    const std::vector<std::string> suspects = batch->suspects;
    const auto room = [&] {
      return std::min(planned_bytes - resident_bytes(), spare_process_bytes());
    };
    BatchChecker checker(module.archive, std::move(batch), threads, room());
    if (checker.bytes() <= room()) return run_and_report(checker, module.file);
    const std::string shortage =
        fmt::format("checking the stored batch of {} takes {} more RAM than this rank has planned",
                    module.file, format_bytes(checker.bytes() - room()));
    // The batch is there above all for what an export loses, and save_module has looked for that.
    if (suspects.empty()) {
      return log_warning("{}, so it is left out; `convoy inspect {}` does it", shortage,
                         module.file);
    }
    if (checker.bytes() > spare_process_bytes()) {
      throw Error(ExitStatus::does_not_fit,
                  "{}, and only that shows whether {} changes the gradients; raise --memory, or "
                  "remove it from the module",
                  shortage, suspects[0]);
    }
    log_warning("{}, but the node has room, and the module has {}", shortage, suspects[0]);
    run_and_report(checker, module.file);
  });
}

}  // namespace convoy
