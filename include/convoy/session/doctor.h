// Testing the libraries, each rank's device and the links between the ranks.
#pragma once

#include <exception>
#include "convoy/base/plugin.h"
#include "convoy/run_dir/records.h"
#include "convoy/session/job_source.h"
#include "convoy/session/model_options.h"

namespace convoy {

struct DoctorOptions {
  /// If given, this job says what to test in place of the next three, and its convolutions are
  /// tested too.
  std::optional<JobOptions> job;
  DeviceOptions device;
  std::string transport = "auto";  ///< Or "nccl" or "mpi".
  std::string precision = "fp32";  ///< Or "tf32", "bf16" or "fp16".
  Path profile_file;               ///< If given, cuDNN's description of the GPU is written there.
  bool debug_sync = false;
};

struct LibraryReport {
  LibraryVersion version;
  std::string problem;  ///< Why the library cannot be loaded. It is empty if it can.
};

struct RankReport {
  DeviceFacts facts;
  int rank = 0;
  std::string host;
  std::string cores;
  std::string precision;
  Tree self_test;     ///< As describe_self_test() gives it.
  Tree convolutions;  ///< The same for the job's convolutions; null without a job.
  CONVOY_FIELDS(facts.device, facts.instruction_set, facts.gpu, facts.transport, facts.versions,
                facts.threads, rank, host, cores, precision, self_test, convolutions)
};

struct DoctorResult {
  std::vector<LibraryReport> libraries;
  std::vector<RankReport> ranks;
  std::string collectives;  ///< What was checked between the ranks, once that has passed.
  std::string error;        ///< The message of `failure`.
  /// Null if all checks passed. It is returned and not thrown, since the findings before it explain
  /// it. Every rank must then rethrow its own, or others may wait for it.
  std::exception_ptr failure;
};

DoctorResult doctor(Session& session, const DoctorOptions& options);
Tree to_tree(const DoctorResult& result);

}  // namespace convoy
