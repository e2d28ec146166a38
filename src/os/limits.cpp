#include "convoy/os/limits.h"

#include <sys/resource.h>
#include <unistd.h>

#include "convoy/base/subprocess.h"
#include "convoy/base/text.h"

namespace convoy {
namespace {

int64_t slurm_grant() {
  const auto number = [](const char* name) { return leading_integer(environment(name)); };
  const int64_t per_node = number("SLURM_MEM_PER_NODE");
  return (per_node > 0 ? per_node : number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE"))
         << 20;
}

}  // namespace

void MemoryLimit::tighten(int64_t other_bytes, const std::string& other_source) {
  if (other_bytes > 0 && (bytes == 0 || other_bytes < bytes)) *this = {other_bytes, other_source};
}

std::vector<Path> cgroup_folders(const std::string& membership, const Path& root,
                                 const std::string& controller) {
  std::vector<Path> folders;
  for (const std::string& line : split(membership, '\n')) {
    const std::vector<std::string> fields = split(line, ':');  // number, controllers, path
    if (fields.size() < 3) continue;
    const bool is_v2 = fields[1].empty();
    if (!is_v2 && !is_among(controller, split(fields[1], ','))) continue;
    for (Path group = Path(fields[2]).relative_path();; group = group.parent_path()) {
      folders.push_back((is_v2 ? root : root / controller) / group);
      if (group.empty()) break;
    }
  }
  return folders;
}

int64_t cgroup_memory_limit(const std::string& membership, const Path& root) {
  MemoryLimit limit;
  for (const Path& group : cgroup_folders(membership, root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      limit.tighten(leading_integer(read_if_present(group / file)), "");
    }
  }
  return limit.bytes;
}

MemoryLimit node_memory_limit() {
  MemoryLimit limit{sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), "this machine has"};
  limit.tighten(slurm_grant(), "Slurm granted");
  limit.tighten(cgroup_memory_limit(read_if_present("/proc/self/cgroup"), "/sys/fs/cgroup"),
                "the cgroup allows");
  return limit;
}

MemoryLimit process_memory_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_DATA, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {};
  return {static_cast<int64_t>(limit.rlim_cur), "ulimit -d allows"};
}

}  // namespace convoy
