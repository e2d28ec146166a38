#include "convoy/os/gpu_signs.h"

#include <cstdlib>

#include "support/catch.h"
#include "support/scratch.h"

using namespace convoy;

namespace {

void forget_grants() {
  for (const char* name : {"SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "SLURM_GPUS_ON_NODE",
                           "CUDA_VISIBLE_DEVICES", "PBS_NGPUS", "PBS_GPUFILE"}) {
    unsetenv(name);
  }
}

}  // namespace

TEST_CASE("a card is a sign of a GPU, with or without its driver") {
  forget_grants();
  const ScratchFolder root;
  write_file(root / "dev/nvidiactl", "");
  write_file(root / "sys/bus/pci/devices/a/vendor", "0x10de\n");
  write_file(root / "sys/bus/pci/devices/a/class", "0x068000\n");  // a bridge
  write_file(root / "sys/bus/pci/devices/b/vendor", "0x1a03\n");
  write_file(root / "sys/bus/pci/devices/b/class", "0x030000\n");  // the server's own display
  CHECK(find_sign_of_gpu(root.path()).empty());

  write_file(root / "sys/bus/pci/devices/a/class", "0x030200\n");
  CHECK_THAT(find_sign_of_gpu(root.path()), mentions("PCI device a"));
  write_file(root / "dev/nvidia3", "");
  CHECK_THAT(find_sign_of_gpu(root.path()), mentions("/dev/nvidia3"));
}

TEST_CASE("a scheduler's grant is a sign of a GPU") {
  const ScratchFolder root;
  const auto is_sign = [&](const char* name, const std::string& value) {
    forget_grants();
    setenv(name, value.c_str(), 1);
    return !find_sign_of_gpu(root.path()).empty();
  };
  write_file(root / "none", "");
  write_file(root / "one", "node1-gpu0\n");
  CHECK(is_sign("SLURM_JOB_GPUS", "0"));
  CHECK(is_sign("SLURM_GPUS_ON_NODE", "2"));
  CHECK(is_sign("PBS_GPUFILE", root / "one"));
  CHECK_FALSE(is_sign("SLURM_GPUS_ON_NODE", "0"));
  CHECK_FALSE(is_sign("CUDA_VISIBLE_DEVICES", "NoDevFiles"));
  CHECK_FALSE(is_sign("PBS_GPUFILE", root / "none"));
  forget_grants();
}
