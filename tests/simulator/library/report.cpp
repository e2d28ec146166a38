#include "report.h"

#include <filesystem>
#include <fstream>
#include <utility>

#include "device.h"
#include "settings.h"

namespace convoy::simulator {

void write_report(const std::string& folder) {
  const Report& report = the<Report>();
  const std::initializer_list<std::pair<const char*, uint64_t>> counts{
      {"pinned_bytes", report.pinned_bytes},
      {"launches_at_last_allocation", report.launches_at_last_allocation},
      {"nccl_groups_at_last_allocation", report.nccl_groups_at_last_allocation},
      {"launches", report.launches},
      {"fused_attentions", report.fused_attentions},
      {"graph_launches", report.graph_launches},
      {"graph_nodes", report.graph_nodes},
      {"graph_bytes", report.graph_bytes},
      {"first_calls_beside_nccl", report.first_calls_beside_nccl},
      {"gemms", report.gemms},
      {"tf32_gemms", report.tf32_gemms},
      {"gemms_without_workspace", report.gemms_without_workspace},
      {"convolutions", report.convolutions},
      {"tensor_core_convolutions", report.tensor_core_convolutions},
      {"nondeterministic_convolutions", report.nondeterministic_convolutions},
      {"down_converting_convolutions", report.down_converting_convolutions},
      {"nccl_communicators", report.nccl_communicators},
      {"nccl_groups", report.nccl_groups},
      {"overlapped_groups", report.overlapped_groups},
      {"nccl_bytes_sent", report.nccl_bytes_sent},
      {"first_communicator_bytes", report.first_communicator_bytes},
      {"host_to_device_bytes", report.host_to_device_bytes},
      {"largest_upload_bytes", report.largest_upload_bytes},
      {"device_to_host_bytes", report.device_to_host_bytes},
      {"device_to_host_copies", report.device_to_host_copies},
      {"stream_queries", report.stream_queries},
      {"event_queries", report.event_queries},
      {"blocking_synchronisations", report.blocking_synchronisations},
  };
  std::error_code ignored;  // Writing the file fails too.
  std::filesystem::create_directories(folder, ignored);
  const std::string path = folder + '/' + std::to_string(getpid()) + ".json";
  std::ofstream file(path);
  file << "{\n  \"device\": " << own_card() << ",\n";
  file << "  \"node\": " << settings().node << ",\n";
  for (const auto& [name, count] : counts) file << "  \"" << name << "\": " << count << ",\n";
  file << "  \"device_allocations\": [";
  const char* separator = "";
  for (const uint64_t bytes : report.device_allocations) {
    file << std::exchange(separator, ", ") << bytes;
  }
  file << "]\n}\n";
  if (!file.flush()) fail("cannot write the report ", path);
}

}  // namespace convoy::simulator
