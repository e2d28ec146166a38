// Training all points of a sweep without a scheduler.
#include "convoy/base/log.h"
#include "convoy/session/train.h"
#include "module_copies.h"

namespace convoy {

bool is_whole_sweep(const JobOptions& job) {
  return !job.point && !JobSource(job).sweep().points.empty();
}

TrainResult train_sweep(Session& session, const TrainOptions& asked,
                        const std::function<void(const TrainResult&)>& use) {
  const JobSource source(asked.job);
  const std::vector<SweepPoint>& points = source.sweep().points;
  // A mistake in any point's keys shows now, and not once the points before it are trained.
  std::vector<ModuleSpec> modules;
  for (const SweepPoint& point : points) append(modules, modules_of(source.load(point, "")));
  const Path root = source.root(source.load(points[0], ""));
  log_info("training the sweep's {} one after another; convoy submit would queue them side by side",
           count_of(std::ssize(points), "point"));
  TrainOptions options = asked;
  // The later points train the modules as they are now, even if their files change meanwhile.
  ModuleCopies copies(root);
  if (session.is_first()) copies.add(modules);
  if (!modules.empty()) session.wait_for_all_ranks();
  for (const ModuleSpec& module : modules) {
    const Path copy = copy_path_of(module, root);
    if (is_present(copy)) options.job.pinned_modules[module.file] = copy;
  }
  ExitStatus status = ExitStatus::done;
  for (int64_t number = 1; number <= std::ssize(points); ++number) {
    const std::string& name = points[number - 1].name;
    const bool has_diverged =
        session.is_first() && RunFolder(root / name).read_summary().diverged.value_or(false);
    if (broadcast(*session.ranks, has_diverged)) {
      log_warning("point {} has diverged, and is left out; --point {} tries it again", name,
                  number);
      status = ExitStatus::failure;
      continue;
    }
    log_info("point {} of {}: {}", number, points.size(), name);
    options.job.point = number;
    const TrainResult result = train(session, options);
    session.end_operation();
    use(result);
    if (result.status != ExitStatus::done) return {result.status, root};
  }
  return {status, root};
}

}  // namespace convoy
