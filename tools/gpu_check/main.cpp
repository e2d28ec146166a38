// One check per process, so that a fault or a hang spoils no other. tools/gpu-check calls it.
#include <cstdio>

#include "checks.h"
#include "convoy/base/error.h"

namespace convoy::gpu_check {
namespace {

constexpr const char* usage =
    "usage: gpu_check device | profile FILE | ops PRECISION | nccl"
    " | train|memory|speed JOB [small] [KEY=VALUE...]";

constexpr int64_t warmup_steps = 20;  // as tools/gpu-check tells the peer
constexpr int64_t small_extent = 8;
constexpr int64_t small_classes = 2;

void narrow(NetworkSpec& network, const char* key, int64_t width) {
  for (size_t i = 0; i + 1 < network.layers.size(); ++i) {
    Tree& keys = network.layers[i].table;
    if (keys.integer_or(key, 0) > width) keys.set(key, width);
  }
}

/// To what a simulated GPU gets through quickly.
void shrink(JobSpec& job) {
  Shape& image = job.data.train.synthetic;
  job.data.train.classes = small_classes;
  if (job.task.type == "gan") {  // Its layers fix the images' size.
    for (NetworkSpec& network : job.networks) narrow(network, "channels", 8);
  } else if (job.task.type == "language_model") {
    job.task.sequence_length = small_extent;
    narrow(job.networks[0], "units", 64);
  } else if (!image.empty()) {
    if (image[0] > 100) {  // Its layers are wide too, and its classes many.
      narrow(job.networks[0], "channels", 32);
      job.networks[0].layers.back().table.set("units", int64_t{10});
    }
    std::fill(image.begin(), image.end() - 1, small_extent);
  }
}

/// A batch is two slots, which suits a GPU and still takes the sum over slots.
JobSpec read_job(const std::vector<std::string>& words) {
  std::vector<Override> overrides;
  bool small = false;
  for (size_t i = 2; i < words.size(); ++i) {
    const std::vector<std::string> parts = split(words[i], '=');
    if (words[i] == "small") {
      small = true;
    } else if (parts.size() == 2) {
      overrides.push_back({parts[0], parts[1], "--set " + words[i]});
    } else {
      throw InputError(usage);
    }
  }
  // The job's own need not divide a batch that was overridden.
  overrides.push_back({"train.micro_batch", "1", "--set train.micro_batch=1"});
  JobSpec job = load_job(words[1], overrides);
  job.train.micro_batch = job.train.batch / (job.train.batch % 2 == 0 ? 2 : 1);
  if (small) shrink(job);
  return job;
}

Finding run_check(const std::vector<std::string>& words) {
  using Words = std::vector<std::string>;
  if (words == Words{"device"}) return check_device();
  if (words == Words{"nccl"}) return check_nccl();
  for (const char* precision : {"fp32", "tf32", "bf16", "fp16"}) {
    if (words == Words{"ops", precision}) return check_ops(precision);
  }
  if (words.size() < 2) throw InputError(usage);
  if (words[0] == "profile") return record_profile(words[1]);
  if (words[0] == "train") return check_training(read_job(words));
  if (words[0] == "memory") return measure_memory(read_job(words));
  if (words[0] == "speed") return measure_speed(read_job(words), warmup_steps);
  throw InputError(usage);
}

}  // namespace
}  // namespace convoy::gpu_check

/// Prints the record as one line of JSON, and then the summary.
int main(int argc, char** argv) {
  try {
    const convoy::gpu_check::Finding found = convoy::gpu_check::run_check({argv + 1, argv + argc});
    std::printf("%s\n%s\n", convoy::to_json(found.record).c_str(), found.summary.c_str());
    return found.passed ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
