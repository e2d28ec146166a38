#include "agreement.h"

#include <array>
#include <fstream>

#include "convoy/base/hash.h"
#include "convoy/data/fingerprint.h"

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

}  // namespace convoy
