// How much RAM this process may use.
#pragma once

#include "convoy/base/files.h"

namespace convoy {

struct MemoryLimit {
  int64_t bytes = 0;   ///< 0: none is known.
  std::string source;  ///< Completes "the 4 GiB that ...": "this machine has".

  /// Takes the other one, if that is a limit and a lower one.
  void tighten(int64_t other_bytes, const std::string& other_source);
};

/// For all of a job's processes on this node together: the least of the machine's RAM, the cgroup's
/// limit and Slurm's grant.
MemoryLimit node_memory_limit();

/// For this process alone: `ulimit -d`, which Torque sets.
MemoryLimit process_memory_limit();

/// The folders under `root` of the groups in `membership` (the text of /proc/self/cgroup) that have
/// the controller, and of their ancestors, for cgroup v1 or v2.
std::vector<Path> cgroup_folders(const std::string& membership, const Path& root,
                                 const std::string& controller);

/// The tightest in those folders. 0 for none.
int64_t cgroup_memory_limit(const std::string& membership, const Path& root);

}  // namespace convoy
