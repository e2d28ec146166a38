// What the process did with the device. ../README.md defines each count.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace convoy::simulator {

struct Report {
  std::vector<uint64_t> device_allocations;
  uint64_t pinned_bytes = 0;
  uint64_t launches_at_last_allocation = 0;
  uint64_t nccl_groups_at_last_allocation = 0;
  uint64_t launches = 0;
  uint64_t fused_attentions = 0;
  uint64_t graph_launches = 0;
  uint64_t graph_nodes = 0;
  uint64_t graph_bytes = 0;
  uint64_t first_calls_beside_nccl = 0;
  uint64_t gemms = 0;
  uint64_t tf32_gemms = 0;
  uint64_t gemms_without_workspace = 0;
  uint64_t convolutions = 0;
  uint64_t tensor_core_convolutions = 0;
  uint64_t nondeterministic_convolutions = 0;
  uint64_t down_converting_convolutions = 0;
  uint64_t nccl_communicators = 0;
  uint64_t nccl_groups = 0;
  uint64_t overlapped_groups = 0;
  uint64_t nccl_bytes_sent = 0;
  uint64_t first_communicator_bytes = 0;
  uint64_t host_to_device_bytes = 0;
  uint64_t largest_upload_bytes = 0;
  uint64_t device_to_host_bytes = 0;
  uint64_t device_to_host_copies = 0;
  uint64_t stream_queries = 0;
  uint64_t event_queries = 0;
  uint64_t blocking_synchronisations = 0;
};

/// Writes the<Report>() to `folder`/<pid>.json.
void write_report(const std::string& folder);

}  // namespace convoy::simulator
