#include "settings.h"

#include <charconv>
#include <cstdlib>
#include <map>
#include <numeric>
#include <sstream>

#include "fault.h"

namespace convoy::simulator {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int64_t whole_number(const char* name, const std::string& text) {
  int64_t number = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < 0) {
    fail(name, " needs a whole number, not '", text, "'");
  }
  return number;
}

int64_t number_or(const char* name, int64_t fallback) {
  const std::string text = variable(name);
  return text.empty() ? fallback : whole_number(name, text);
}

/// As with the real driver, the list ends at the first entry that is no card.
std::vector<int> visible_devices(int cards) {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  std::vector<int> visible(list == nullptr ? cards : 0);
  std::iota(visible.begin(), visible.end(), 0);
  std::istringstream entries(list == nullptr ? "" : list);
  for (int card = 0; entries >> card && card >= 0 && card < cards; entries.ignore()) {
    visible.push_back(card);
  }
  return visible;
}

int64_t read_eager_stream() {
  const std::string schedule = variable("CONVOY_SIM_SCHEDULE");
  const std::string eager = "eager:";
  if (schedule.empty() || schedule == "lazy" || schedule == "dry") return -1;
  if (!schedule.starts_with(eager)) {
    fail("CONVOY_SIM_SCHEDULE is lazy, dry or eager:N, not '", schedule, "'");
  }
  return whole_number("CONVOY_SIM_SCHEDULE", schedule.substr(eager.size()));
}

void read_fault(Settings& into) {
  const std::map<std::string, Fault> faults{
      {"", Fault::none},
      {"no_driver", Fault::no_driver},
      {"old_driver", Fault::old_driver},
      {"stub_driver", Fault::stub_driver},
      {"busy", Fault::busy},
      {"no_kernel_image", Fault::no_kernel_image},
      {"no_jit", Fault::no_jit},
      {"cudnn_version", Fault::cudnn_version},
      {"cudnn_later", Fault::cudnn_later},
      {"nccl_version", Fault::nccl_version},
      {"cudnn_unsupported", Fault::cudnn_unsupported},
      {"cudnn_alloc", Fault::cudnn_alloc},
      {"cudnn_internal", Fault::cudnn_internal},
      {"cudnn_crowded", Fault::cudnn_crowded},
      {"cudnn_big_workspace", Fault::cudnn_big_workspace},
      {"no_capture", Fault::no_capture},
      {"nccl_corrupt", Fault::nccl_corrupt},
      {"nccl_hang:", Fault::nccl_hang},
      {"nccl_error:", Fault::nccl_error},
      {"illegal_address:", Fault::illegal_address},
      {"hang:", Fault::hang},
      {"idle:", Fault::idle},
      {"sm_75_code", Fault::sm_75_code},
  };
  const std::string text = variable("CONVOY_SIM_FAULT");
  const size_t colon = text.find(':');
  const size_t name_length = colon == std::string::npos ? text.size() : colon + 1;
  const auto found = faults.find(text.substr(0, name_length));
  if (found == faults.end()) fail("CONVOY_SIM_FAULT names no known fault: '", text, "'");
  into.fault = found->second;
  if (into.fault == Fault::illegal_address || into.fault == Fault::hang ||
      into.fault == Fault::idle) {
    into.faulty_kernel = text.substr(name_length);
  } else if (colon != std::string::npos) {
    into.first_faulty_group = whole_number("CONVOY_SIM_FAULT", text.substr(name_length));
  }
}

Settings read_settings() {
  Settings read;
  read.eager_stream = read_eager_stream();
  read.is_dry = variable("CONVOY_SIM_SCHEDULE") == "dry";
  read.devices = visible_devices(static_cast<int>(number_or("CONVOY_SIM_DEVICES", 8)));
  read.node = static_cast<int>(number_or("CONVOY_SIM_NODE", 0));
  const int64_t sm = number_or("CONVOY_SIM_ARCH", read.sm);
  if (sm != 70 && sm != 75 && sm != 80 && sm != 90)
    fail("CONVOY_SIM_ARCH is 70, 75, 80 or 90, not ", sm);
  read.sm = static_cast<int>(sm);
  read.memory_bytes = number_or("CONVOY_SIM_MEMORY", static_cast<int64_t>(read.memory_bytes));
  read.link_bytes = number_or("CONVOY_SIM_LINK_MEMORY", 0);
  read.report_folder = variable("CONVOY_SIM_REPORT");
  read_fault(read);
  read.launches_before_hang = number_or("CONVOY_SIM_HANG_AFTER", 0);
  return read;
}

}  // namespace

const Settings& settings() {
  static const Settings* const read = new Settings(read_settings());
  return *read;
}

}  // namespace convoy::simulator
