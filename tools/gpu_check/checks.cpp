#include "checks.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/clock.h"
#include "convoy/base/units.h"
#include "convoy/comm/nccl.h"
#include "convoy/engine/cuda.h"
#include "convoy/selftest/links.h"
#include "convoy/selftest/selftest.h"
#include "workload.h"

namespace convoy::gpu_check {
namespace {

struct Gpu {
  explicit Gpu(bool tf32) : engine(load_cuda().make_engine(info, {.tf32 = tf32})) {}

  /// Counts other processes too.
  int64_t used_bytes() const { return info.total_bytes - engine->free_bytes(); }

  GpuInfo info = load_cuda().find_gpu(0);
  std::unique_ptr<CudaEngine> engine;
};

Tree library_versions() {
  std::vector<LibraryVersion> libraries = load_cuda().versions();
  libraries.push_back(load_nccl().version());
  Tree versions = Tree::table();
  for (const LibraryVersion& library : libraries) {
    versions.set(library.name, Tree::table({{"built", library.built}, {"loaded", library.loaded}}));
  }
  return versions;
}

}  // namespace

Finding check_device() {
  const Gpu gpu(false);
  return {
      cat(gpu.info.name, ", sm_", gpu.info.architecture, ", ", format_bytes(gpu.info.total_bytes)),
      Tree::table({{"name", gpu.info.name},
                   {"uuid", gpu.info.uuid},
                   {"architecture", gpu.info.architecture},
                   {"total_bytes", gpu.info.total_bytes},
                   {"versions", library_versions()}})};
}

Finding record_profile(const Path& file) {
  const std::string profile = Gpu(false).engine->device_profile();
  const int64_t bytes = std::ssize(profile);
  if (bytes > 0) write_file(file, profile + '\n');
  return {cat(count_of(bytes, "byte"), " in ", file.filename()), Tree::table({{"bytes", bytes}})};
}

Finding check_ops(const std::string& precision) {
  const bool tf32 = precision == "tf32";
  const DType storage = storage_of(precision);
  const Gpu gpu(tf32);
  const Tree record =
      describe_self_test(is_narrow(storage) ? run_narrow_self_test(*gpu.engine, storage)
                                            : run_self_test(*gpu.engine, tf32));
  return {record.at("summary").text(), record, record.at("passed").boolean()};
}

Finding check_nccl() {
  const Gpu gpu(false);
  SingleRank ranks;
  const int64_t before = gpu.used_bytes();
  const auto transport = load_nccl().connect(*gpu.engine, ranks, CudaOptions().timeout_seconds);
  const int64_t connected = gpu.used_bytes() - before;
  check_links(*transport, *gpu.engine, ranks);
  transport->finish();
  return {cat("sent ", format_bytes(large_message_bytes), " to itself; connecting took ",
              format_bytes(connected)),
          Tree::table({{"communicator_bytes", connected}})};
}

Finding check_training(const JobSpec& job) {
  const Gpu gpu(job.train.tf32);
  Workload workload(job, *gpu.engine);
  // Reading the loss waits for the GPU, so most steps go unread and overlap as in a real run.
  constexpr int64_t steps_per_reading = 4;
  std::vector<double> losses;
  for (int64_t done = 0; done < job.train.steps;) {
    const int64_t steps = done == 0 ? 1 : std::min(steps_per_reading, job.train.steps - done);
    workload.train(steps);
    done += steps;
    losses.push_back(workload.loss());
  }
  // A generator may catch up with its discriminator again.
  const double reached = job.task.adversary ? std::ranges::min(losses) : losses.back();
  const bool learnt =
      std::ranges::all_of(losses, [](double loss) { return std::isfinite(loss); }) &&
      reached < losses.front() / 2;
  return {
      cat("loss ", format_fixed(losses.front(), 3), " to ", format_fixed(reached, 3), " in ",
          count_of(job.train.steps, "step"), learnt ? "" : ", but it must stay finite and halve"),
      Tree::table({{"losses", Tree::list_of(losses)}, {"weights_hash", workload.weights_hash()}}),
      learnt};
}

Finding measure_memory(JobSpec job) {
  const Gpu gpu(job.train.tf32);
  const int64_t started = gpu.used_bytes();
  const int64_t steps = job.train.steps;
  Workload workload(std::move(job), *gpu.engine);
  const int64_t prepared = gpu.used_bytes();
  workload.train(steps);
  gpu.engine->wait();
  const int64_t trained = gpu.used_bytes();
  const int64_t arena = workload.arena_bytes();
  return {cat("context and handles ", format_bytes(started), ", arena ", format_bytes(arena),
              ", all else ", format_bytes(trained - started - arena)),
          Tree::table({{"arena_bytes", arena},
                       {"used_after_start", started},
                       {"used_after_preparing", prepared},
                       {"used_after_steps", trained}})};
}

Finding measure_speed(JobSpec job, int64_t warmup_steps) {
  const Gpu gpu(job.train.tf32);
  const TrainSpec train = job.train;
  Workload workload(std::move(job), *gpu.engine);
  workload.train(1 + warmup_steps);
  gpu.engine->wait();
  const Stopwatch watch;
  workload.train(train.steps);
  gpu.engine->wait();
  const double speed = static_cast<double>(train.steps * train.batch) / watch.seconds();
  return {cat(format_fixed(speed, 0), " samples/s, batch ", train.batch, " in slots of ",
              train.micro_batch),
          Tree::table({{"samples_per_second", speed},
                       {"batch", train.batch},
                       {"micro_batch", train.micro_batch},
                       {"steps", train.steps},
                       {"parameters", workload.graph().parameter_count()}})};
}

}  // namespace convoy::gpu_check
