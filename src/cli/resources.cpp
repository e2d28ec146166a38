// Choosing the device and the threads, and saying so.
#include <algorithm>
#include <cstdlib>

#include "convoy/base/log.h"
#include "convoy/comm/mpi.h"
#include "convoy/data/describe.h"
#include "convoy/engine/cpu.h"
#include "convoy/runtime/cores.h"
#include "setup.h"

namespace convoy::cli {
namespace {

constexpr int most_ranks_listed = 8;

std::string choose_instruction_set() {
  const char* chosen = std::getenv("CONVOY_CPU_KERNELS");
  return chosen != nullptr && *chosen != '\0' ? chosen : cpu_instruction_sets().front();
}

void log_device(const ResourceSpec& resources, const std::string& instruction_set) {
  log_info(cat("device: cpu (", instruction_set, ", oneDNN ", onednn_version(), ')',
               resources.device == "auto" ? ", since this build has no GPU engine" : ""));
}

void log_binding(const std::vector<RankCores>& cores, const std::vector<int>& threads) {
  const auto [fewest, most] = std::ranges::minmax(threads);
  log_info(cat("ranks: ", cores.size(),
               ", threads per rank: ", fewest == most ? cat(most) : cat(fewest, " to ", most)));
  std::vector<std::string> places;
  for (int rank = 0; rank < std::min<int64_t>(std::ssize(cores), most_ranks_listed); ++rank) {
    places.push_back(cat("rank ", rank, " on ", cores[rank].host,
                         cores[rank].own.size() == 1 ? " core " : " cores ",
                         format_cores(cores[rank].own)));
  }
  if (places.size() < cores.size()) places.push_back(cat(cores.size() - places.size(), " more"));
  log_info(cat("binding: ", join(places, "; ")));
}

/// Each warning names the first rank that it applies to.
void warn_of_binding(const std::vector<RankCores>& cores, const std::vector<int>& threads) {
  constexpr const char* fix = "pass --bind-to none, or --map-by slot:PE=<threads>, to mpirun";
  for (int rank = 0; rank < std::ssize(cores); ++rank) {
    const int idle = idle_cores(cores, rank);
    if (idle == 0) continue;
    log_warning(cat("mpirun's binding leaves ", count_of(idle, "core"), " idle on ",
                    cores[rank].host, "; ", fix));
    break;
  }
  for (int rank = 0; rank < std::ssize(cores); ++rank) {
    if (threads[rank] <= std::ssize(cores[rank].own)) continue;
    log_warning(cat("rank ", rank, " runs ", threads[rank], " threads on ",
                    count_of(std::ssize(cores[rank].own), "core"), "; lower --threads, or ", fix));
    break;
  }
}

void warn_of_unused_requests(const ResourceSpec& resources, int ranks) {
  if (resources.ranks != 0 && resources.ranks != ranks) {
    log_warning(cat("the job asks for ", count_of(resources.ranks, "rank"), " but runs on ", ranks,
                    "; start it with mpirun -np ", resources.ranks));
  }
  if (!resources.scheduler_keys.empty()) {
    log_warning(
        cat("this version does not act on these resources: ", join(resources.scheduler_keys)));
  }
}

}  // namespace

Tree start_engine(const ResourceSpec& resources, Launch& launch) {
  if (resources.device == "cuda") {
    throw InputError("device = \"cuda\", but this convoy was built without CUDA; use --device cpu");
  }
  Communicator& ranks = *launch.ranks;
  const std::vector<RankCores> cores = gather_cores(ranks);
  const int own_threads =
      resources.threads != 0 ? resources.threads : default_threads(cores, ranks.rank());
  std::vector<int> threads(ranks.size());
  ranks.all_gather(&own_threads, threads.data(), sizeof own_threads);

  const std::string instruction_set = choose_instruction_set();
  launch.engine = make_cpu_engine(own_threads, instruction_set);
  if (ranks.rank() == 0) {
    log_device(resources, instruction_set);
    log_binding(cores, threads);
    warn_of_binding(cores, threads);
    warn_of_unused_requests(resources, ranks.size());
  }
  const Tree versions = Tree::table({{"convoy", CONVOY_VERSION},
                                     {"onednn", onednn_version()},
                                     {"hdf5", hdf5_version()},
                                     {"mpi", mpi_version()},
                                     {"compiler", __VERSION__}});
  return Tree::table({{"device", "cpu"},
                      {"instruction_set", instruction_set},
                      {"ranks", ranks.size()},
                      {"threads", own_threads},
                      {"versions", versions}});
}

}  // namespace convoy::cli
