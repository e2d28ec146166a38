// Drafting a site profile from what the scheduler says of itself.
#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/units.h"
#include "convoy/cluster/request.h"
#include "convoy/cluster/scheduler.h"
#include "records.h"

namespace convoy {
namespace {

/// Where nodes differ, a draft has the most that any of them offers.
void add_node(Site& site, int64_t cores, int64_t memory, int64_t gpus) {
  site.node_cores = std::max(site.node_cores, static_cast<int>(cores));
  site.node_memory = std::max(site.node_memory, memory);
  site.node_gpus = std::max(site.node_gpus.value_or(0), static_cast<int>(gpus));
}

std::string output_of(const std::vector<std::string>& command) {
  const ProgramResult result = run_program(command, 60, {"SINFO_"});
  if (!result.succeeded()) throw Error("{} failed: {}", shell_line(command), result.errors);
  return result.output;
}

/// Of "gpu:a100:4(S:0-1),mps:100".
void read_gres(const std::string& gres, Site& site) {
  for (const std::string& entry : split(gres, ',')) {
    const std::vector<std::string> parts = split(split(entry, '(')[0], ':');
    if (parts[0] != "gpu" || parts.size() < 2) continue;
    add_node(site, 0, 0, leading_integer(parts.back()));
  }
}

void ask_about_slurm(Site& site, std::vector<std::string>& queues) {
  const bool wants_default = site.queue.empty();
  for (const std::string& line :
       lines_of(output_of({"sinfo", "-h", "-e", "-o", "%P|%l|%c|%m|%G"}))) {
    const std::vector<std::string> fields = split(line, '|');
    if (fields.size() != 5) continue;
    const std::string name = split(fields[0], '*')[0];
    if (!is_among(name, queues)) queues.push_back(name);
    if (wants_default && fields[0].ends_with('*')) site.queue = name;
    if (name != site.queue) continue;
    site.max_walltime = parse_clock(fields[1]);
    add_node(site, leading_integer(fields[2]), leading_integer(fields[3]) << 20, 0);
    read_gres(fields[4], site);
  }
}

int64_t pbs_bytes(const std::string& text) {
  return text.empty() ? 0 : parse_bytes(text);
}

void read_pbs_node(const Tree& node, Site& site) {
  const auto number = [&](const char* key) { return leading_integer(node.text_or(key, "")); };
  if (site.scheduler == "pbspro") {
    return add_node(site, number("resources_available.ncpus"),
                    pbs_bytes(node.text_or("resources_available.mem", "")),
                    number("resources_available.ngpus"));
  }
  int64_t memory = 0;
  for (const std::string& entry : split(node.text_or("status", ""), ',')) {
    if (entry.starts_with("physmem=")) memory = pbs_bytes(split(entry, '=')[1]);
  }
  add_node(site, number("np"), memory, number("gpus"));
}

void ask_about_pbs(Site& site, std::vector<std::string>& queues) {
  for (const Tree& server : parse_pbs_records(output_of({"qstat", "-B", "-f"}))) {
    if (site.queue.empty()) site.queue = server.text_or("default_queue", "");
    site.max_walltime = parse_clock(server.text_or("resources_max.walltime", ""));
  }
  for (const Tree& queue : parse_pbs_records(output_of({"qstat", "-Q", "-f"}))) {
    queues.push_back(split(queue.at("title").text(), ' ').back());
    if (queues.back() != site.queue || !queue.has("resources_max.walltime")) continue;
    site.max_walltime = parse_clock(queue.at("resources_max.walltime").text());
  }
}

std::string write_profile(const Site& site, const std::vector<std::string>& queues) {
  std::string text = fmt::format(
      "# Drafted by convoy site. Check it against the site's guide. Keys: docs/job-reference.md\n"
      "# Queues: {}\n",
      sanitised(join(queues), " ,._-"));
  // A value that is not known becomes a comment with an example.
  const auto add = [&](bool is_known, const char* key, const Tree& value, const Tree& example) {
    text += fmt::format("{}{} = {}\n", is_known ? "" : "# ", key,
                        inline_toml(is_known ? value : example));
  };
  add(true, "scheduler", site.scheduler, {});
  add(!site.queue.empty(), "queue", site.queue, "batch");
  add(false, "account", {}, "my-project");
  add(site.max_walltime > 0, "max_walltime",
      format_walltime(static_cast<int64_t>(site.max_walltime)), "24:00:00");
  add(site.node_cores > 0, "node_cores", site.node_cores, 32);
  add(site.node_memory > 0, "node_memory", fmt::format("{}MiB", site.node_memory >> 20), "128GiB");
  add(site.node_gpus.has_value(), "node_gpus", site.node_gpus.value_or(0), 4);
  if (site.node_gpus != 0) add(false, "gpu_memory", {}, "40GiB");
  add(false, "run_root", {}, "${SCRATCH}");
  std::vector<std::string> modules = split(environment("LOADEDMODULES"), ':');
  std::erase(modules, "");
  add(!modules.empty(), "modules", to_tree(modules), to_tree(std::vector{"openmpi"}));
  return text;
}

}  // namespace

std::string draft_profile(const std::string& queue) {
  Site site{.scheduler = scheduler_at_hand(), .queue = queue};
  if (site.scheduler.empty()) {
    throw Error(
        "found neither Slurm's sinfo nor PBS's qstat; run this on a login node, or start from"
        " a shipped profile, as in convoy site slurm");
  }
  std::vector<std::string> queues;
  (site.scheduler == "slurm" ? ask_about_slurm : ask_about_pbs)(site, queues);
  if (!queue.empty() && !is_among(queue, queues)) {
    throw InputError("there is no queue '{}'; {}", queue, suggest(queue, queues));
  }
  if (site.scheduler != "slurm") {
    for (const Tree& node : parse_pbs_records(output_of({"pbsnodes", "-a"}))) {
      if (node.text_or("queue", site.queue) == site.queue) read_pbs_node(node, site);
    }
  }
  return write_profile(site, queues);
}

double ask_max_walltime(const std::string& scheduler, const std::string& queue) {
  Site site{.scheduler = scheduler, .queue = queue};
  std::vector<std::string> queues;
  try {
    (scheduler == "slurm" ? ask_about_slurm : ask_about_pbs)(site, queues);
  } catch (const Error&) {  // If the scheduler is away, submitting will say so.
    return 0;
  }
  return site.max_walltime;
}

}  // namespace convoy
