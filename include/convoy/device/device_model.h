// What planning may know about a device, without starting it.
#pragma once

#include "convoy/device/command.h"

namespace convoy {

/// Every buffer in an arena starts at a multiple of this.
constexpr int64_t arena_alignment = 256;

struct DeviceModel {
  const char* name;

  /// The workspace granted to a convolution. It depends on the shape alone, never on free memory,
  /// since the engine picks an algorithm that fits it and algorithms round differently.
  int64_t (*conv_workspace_bytes)(ConvPass, const ConvShape&);
  int64_t gemm_workspace_bytes;

  /// Whether it works apart from the host, so that uploads and exchanges can overlap compute.
  bool runs_ahead;
};

const DeviceModel& cpu_model();
const DeviceModel& cuda_model();

/// Into how many partial sums the CPU cuts a weight gradient. Its grant holds that many filters.
int64_t cpu_gradient_parts(const ConvShape& shape);

}  // namespace convoy
