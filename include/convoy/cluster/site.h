// A site profile: what one cluster offers, and how it likes to be asked. docs/job-reference.md
// describes every key.
#pragma once

#include <optional>

#include "convoy/base/subprocess.h"
#include "convoy/job/job.h"

namespace convoy {

/// Sustained rates, in operations or bytes a second. The CPU's are for one core.
struct Rates {
  double cpu_flops = 30e9;
  double cpu_bandwidth = 12e9;
  double gpu_flops = 6000e9;
  double gpu_half_flops = 40000e9;  ///< Of products with 16-bit factors, on tensor cores.
  double gpu_bandwidth = 500e9;
  double link_bandwidth = 5e9;     ///< Between RAM and a GPU, by way of the pinned buffers.
  double network_bandwidth = 3e9;  ///< Of a node's link, which its ranks share.
  double network_latency = 10e-6;  ///< These two are in seconds, for a message.
  double node_latency = 2e-6;
  double node_bandwidth = 6e9;  ///< Between two ranks of a node.
  double disk_bandwidth = 0.2e9;
  double disk_latency = 1e-3;        ///< The round trip of a read, in seconds.
  double scratch_bandwidth = 0.5e9;  ///< Of a node's own disk.
};

/// 0 or empty means not given, and for a limit that none is known.
struct Site {
  std::string name;
  std::string scheduler;  ///< "torque", "pbspro" or "slurm".
  std::string queue;
  std::string gpu_queue;
  std::string account;
  std::vector<std::string> required;  ///< Of "queue" and "account", those that a job must name.
  Path run_root;

  double min_walltime = 0;
  double max_walltime = 0;
  int max_nodes = 0;
  int node_cores = 0;
  int64_t node_memory = 0;
  std::optional<bool> request_memory;  ///< Whether the usual request names it. By default it does.
  int64_t node_scratch = 0;            ///< The most of a node's own disk that a job may ask for.
  std::optional<int> node_gpus;
  int64_t gpu_memory = 0;
  std::string gpu_type;
  int gpu_architecture = 0;  ///< 80 for sm_80.
  int cores_per_gpu = 0;

  std::vector<std::string> modules;
  std::vector<std::string> setup;  ///< Shell lines.
  std::string wrapper;             ///< Shell text that goes before the program, for a container.
  std::string scratch;             ///< A folder on a node's own disk. It may name variables.

  // These may hold placeholders such as {nodes}.
  std::string launcher;
  std::vector<std::string> directives;
  std::vector<std::string> resources;
  std::vector<std::string> gpu_resources;
  std::vector<std::string> scratch_resources;  ///< Added where a job stages its data.

  std::vector<std::string> submit_command;
  std::vector<std::string> dependency;  ///< Its arguments for a successor, with {job}.
  std::string successors;               ///< "inside", "advance" or "none".
  int max_jobs = 0;                     ///< For one run, in one submission.
  int max_queued = 0;
  int max_array = 0;  ///< The most elements in a job array. It is 1 where the site has no arrays.

  Rates rates;

  const std::string& queue_for(bool on_gpu) const {
    return on_gpu && !gpu_queue.empty() ? gpu_queue : queue;
  }
};

/// `site` is a path or a shipped name. The overrides' keys lack "site.". Throws InputError.
Site load_site(const std::string& site, const std::vector<Override>& overrides = {});

/// Where a user's own profile goes. It need not exist.
Path default_site_file();

/// The text of a profile under pbs/, which the program carries. Throws InputError.
std::string shipped_profile(const std::string& name);
std::vector<std::string> shipped_profile_names();

/// A profile's text, from what the scheduler at hand says of `queue`, or of its default queue.
std::string draft_profile(const std::string& queue);

/// `text` with each {key} of `values` replaced. Other braces stay, so that ${VAR} does.
std::string fill_placeholders(const std::string& text, const Tree& values);

}  // namespace convoy
