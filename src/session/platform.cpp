#include <fstream>

#include "agreement.h"
#include "convoy/base/log.h"
#include "convoy/base/subprocess.h"
#include "convoy/device/gpu_environment.h"
#include "convoy/engine/cpu.h"

namespace convoy {
namespace {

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
  platform.set("multiprocessors", fmt::to_string(device.gpu->multiprocessors));
  for (const auto& [variable, value] : gpu_library_variables()) platform.set(variable, value);
  return platform;
}

void warn_of_mixed_platforms(const Tree& platform, Communicator& ranks) {
  const std::vector<std::string> all = all_gather_text(ranks, to_json(platform));
  for (size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] == all[0]) continue;
    const std::vector<std::string> found =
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
  const std::vector<std::string> found =
      platform_differences(summary.platform, platform, " is now ");
  if (found.empty()) return changes;
  log_warning(
      "the run goes on, but its bits may differ from an uninterrupted run's after step {}: {}",
      step, join(found, "; "));
  changes.push_back({step, found});
  return changes;
}

}  // namespace convoy
