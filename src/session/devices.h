// Choosing the engine and the transport, and saying so.
#pragma once

#include "convoy/fit/forecast.h"
#include "convoy/plan/plan.h"
#include "convoy/session/session.h"

namespace convoy {

struct DeviceRequest {
  ResourceSpec resources;
  bool tf32 = false;
  bool debug_sync = false;
  DType storage = DType::f32;
  bool connects_alone = false;  ///< A single rank starts NCCL too, so that it can be tested.

  const char* precision() const { return precision_name(storage, tf32); }
};

inline DeviceRequest request_for(const JobSpec& job, bool debug_sync = false) {
  return {job.resources, job.train.tf32, debug_sync, job.train.storage};
}

/// Starts session.engine and session.transport on all ranks together, logs what the job runs on,
/// and returns this rank's facts for summaries.
DeviceFacts start_device(const DeviceRequest& request, Session& session);

/// The memory that all processes together hold of this rank's GPU. `facts` are start_device()'s.
int64_t used_gpu_bytes(const Engine& engine, const DeviceFacts& facts);

/// Returns null unless the plan keeps variables on the host.
Engine* start_host_engine(const Plan& plan, Session& session);

/// The part of start_device() for GPUs. `local_rank` counts the earlier ranks on this host.
DeviceFacts start_gpu(const DeviceRequest& request, int local_rank, Session& session);

}  // namespace convoy
