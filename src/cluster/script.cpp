#include "convoy/cluster/script.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "directives.h"

namespace convoy {
namespace {

using Kind = ScriptSpec::Kind;

/// Empty where the script is no array.
std::string array_index(const ScriptSpec& spec, const Site& site) {
  if (spec.points.size() < 2) return "";
  if (site.scheduler == "slurm") return "SLURM_ARRAY_TASK_ID";
  return site.scheduler == "torque" ? "PBS_ARRAYID" : "PBS_ARRAY_INDEX";
}

std::string purpose(const ScriptSpec& spec, const Site& site) {
  if (spec.kind == Kind::chain) return "# One of the jobs that convoy submit queues.\n";
  if (spec.kind == Kind::probe) return "# Checks the nodes, and times the job for convoy plan.\n";
  if (spec.kind == Kind::command) return fmt::format("# Runs convoy {}.\n", spec.command.front());
  return fmt::format("# Submit it with {}. Submitting it again resumes from the last checkpoint.\n",
                     sanitised(site.submit_command[0], "./-"));
}

std::string preamble(const ScriptSpec& spec, const Site& site) {
  std::string text = fmt::format(
      "trap '' USR1\n"
      "CONVOY_JOB_START=$(date +%s)\n"
      "export CONVOY_JOB_START CONVOY_JOB_WALLTIME={} CONVOY_JOB_SITE={}\n"
      "convoy={}{}\n"
      "cd {} || exit\n",
      spec.request.walltime, shell_quote(site.name), shell_quote(spec.program),
      spec.folder.empty() ? "" : "\nfolder=" + shell_quote(spec.folder), shell_quote(spec.root));
  if (site.scheduler != "slurm") {
    if (!spec.pbs_folder.empty())
      text += fmt::format("PATH=$PATH:{}\n", shell_quote(spec.pbs_folder));
    const std::string index = array_index(spec, site);
    text += fmt::format(
        "exec >>\"logs/${{PBS_JOBID%%[!0-9]*}}{}.log\" 2>&1  # PBS would deliver the output only "
        "at the end\n",
        index.empty() ? "" : fmt::format("${{{}:+_${}}}", index, index));
  }
  if (!site.modules.empty()) {
    text += fmt::format(
        "# shellcheck source=/dev/null\n"
        "command -v module >/dev/null || source /etc/profile\n"
        "module load {} || exit\n",
        shell_line(site.modules));
  }
#ifdef CONVOY_MPIRUN_FOLDER
  text += fmt::format("PATH={}:$PATH  # convoy's own mpirun\n", shell_quote(CONVOY_MPIRUN_FOLDER));
#endif
  for (const std::string& line : site.setup) text += line + '\n';
  return text;
}

/// Sets $run and $job.
std::string choice_of_run(const ScriptSpec& spec, const Site& site) {
  const char* job =
      spec.points.empty() ? "job=$folder/job.toml\n" : "job=$folder/${run##*/}.toml\n";
  if (spec.kind == Kind::probe) return job;
  if (spec.kind == Kind::chain) {
    return fmt::format(
        "run=$(\"$convoy\" job-begin \"$folder\") || exit\n"
        "[[ -n $run ]] || exit 0  # nothing is left to do\n"
        "{}",
        job);
  }
  if (spec.points.empty()) return fmt::format("run={}\n{}", shell_quote(spec.root), job);
  const std::string index = array_index(spec, site);
  return fmt::format("points=({})\nrun={}/${{points[{}]}}\n{}", shell_line(spec.points),
                     shell_quote(spec.root), index.empty() ? "0" : index + " - 1", job);
}

/// PBS lists a host for each core, rank or node, and an MPI built without PBS ignores the list.
std::string host_file(const Layout& layout, const Site& site) {
  const int least = replaces_resources(site, layout) ? layout.nodes : layout.ranks();
  return fmt::format(
      "if (($(wc -l <\"$PBS_NODEFILE\") < {})); then\n"
      "  echo \"error: the job got less than it asked for; is this scheduler {}?\"\n"
      "  exit 2\n"
      "fi\n"
      "hosts=$(mktemp) || exit\n"
      "trap 'rm -f \"$hosts\"' EXIT\n"
      "awk -v n={} '{{ host[NR] = $0 }} END {{ for (i = 0; i < n; i++) print host[int(i * NR / n) "
      "+ 1] }}' \\\n"
      "  \"$PBS_NODEFILE\" >\"$hosts\"\n",
      least, site.scheduler, layout.ranks());
}

/// Where Open MPI reaches other nodes through ssh, it passes on only the variables that it is told
/// of. Ranks whose NCCL settings differ can hang.
constexpr const char* exports_for_mpirun =
    R"(exports=(-x PATH ${LD_LIBRARY_PATH:+-x LD_LIBRARY_PATH})
for name in "${!CONVOY_@}" "${!NCCL_@}" "${!HDF5_@}"; do exports+=(-x "$name"); done

)";

/// Open MPI's. Left to itself it binds each of up to two ranks to one core.
std::string usual_launcher(const Layout& layout, const Site& site) {
  if (site.scheduler == "slurm") return "mpirun -np {ranks} --bind-to none";
  return fmt::format("mpirun -np {{ranks}} --hostfile {{hostfile}} --bind-to none{}",
                     layout.nodes > 1 ? " --map-by node \"${exports[@]}\"" : "");
}

std::string device_flags(const Layout& layout) {
  return fmt::format("--device {} --threads {}", layout.device(), layout.threads);
}

std::string probing(const std::string& launcher, const Request& request) {
  const Layout& layout = request.layout;
  const int64_t bench_seconds = std::clamp<int64_t>(request.walltime / 10, 1, 60);
  return fmt::format(
      "{} \\\n"
      "  \"$convoy\" doctor {} || exit\n"
      "{} \\\n"
      "  \"$convoy\" bench \"$job\" {} --ranks {} --steps 1000000 --seconds {}\n",
      launcher, device_flags(layout), launcher, device_flags(layout), layout.ranks(),
      bench_seconds);
}

std::string training(const std::string& launcher, const ScriptSpec& spec) {
  const Layout& layout = spec.request.layout;
  return fmt::format(
      "{} \\\n"
      "  \"$convoy\" train \"$job\" --run-dir \"$run\" {} --ranks {} &\n"
      "{}{}exit $((status == 75 ? 0 : status))  # 75: paused with a checkpoint\n",
      launcher, device_flags(layout), layout.ranks(), R"(launcher=$!

# SIGUSR1 asks for a checkpoint and a pause. It also cuts a wait short.
trap 'waiting=1; kill -USR1 "$launcher"' USR1
waiting=1
while ((waiting)); do
  waiting=0 status=0
  wait "$launcher" || status=$?
done
)",
      spec.kind == Kind::chain ? "\"$convoy\" job-end \"$folder\" --status \"$status\"\n" : "");
}

}  // namespace

Path snapshot_path(const Path& folder, const std::string& point) {
  return folder / ((point.empty() ? "job" : point) + ".toml");
}

Path log_folder(const Path& root) {
  return root / "logs";
}

std::string make_script(const ScriptSpec& spec, const Site& site) {
  const Layout& layout = spec.request.layout;
  const std::string head =
      fmt::format("#!/bin/bash\n{}\n\n{}{}\n", join(directives_for(spec, site), "\n"),
                  purpose(spec, site), preamble(spec, site));
  if (spec.kind == Kind::command) {
    return fmt::format(
        "{}cd {} || exit\n"
        "# shellcheck disable=SC2016 # A $ in a name is only text.\n"
        "\"$convoy\" {}\n",
        head, shell_quote(spec.working_folder), shell_line(spec.command));
  }
  const std::string pattern = site.launcher.empty() ? usual_launcher(layout, site) : site.launcher;
  Tree values = placeholder_values(spec.request, site);
  values.set("hostfile", "\"$hosts\"");
  const std::string launcher = fill_placeholders(pattern, values);
  return fmt::format(
      "{}{}{}{}{}", head, contains(pattern, "{hostfile}") ? host_file(layout, site) + '\n' : "",
      contains(pattern, "${exports[@]}") ? exports_for_mpirun : "", choice_of_run(spec, site),
      spec.kind == Kind::probe ? probing(launcher, spec.request) : training(launcher, spec));
}

}  // namespace convoy
