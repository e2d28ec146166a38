// Which cores a rank may use. A core's hardware threads count as one.
#pragma once

#include <set>

#include "convoy/base/files.h"
#include "convoy/base/record.h"
#include "convoy/device/communicator.h"

namespace convoy {

struct RankCores {
  std::string host;
  std::set<int> own;       ///< From its affinity.
  std::set<int> launcher;  ///< From mpirun's affinity; the same as `own` without mpirun.
  double quota = 0;        ///< Its cgroup's limit, in cores; 0 for none.
  CONVOY_FIELDS(host, own, launcher, quota)
};

RankCores find_own_cores();

/// Every rank's, in rank order.
std::vector<RankCores> gather_cores(Communicator& ranks);

/// The rank's fair share: a core that several ranks may use is split among them, and so is a quota.
int default_threads(const std::vector<RankCores>& all, int rank);

/// How many cores on the rank's host mpirun could use but bound no rank to.
int idle_cores(const std::vector<RankCores>& all, int rank);

/// "0-3,8".
std::string format_cores(const std::set<int>& cores);

/// The tightest CPU limit on the groups in `membership` (the text of /proc/self/cgroup) and their
/// ancestors under `root`, for cgroup v1 or v2. 0 for none.
double cgroup_quota(const std::string& membership, const Path& root);

}  // namespace convoy
