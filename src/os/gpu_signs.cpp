#include "convoy/os/gpu_signs.h"

#include <cstdlib>

#include "convoy/base/subprocess.h"
#include "convoy/base/text.h"

namespace convoy {
namespace {

std::string find_grant() {
  // Lists of devices, in which 0 is one.
  for (const char* name : {"SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES"}) {
    const std::string value = environment(name);
    const bool hides_all = value.empty() || value == "-1" || value == "NoDevFiles";
    if (!hides_all) return fmt::format("{}={}", name, value);
  }
  for (const char* name : {"SLURM_GPUS_ON_NODE", "PBS_NGPUS"}) {
    if (std::strtol(environment(name).c_str(), nullptr, 10) > 0)
      return fmt::format("{}={}", name, environment(name));
  }
  const std::string listing = environment("PBS_GPUFILE");
  return !listing.empty() && !trim(read_if_present(listing)).empty() ? "PBS_GPUFILE lists one" : "";
}

std::string find_card(const Path& root) {
  for (const Path& device : entries_of(root / "dev")) {
    const std::string name = device.filename();
    if (name.starts_with("nvidia") && is_digits(name.substr(6))) return "/dev/" + name;
  }
  // This finds a card whose driver is missing, or that a container was not given.
  for (const Path& device : entries_of(root / "sys/bus/pci/devices")) {
    const bool is_nvidia = read_if_present(device / "vendor").starts_with("0x10de");
    if (is_nvidia && read_if_present(device / "class").starts_with("0x03")) {
      return fmt::format("PCI device {}", device.filename());
    }
  }
  return "";
}

}  // namespace

std::string find_sign_of_gpu(const Path& root) {
  if (const std::string grant = find_grant(); !grant.empty()) {
    return fmt::format("this job was granted a GPU ({})", grant);
  }
  const std::string card = find_card(root);
  return card.empty() ? "" : fmt::format("this machine has an NVIDIA GPU ({})", card);
}

}  // namespace convoy
