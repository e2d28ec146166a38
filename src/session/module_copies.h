// The copies of its modules' files that a run or a sweep keeps.
#pragma once

#include "convoy/model/modules.h"

namespace convoy {

/// Copies that no run has taken up by the time this ends are removed again, so that a job which is
/// refused leaves nothing behind.
class ModuleCopies {
 public:
  /// `root` is the folder of a run or of a sweep.
  explicit ModuleCopies(Path root) : root_(std::move(root)) {}
  ~ModuleCopies();
  ModuleCopies(const ModuleCopies&) = delete;
  ModuleCopies& operator=(const ModuleCopies&) = delete;

  /// Copies each of the modules, unless the run or its sweep has it already.
  void add(const std::vector<ModuleSpec>& modules);

  /// Keeps all copies, for jobs that will start later.
  void keep() { made_.clear(); }

 private:
  bool is_used(const ModuleSpec& module) const;

  Path root_;
  std::vector<ModuleSpec> made_;
};

std::vector<ModuleSpec> modules_of(const JobSpec& job);

/// Where the copy of a module lies in the folder of a run or a sweep.
inline Path copy_path_of(const ModuleSpec& module, const Path& root) {
  return root / module_copies_folder / copy_name_of(module);
}

}  // namespace convoy
