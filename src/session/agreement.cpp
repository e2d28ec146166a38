#include "agreement.h"

#include <array>
#include <fstream>

#include "convoy/base/hash.h"
#include "convoy/base/log.h"
#include "convoy/base/subprocess.h"
#include "convoy/data/fingerprint.h"
#include "convoy/device/gpu_environment.h"
#include "convoy/engine/cpu.h"

namespace convoy {
namespace {

constexpr const char* own_program = "/proc/self/exe";

uint64_t hash_of_program() {
  std::ifstream file(own_program, std::ios::binary);
  std::array<char, 1 << 16> block{};
  uint64_t hash = 0;
  while (file.read(block.data(), block.size()).gcount() > 0) {
    hash = hash64(hash, std::string_view(block.data(), file.gcount()));
  }
  return hash;
}

Tree shared_part_of(const JobSpec& job) {
  Tree file = parse_toml(job.to_toml(), job.name);
  file.erase("name");
  for (const char* key : {"train", "eval", "test", "stage"}) {
    if (Tree* place = file.find("data")->find(key)) *place = "set";
  }
  // A module is known by its hashes.
  for (Tree& network : file.find("networks")->items()) network.erase("file");
  file.set("resources",
           Tree::table({{"device", job.resources.device}, {"transport", job.resources.transport}}));
  return file;
}

/// "train.seed is 2 here, but 1 on rank 0". Empty if there is none.
std::string first_difference(const Tree& own, const Tree& first, const std::string& key) {
  if (to_json(own) == to_json(first)) return "";
  const bool is_alike = own.keys() == first.keys() && own.items().size() == first.items().size();
  for (size_t i = 0; is_alike && i < own.items().size(); ++i) {
    const std::string name = own.is(Tree::Kind::table) ? own.keys()[i] : fmt::to_string(i);
    std::string found = first_difference(own.items()[i], first.items()[i],
                                         key.empty() ? name : fmt::format("{}.{}", key, name));
    if (!found.empty()) return found;
  }
  if (!own.items().empty())
    return fmt::format("{} has other entries here", key.empty() ? "the job" : key);
  return fmt::format("{} is {} here, but {} on rank 0", key, to_json(own), to_json(first));
}

/// A virtual machine may give a whole family one name, so the instruction set goes with it.
std::string name_of_processor() {
  std::ifstream file("/proc/cpuinfo");
  std::string name = "unknown";
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("model name") && !line.starts_with("CPU part")) continue;
    name = trim(line.substr(line.find(':') + 1));
    break;
  }
  return fmt::format("{} ({})", name, cpu_instruction_sets().front());
}

/// "onednn: 2.6.3, then 3.1.1", for each key that differs.
std::vector<std::string> platform_differences(const Tree& first, const Tree& second,
                                              const char* between) {
  Tree both = first;
  both.merge(second);
  std::vector<std::string> found;
  for (const std::string& key : both.keys()) {
    const std::string one = first.text_or(key, "none");
    const std::string other = second.text_or(key, "none");
    if (one != other) found.push_back(fmt::format("{} {}{}{}", key, one, between, other));
  }
  return found;
}

}  // namespace

void require_one_program(Communicator& ranks) {
  if (ranks.size() == 1) return;
  const uint64_t own = hash_of_program();
  if (own == broadcast(ranks, own)) return;
  throw InputError(
      "{} is another build of convoy than rank 0 runs; give the launcher the full path of one that "
      "all nodes see, and do not rebuild it while a job starts",
      std::filesystem::read_symlink(own_program));
}

void require_one_job(const JobSpec& job, Communicator& ranks) {
  if (ranks.size() == 1) return;
  const std::string own = to_json(shared_part_of(job));
  const std::string first = broadcast_text(ranks, own);
  if (own == first) return;
  throw InputError(
      "the ranks have different jobs: {}; give all the same job file, flags and environment",
      first_difference(parse_json(own, job.name), parse_json(first, job.name), ""));
}

void require_one_dataset(const TrainingData& data, Communicator& ranks) {
  if (ranks.size() == 1) return;
  for (Dataset* dataset : {data.train, data.eval, data.test}) {
    if (dataset == nullptr) continue;
    const std::string own = sampled_fingerprint(*dataset);
    const std::string first = broadcast_text(ranks, own);
    if (own == first) continue;
    throw InputError(
        "{} has {}, but rank 0 found {}; put the same file on all nodes, or use data.stage",
        dataset->info().name, own, first);
  }
}

void require_one_checkpoint(const CheckpointHeader& own, const Path& path, Communicator& ranks) {
  if (broadcast_text(ranks, own.weights_hash) == own.weights_hash) return;
  throw InputError(
      "{} is another file than rank 0 reads; choose a --run-dir on a file system that all nodes "
      "share",
      path);
}

Tree platform_of(const DeviceFacts& device) {
  const bool on_gpu = device.gpu.has_value();
  Tree platform = Tree::table({{"processor", on_gpu ? device.gpu->name : name_of_processor()}});
  for (const char* name : {"convoy", "compiler", "onednn", "cudnn", "cublas"}) {
    if (const Tree* version = device.versions.find(name)) platform.set(name, *version);
  }
  for (const char* variable : {"CONVOY_CPU_PRODUCTS", "CONVOY_CPU_BF16"}) {
    if (const std::string value = environment(variable); !on_gpu && !value.empty())
      platform.set(variable, value);
  }
  if (!on_gpu) return platform;
  // One name covers a whole card and the part of it that MIG or MPS grants.
  platform.set("multiprocessors", fmt::to_string(device.gpu->multiprocessors.value_or(0)));
  for (const auto& [variable, value] : gpu_library_variables()) platform.set(variable, value);
  return platform;
}

void warn_of_mixed_platforms(const Tree& platform, Communicator& ranks) {
  const std::vector<std::string> all = all_gather_text(ranks, to_json(platform));
  for (size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] == all[0]) continue;
    const auto found =
        platform_differences(parse_json(all[0], ""), parse_json(all[rank], ""), " against ");
    return log_warning(
        "ranks 0 and {} differ ({}), so the bits may depend on where ranks run; ask for nodes of "
        "one kind",
        rank, join(found, "; "));
  }
}

std::vector<PlatformChange> note_platform_change(const RunSummary& summary, const Tree& platform,
                                                 int64_t step) {
  if (step == 0 || summary.platform.keys().empty()) return {};
  auto changes = summary.platform_changes.value_or(std::vector<PlatformChange>());
  const auto found = platform_differences(summary.platform, platform, " is now ");
  if (found.empty()) return changes;
  log_warning(
      "the run goes on, but its bits may differ from an uninterrupted run's after step {}: {}",
      step, join(found, "; "));
  changes.push_back({step, found});
  return changes;
}

}  // namespace convoy
