#include "module_copies.h"

#include <unistd.h>

#include "convoy/base/retry.h"
#include "convoy/pt2/archive.h"

namespace convoy {

ModuleCopies::~ModuleCopies() {
  try {
    for (const ModuleSpec& module : made_) {
      if (!is_used(module)) unlink(copy_path_of(module, root_).c_str());
    }
    if (!made_.empty() && rmdir((root_ / module_copies_folder).c_str()) == 0) rmdir(root_.c_str());
  } catch (const std::exception&) {  // A copy that stays does no harm.
  }
}

bool ModuleCopies::is_used(const ModuleSpec& module) const {
  std::vector<Path> runs = entries_of(root_);
  runs.push_back(root_);
  return std::ranges::any_of(runs, [&](const Path& run) {
    return contains(read_if_present(run / "job.toml"), module.keys.at("weights_hash").text());
  });
}

void ModuleCopies::add(const std::vector<ModuleSpec>& modules) {
  const Path sweep =
      std::filesystem::weakly_canonical(std::filesystem::absolute(root_)).parent_path();
  for (const ModuleSpec& module : modules) {
    const Path copy = copy_path_of(module, root_);
    if (!module.archive->has_parameters() || is_present(copy) ||
        is_present(copy_path_of(module, sweep))) {
      continue;
    }
    retry_writing([&] { copy_module(module, copy); });
    made_.push_back(module);
  }
}

std::vector<ModuleSpec> modules_of(const JobSpec& job) {
  std::vector<ModuleSpec> modules;
  for (const NetworkSpec& network : job.networks) {
    if (network.module) modules.push_back(*network.module);
  }
  return modules;
}

}  // namespace convoy
