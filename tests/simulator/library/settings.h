// The CONVOY_SIM_* environment variables. ../README.md describes them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace convoy::simulator {

enum class Fault {
  none,
  no_driver,
  old_driver,
  stub_driver,
  busy,
  no_kernel_image,
  no_jit,
  cudnn_version,
  cudnn_later,
  nccl_version,
  cudnn_unsupported,
  cudnn_alloc,
  cudnn_internal,
  cudnn_crowded,
  cudnn_big_workspace,
  no_capture,
  nccl_corrupt,
  nccl_hang,
  nccl_error,
  illegal_address,
  hang,
  idle,
  sm_75_code,
};

struct Settings {
  int64_t eager_stream = -1;
  bool is_dry = false;
  std::vector<int> devices;  ///< The numbers of the visible cards, by ordinal.
  int node = 0;
  int sm = 90;
  uint64_t memory_bytes = uint64_t{16} << 30;
  uint64_t link_bytes = 0;
  Fault fault = Fault::none;
  uint64_t first_faulty_group = 0;
  std::string faulty_kernel;
  int64_t launches_before_hang = 0;
  std::string report_folder;
};

/// Read on first use. A value that makes no sense ends the process.
const Settings& settings();

inline bool injected(Fault fault) {
  return settings().fault == fault;
}

}  // namespace convoy::simulator
