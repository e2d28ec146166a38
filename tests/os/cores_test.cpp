#include "convoy/os/cores.h"

#include "support/catch.h"
#include "support/scratch.h"

using namespace convoy;

TEST_CASE("threads default to a rank's fair share of its cores") {
  const std::set<int> eight{0, 1, 2, 3, 4, 5, 6, 7};
  const RankCores unbound{"a", eight, eight};
  CHECK(default_threads({unbound}, 0) == 8);
  CHECK(default_threads({unbound, unbound, unbound}, 1) == 2);
  CHECK(default_threads({unbound, {"b", eight, eight}}, 0) == 8);
  CHECK(default_threads(std::vector(9, unbound), 8) == 1);

  const RankCores socket{"a", {0, 1, 2, 3}, eight};
  const std::vector<RankCores> by_socket{socket, {"a", {4, 5, 6, 7}, eight}, socket};
  CHECK(default_threads(by_socket, 0) == 2);
  CHECK(default_threads(by_socket, 1) == 4);

  const RankCores limited{"a", eight, eight, 4.5};
  CHECK(default_threads({limited}, 0) == 4);
  CHECK(default_threads({limited, limited}, 0) == 2);
}

TEST_CASE("cores are idle when mpirun could use them and bound no rank to them") {
  const std::set<int> four{0, 1, 2, 3};
  CHECK(idle_cores({{"a", {0}, four}, {"a", {1}, four}, {"b", {2}, four}}, 0) == 2);
  CHECK(idle_cores({{"a", four, four}}, 0) == 0);
  CHECK(idle_cores({{"a", {0}, four, 1}}, 0) == 0);
  CHECK(format_cores({0, 1, 2, 5, 7, 8}) == "0-2,5,7-8");
}

TEST_CASE("the tightest quota of a group and its ancestors counts") {
  const ScratchFolder root;
  CHECK(cgroup_quota("0::/job/step\n", root.path()) == 0);
  write_file(root / "job/step/cpu.max", "max 100000\n");
  write_file(root / "job/cpu.max", "250000 100000\n");
  write_file(root / "cpu.max", "800000 100000\n");
  CHECK(cgroup_quota("0::/job/step\n", root.path()) == 2.5);

  write_file(root / "cpu/cpu.cfs_quota_us", "-1\n");
  write_file(root / "cpu/cpu.cfs_period_us", "100000\n");
  write_file(root / "cpu/job/cpu.cfs_quota_us", "150000\n");
  write_file(root / "cpu/job/cpu.cfs_period_us", "50000\n");
  CHECK(cgroup_quota("4:cpuset:/other\n3:cpu,cpuacct:/job\n", root.path()) == 3);
  CHECK(cgroup_quota("4:cpuset:/job\n3:cpu,cpuacct:/\n", root.path()) == 0);
}
