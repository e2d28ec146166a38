// Choosing the engine and the transport, and saying so.
#pragma once

#include "convoy/job/job.h"
#include "convoy/plan/plan.h"
#include "launch.h"

namespace convoy::cli {

struct DeviceRequest {
  ResourceSpec resources;
  bool tf32 = false;
  bool debug_sync = false;
  DType storage = DType::f32;

  /// As a job file names it.
  const char* precision() const;
};

/// Starts launch.engine and launch.transport on all ranks together, logs what the job runs on, and
/// returns this rank's facts for summaries.
Tree start_device(const DeviceRequest& request, Launch& launch);

/// Null unless the plan uses the host.
Engine* start_host_engine(const Plan& plan, Launch& launch);

/// The part of that for GPUs. `local_rank` counts the earlier ranks on this host.
Tree start_gpu(const DeviceRequest& request, int local_rank, Launch& launch);

}  // namespace convoy::cli
