#include "directives.h"

#include <cctype>

#include "convoy/base/error.h"
#include "convoy/cluster/scheduler.h"

namespace convoy {
namespace {

const std::vector<std::string>& own_resources(const Site& site, const Layout& layout) {
  return layout.on_gpu && !site.gpu_resources.empty() ? site.gpu_resources : site.resources;
}

std::vector<std::string> usual_resources(const std::string& scheduler, const Request& request) {
  const auto gpu = [&](const char* plain, const char* typed) -> std::string {
    return !request.layout.on_gpu ? "" : (request.gpu_type.empty() ? plain : typed);
  };
  if (scheduler == "torque") {
    return {"-l nodes={nodes}:ppn={cores_per_node}" +
                gpu(":gpus={gpus_per_node}", ":gpus={gpus_per_node}:{gpu_type}"),
            "-l mem={memory_mb}mb"};
  }
  if (scheduler == "pbspro") {
    return {
        "-l select={nodes}:ncpus={cores_per_node}:mpiprocs={ranks_per_node}:ompthreads={threads}" +
            gpu(":ngpus={gpus_per_node}", ":ngpus={gpus_per_node}:gpu_type={gpu_type}") +
            ":mem={node_memory_mb}mb",
        "-l place=scatter"};
  }
  std::vector<std::string> lines{"--nodes={nodes}", "--ntasks-per-node={ranks_per_node}",
                                 "--cpus-per-task={threads}", "--mem={node_memory_mb}M"};
  if (request.layout.on_gpu) {
    lines.emplace_back(gpu("--gres=gpu:{gpus_per_node}", "--gres=gpu:{gpu_type}:{gpus_per_node}"));
  }
  return lines;
}

/// Torque wants a letter first, and at most 15 characters.
std::string job_name(const std::string& name, const std::string& scheduler) {
  std::string plain = sanitised(name, "._-");
  if (std::isalpha(static_cast<unsigned char>(plain.at(0))) == 0) plain = "job" + plain;
  return plain.substr(0, scheduler == "torque" ? 15 : 64);
}

/// The schedulers each read quotes and escapes their own way, and PBS takes "host:path".
std::string quotable_path(const Path& path, bool is_slurm) {
  const std::string text = path;
  const std::string refused = is_slurm ? "\"'`$\\" : "\"'`$\\:";
  if (has_control_character(text) || text.find_first_of(refused) != std::string::npos) {
    throw InputError(
        "a directive cannot hold the path {}; give a --run-dir without line breaks or any of {}",
        to_json(text), refused);
  }
  return is_slurm ? replace_all(text, "%", "%%") : text;
}

std::vector<std::string> slurm_basics(const ScriptSpec& spec, const std::string& queue,
                                      const Site& site) {
  const bool is_array = spec.points.size() > 1;
  std::vector<std::string> lines{
      "--job-name=" + job_name(spec.name, site.scheduler),
      "--time=" + format_walltime(spec.request.walltime),
      fmt::format("--output=\"{}/{}.log\"", quotable_path(log_folder(spec.root), true),
                  is_array ? "%A_%a" : "%j"),
      "--open-mode=append"};
  if (!queue.empty()) lines.push_back("--partition=" + queue);
  if (!site.account.empty()) lines.push_back("--account=" + site.account);
  // It backs up the trainer's own deadline. It may come a minute early, which short jobs cannot
  // spare.
  if (spec.request.walltime >= 1200) lines.emplace_back("--signal=B:USR1@60");
  return lines;
}

std::vector<std::string> pbs_basics(const ScriptSpec& spec, const std::string& queue,
                                    const Site& site) {
  std::vector<std::string> lines{
      "-N " + job_name(spec.name, site.scheduler),
      fmt::format("-l walltime={}", format_walltime(spec.request.walltime)), "-S /bin/bash",
      "-j oe", fmt::format("-o \"{}/\"", quotable_path(log_folder(spec.root), false))};
  if (!queue.empty()) lines.push_back("-q " + queue);
  if (!site.account.empty()) lines.push_back("-A " + site.account);
  if (site.scheduler == "pbspro" && spec.points.size() > 1) lines.emplace_back("-r y");
  return lines;
}

}  // namespace

Tree placeholder_values(const Request& request, const Site& site) {
  const Layout& layout = request.layout;
  const int64_t cores = int64_t{layout.ranks_per_node} * layout.threads;
  const int64_t node_mb = request.node_memory >> 20;
  return Tree::table({{"nodes", layout.nodes},
                      {"ranks", layout.ranks()},
                      {"ranks_per_node", layout.ranks_per_node},
                      {"threads", layout.threads},
                      {"cores", cores * layout.nodes},
                      {"cores_per_node", cores},
                      {"gpus", layout.on_gpu ? layout.ranks() : 0},
                      {"gpus_per_node", layout.on_gpu ? layout.ranks_per_node : 0},
                      {"gpu_type", request.gpu_type},
                      {"memory_mb", node_mb * layout.nodes},
                      {"node_memory_mb", node_mb},
                      {"rank_memory_mb", ceil_div(node_mb, layout.ranks_per_node)},
                      {"core_memory_mb", ceil_div(node_mb, cores)},
                      {"account", site.account}});
}

std::vector<std::string> directive_placeholders() {
  return placeholder_values({}, {}).keys();
}

bool replaces_resources(const Site& site, const Layout& layout) {
  return !own_resources(site, layout).empty();
}

const char* directive_prefix(const std::string& scheduler) {
  return scheduler == "slurm" ? "#SBATCH " : "#PBS ";
}

std::vector<std::string> directives_for(const ScriptSpec& spec, const Site& site) {
  const Request& request = spec.request;
  if (!has_only(request.gpu_type, directive_word_marks)) {
    throw InputError("a directive cannot hold the GPU type {}; use only letters, digits and {}",
                     to_json(request.gpu_type), directive_word_marks);
  }
  const bool is_slurm = site.scheduler == "slurm";
  const std::string prefix = directive_prefix(site.scheduler);
  const std::string& queue = site.queue_for(request.layout.on_gpu);
  auto lines = is_slurm ? slurm_basics(spec, queue, site) : pbs_basics(spec, queue, site);
  if (spec.kind == ScriptSpec::Kind::plain && spec.points.size() > 1) {
    lines.push_back(
        join(array_option(site.scheduler, std::ssize(spec.points), spec.max_running), " "));
  }

  const Tree values = placeholder_values(request, site);
  const std::vector<std::string> resources = replaces_resources(site, request.layout)
                                                 ? own_resources(site, request.layout)
                                                 : usual_resources(site.scheduler, request);
  for (const std::vector<std::string>& templates : {resources, site.directives}) {
    for (const std::string& line : templates) {
      lines.push_back(fill_placeholders(std::string(trim(line)), values));
    }
  }
  for (std::string& line : lines) {
    if (!line.starts_with(prefix)) line.insert(0, prefix);
  }
  return lines;
}

}  // namespace convoy
